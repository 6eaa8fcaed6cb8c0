//! One frame of the live view.

use std::collections::BTreeMap;

use jiff::Timestamp;
use withy_run::Budget;

use super::{spend, tone_of_task, words};
use crate::terminal::{Cell, Column, Page, Table, Tone, first_line};
use crate::view::{Run, Task, TaskStatus};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// Draws at most `height` lines: every task if all fit, else the active ones, and then the counts.
pub fn render(page: &mut Page, run: &Run, height: usize, frame: usize, now: Timestamp) {
    let room = height.saturating_sub(1);
    let is_shown = |task: &&Task| task.is_counted() || !task.status.has_ended();
    let mut tasks: Vec<_> = run.tasks.iter().filter(is_shown).collect();
    if tasks.len() > room {
        tasks.retain(|task| task.status.is_active() || task.status == TaskStatus::Held);
        // Sort first, so that a long queue cannot hide the running tasks, or the one that is being checked.
        tasks.sort_by_key(|task| (task.status, task.activity.is_none()));
        tasks.truncate(room);
    }
    let columns = [
        Column::ids("").at_most((page.width() / 3).max(8)),
        Column::left(""),
        Column::right(""),
        Column::right(""),
        Column::right(""),
        Column::right(""),
        Column::left(""),
    ];
    Table::new(columns, tasks.into_iter().map(|task| row(task, frame, now))).render(page);
    Table::new([Column::left("")], [[Cell::new(Tone::Faint, counts(run, now))]]).render(page);
}

fn row(task: &Task, frame: usize, now: Timestamp) -> [Cell; 7] {
    let mark = match task.status {
        status if status.is_active() => SPINNER[frame % SPINNER.len()],
        status if status.is_failure() => '✗',
        TaskStatus::Merged | TaskStatus::Unchanged => '✓',
        _ => '·',
    };
    let turns = if task.turns > 0 { format!("turn {}", task.turns) } else { String::new() };
    let notes = [&task.activity, &task.reason].into_iter().flatten().map(|text| first_line(text));
    [
        Cell::plain(&task.id),
        Cell::new(
            tone_of_task(task.status),
            format!(
                "{mark} {}",
                if task.waits_for_a_worker() { task.status_word() } else { task.status.as_str() }
            ),
        ),
        Cell::plain(task.elapsed(now).map(words::duration).unwrap_or_default()),
        Cell::new(Tone::Faint, turns),
        Cell::new(Tone::Faint, tokens(task.usage.total())),
        Cell::new(Tone::Faint, spend::cost(task.usage)),
        Cell::plain(notes.collect::<Vec<_>>().join(" · ")),
    ]
}

fn counts(run: &Run, now: Timestamp) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for task in run.counted() {
        *counts.entry(task.status).or_default() += 1;
    }
    // The pending count goes last, since a narrow window cuts off the end and it matters least.
    let pending = counts.remove_entry(&TaskStatus::Pending);
    let counts = counts
        .into_iter()
        .chain(pending)
        .map(|(status, count)| format!("{count} {}", status.as_str()));
    let counts = counts.collect::<Vec<_>>().join(", ");
    let spent = spend::against_budget(run).join(", ");
    let mut parts = [words::duration(run.elapsed(now)), counts, spent];
    // With a budget, spending matters more than the counts, so it goes before them.
    if run.budget != Budget::default() {
        parts.swap(1, 2);
    }
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

fn tokens(total: u64) -> String {
    if total > 0 { format!("{} tokens", words::tokens(total)) } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::{RunStatus, samples};

    fn frame(tasks: impl IntoIterator<Item = Task>, width: usize, height: usize) -> String {
        let run = Run { status: RunStatus::Running, ..samples::run(tasks) };
        Page::sample(width, |page| render(page, &run, height, 0, samples::at(61_000)))
    }

    fn running(id: &str) -> Task {
        Task { activity: Some("Bash".into()), ..samples::worked(id, TaskStatus::Running) }
    }

    #[test]
    fn a_small_run_has_a_line_for_each_task() {
        let tasks = [
            samples::worked("backend", TaskStatus::Merged),
            running("frontend"),
            samples::task("tests", TaskStatus::Pending),
        ];
        insta::assert_snapshot!(frame(tasks, 80, 20), @r"
        backend   ✓ merged   42.0s  turn 4  12.8k tokens
        frontend  ⠋ running  1m01s  turn 4  12.8k tokens  Bash
        tests     · pending
        1m01s · 1 running, 1 merged, 1 pending · 25.6k tokens
        ");
    }

    #[test]
    fn spend_is_shown_for_each_task_and_against_the_budget() {
        let mut run = Run { status: RunStatus::Running, ..samples::run([running("api")]) };
        (run.usage.usd, run.tasks[0].usage.usd) = (Some(0.5), Some(0.25));
        run.budget.max_usd = Some(20.0);
        let text = Page::sample(80, |page| render(page, &run, 20, 0, samples::at(61_000)));
        insta::assert_snapshot!(text, @r"
        api  ⠋ running  1m01s  turn 4  12.8k tokens  $0.25  Bash
        1m01s · 25.6k tokens, $0.50 of $20.00 · 1 running
        ");
    }

    #[test]
    fn a_task_that_is_held_or_repaired_says_why() {
        let because = |reason: &str, task| Task { reason: Some(reason.into()), ..task };
        let tasks = [
            because("the check is red\nFAIL", samples::worked("tests", TaskStatus::Held)),
            because("it conflicts in a.py", running("api")),
        ];
        insta::assert_snapshot!(frame(tasks, 80, 20), @r"
        tests  · held     42.0s  turn 4  12.8k tokens  the check is red
        api    ⠋ running  1m01s  turn 4  12.8k tokens  Bash · it conflicts in a.py
        1m01s · 1 running, 1 held · 25.6k tokens
        ");
    }

    #[test]
    fn a_huge_run_in_a_small_window_shows_what_is_active() {
        let tasks = (0..10_000).map(|n| match n {
            0..50 => samples::worked(&format!("t{n}"), TaskStatus::Queued),
            50 | 51 => running(&format!("a-task-with-a-very-long-name-{n}")),
            _ => samples::task(&format!("t{n}"), TaskStatus::Pending),
        });
        insta::assert_snapshot!(frame(tasks, 44, 4), @r"
        a-task-w…me-50  ⠋ running  1m01s  turn 4
        a-task-w…me-51  ⠋ running  1m01s  turn 4
        t0              ⠋ queued   42.0s  turn 4
        1m01s · 2 running, 50 queued, 9948 pending …
        ");
    }
}
