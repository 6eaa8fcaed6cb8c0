//! A run's outcome: its tasks, why some did not land, the result, and what to type next.

use jiff::Timestamp;
use withy_checkout::delivery::Delivery;
use withy_checkout::refs;
use withy_run::Pause;

use super::{Step, draft, proof, spend, tone_of_run, tone_of_task, words};
use crate::terminal::{Cell, Column, Page, Table, Tone, first_line};
use crate::view::{Check, Run, RunStatus, Task, TaskStatus};

const SHORT_ROWS: usize = 20;
const SHORT_REASONS: usize = 5;
const REASON_LINES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    /// About a screen, whatever the size of the run.
    Short,
    Full,
}

pub fn render(page: &mut Page, run: &Run, delivery: &Delivery, length: Length, now: Timestamp) {
    let (rows, reasons) = match length {
        Length::Short => (SHORT_ROWS, SHORT_REASONS),
        Length::Full => (usize::MAX, usize::MAX),
    };
    table(page, run, rows, now);
    let failures: Vec<_> = run.counted().filter(|task| task.status.is_failure()).collect();
    for task in failures.iter().take(reasons) {
        failure(page, run, task, delivery);
    }
    if failures.len() > reasons {
        page.gap();
        left_out(page, run, failures.len() - reasons);
    }
    paused(page, run, reasons);
    skipped(page, run, rows);
    if let Some(tasks) = run.draft.as_deref() {
        draft::render(page, run, tasks);
    }
    page.gap();
    headline(page, run, now);
    result(page, run, delivery);
    if run.draft.is_none() && (run.head != run.base || !matches!(run.check, Check::Passed { .. })) {
        proof::render(page, run, reasons);
    }
    if length == Length::Short {
        warnings(page, run);
    }
    let series = if run.tries.is_empty() { "Its loop" } else { "Its series of tries" };
    if let Some(conclusion) = run.conclusion.as_ref().filter(|_| run.tries.is_empty()) {
        page.line(Tone::Plain, &format!("{series} has ended: {conclusion}."));
    } else if run.overall_status() != run.status {
        page.line(Tone::Plain, &format!("{series} is {}.", run.overall_status()));
    }
    if let Some(limits) = run.series_budget.and_then(spend::limits) {
        let budget = match run.tries.is_empty() {
            true => format!("Its loop's budget is {limits}, for all rounds together."),
            false => format!("The budget is {limits}, for all tries together."),
        };
        page.line(Tone::Plain, &budget);
    }
    if let Some(url) = &run.trace_url {
        page.put(Tone::Plain, "Trace ").line(Tone::Accent, url);
    }
}

/// Prints the result's branch or ref, and whether it passed the check.
pub fn result(page: &mut Page, run: &Run, delivery: &Delivery) {
    if *delivery == Delivery::NoTasks {
        return page.line(Tone::Plain, "No task has run, so there is no branch.");
    }
    let label = if matches!(delivery, Delivery::BranchLeft(_)) { "Ref " } else { "Branch " };
    page.put(Tone::Plain, label).put(Tone::Strong, &delivery.revision(run));
    if *delivery == Delivery::NotFetched {
        page.put(Tone::Plain, " (not fetched)");
    }
    if run.head == run.base && matches!(run.check, Check::Passed { .. }) {
        return page.line(Tone::Plain, " is still at the base.");
    }
    page.put(Tone::Plain, if run.head == run.base { " is still at the base, and " } else { " " });
    match &run.check {
        Check::Passed { command } => {
            page.put(Tone::Good, "passed the check");
            page.line(Tone::Plain, &format!(": {}", command.trim().replace('\n', "; ")));
        }
        Check::NotPassed { .. } => page.line(Tone::Plain, "has no passing check."),
        Check::KnownFailures { command } => {
            page.put(Tone::Plain, "has ").put(Tone::Warning, "known failures");
            page.line(Tone::Plain, &format!(": {}", command.trim().replace('\n', "; ")));
        }
        Check::Unchecked => {
            page.put(Tone::Plain, "is ").put(Tone::Warning, "unchecked");
            page.line(Tone::Plain, ": the plan has no check.");
        }
    }
}

/// What to type next.
pub fn steps(run: &Run, delivery: &Delivery) -> Vec<Step> {
    let id = &run.id;
    let mut steps = Vec::new();
    if run.awaits_approval() {
        return vec![
            (format!("withy resume {id} --yes"), "accept the plan"),
            (format!("withy resume {id}"), "accept or edit it, at a terminal"),
            (format!("withy cancel {id}"), "refuse it"),
        ];
    }
    if run.draft.is_some() {
        steps.push((format!("withy report {id} --format toml"), "print the plan as a file"));
    }
    if let Some(Pause::TestChange { request, .. }) = &run.pause {
        steps.push((
            format!("withy approve {request}"),
            "allow the change to the tests, and continue",
        ));
        steps.push((format!("withy deny {request}"), "refuse it"));
    } else if run.awaits_acceptance() {
        steps.push((format!("withy resume {id} --accept-known-failures"), "let the work land"));
    } else if run.overall_status() == RunStatus::Paused {
        steps.push(spend::resume(run));
    }
    let mut telling = run.tasks.iter().filter(|task| task.is_counted() || run.task_count == 0);
    if let Some(task) = telling.find(|task| task.status.is_failure()) {
        let dashes = if task.id.starts_with('-') { "-- " } else { "" };
        steps.push((format!("withy logs {id} {dashes}{}", task.id), "see what went wrong"));
        if task.commit.is_none() && !task.files.is_empty() {
            steps.push((
                format!("withy diff {id} {dashes}{}", task.id),
                "see the work that was refused",
            ));
        }
    }
    if run.head != run.base {
        steps.push((format!("withy diff {id}"), "review the changes"));
        if *delivery == Delivery::NotFetched {
            steps.push((format!("withy fetch {id}"), "bring them into the repository"));
        } else if !matches!(run.status, RunStatus::Running | RunStatus::Paused) {
            steps.push((format!("withy apply {id}"), "take them"));
        }
    }
    steps.push((format!("withy report {id}"), "read the full report"));
    steps
}

fn table(page: &mut Page, run: &Run, limit: usize, now: Timestamp) {
    let mut tasks: Vec<_> = run.tasks.iter().collect();
    tasks.sort_by_key(|task| task.is_helper());
    if tasks.len() > limit {
        tasks.sort_by_key(|task| {
            (!task.is_counted(), !task.status.is_failure(), task.status != TaskStatus::Paused)
        });
        tasks.truncate(limit);
    }
    let columns = [
        Column::ids("TASK").at_most((page.width() / 2).max(8)),
        Column::left("STATUS"),
        Column::left("FILES"),
        Column::right("TOKENS"),
        Column::right("COST"),
        Column::right("TIME"),
        Column::left("SUMMARY"),
    ];
    let rows = tasks.into_iter().map(|task| {
        let replaced = (!task.replaced_by.is_empty())
            .then(|| format!("replaced by {}", task.replaced_by.join(", ")));
        let notes = [&replaced, &task.reason, &task.activity];
        let note = notes.into_iter().flatten().next().unwrap_or(&task.summary);
        let tone = if task.is_counted() { Tone::Plain } else { Tone::Faint };
        [
            Cell::new(tone, &task.id),
            Cell::new(tone_of_task(task.status), task.status_word()),
            Cell::plain(files(task)),
            Cell::plain(words::tokens(task.usage.total())),
            Cell::plain(spend::cost(task.usage)),
            Cell::plain(task.elapsed(now).map(words::duration).unwrap_or_default()),
            Cell::plain(first_line(note)),
        ]
    });
    Table::new(columns, rows).render(page);
    if run.tasks.len() > limit {
        left_out(page, run, run.tasks.len() - limit);
    }
}

/// Repeats the warnings, since those printed during the run have scrolled away.
fn warnings(page: &mut Page, run: &Run) {
    let of_tasks = run.tasks.iter().filter(|task| task.replaced_by.is_empty());
    let of_tasks =
        of_tasks.flat_map(|task| task.warnings.iter().map(|it| format!("{}: {it}", task.id)));
    let all = Vec::from_iter(run.warnings.iter().cloned().chain(of_tasks));
    for warning in all.iter().take(SHORT_ROWS) {
        page.put(Tone::Warning, "warning: ").line(Tone::Plain, &first_line(warning));
    }
    if all.len() > SHORT_ROWS {
        left_out(page, run, all.len() - SHORT_ROWS);
    }
}

fn files(task: &Task) -> String {
    if task.files.is_empty() {
        return String::new();
    }
    let added: u64 = task.files.iter().map(|file| file.added).sum();
    let removed: u64 = task.files.iter().map(|file| file.removed).sum();
    format!("{} (+{added} -{removed})", task.files.len())
}

fn left_out(page: &mut Page, run: &Run, count: usize) {
    page.line(Tone::Faint, &format!("... and {count} more: `withy status {}` shows all", run.id));
}

fn failure(page: &mut Page, run: &Run, task: &Task, delivery: &Delivery) {
    page.gap();
    page.put(Tone::Strong, &task.id).put(Tone::Plain, " did not land: ");
    page.line(Tone::Bad, task.status.as_str());
    let reason: Vec<_> = task.reason.as_deref().unwrap_or_default().lines().collect();
    for line in reason.iter().take(REASON_LINES) {
        page.lines(2, Tone::Plain, line);
    }
    if reason.len() > REASON_LINES {
        page.lines(2, Tone::Faint, "... the report has the rest");
    }
    if task.commit.is_some() && *delivery != Delivery::NotFetched {
        page.lines(2, Tone::Faint, &format!("Its work is on {}", refs::task(&run.id, &task.id)));
    }
}

/// Gives the reasons of paused tasks in full, except the one that the run's own reason repeats.
fn paused(page: &mut Page, run: &Run, limit: usize) {
    let said = run.pause.as_ref().map(|pause| match pause {
        Pause::Task { pause, .. } => pause,
        pause => pause,
    });
    let paused = run.tasks.iter().filter(|task| task.status == TaskStatus::Paused);
    let own = paused.filter(|task| said.is_none() || task.pause.as_ref() != said);
    let own = own.filter_map(|task| Some((&task.id, task.reason.as_deref()?)));
    for (id, reason) in own.take(limit) {
        page.gap();
        page.put(Tone::Strong, id).put(Tone::Plain, " is ").line(Tone::Warning, "paused");
        page.lines(2, Tone::Plain, &first_line(reason));
    }
}

fn skipped(page: &mut Page, run: &Run, limit: usize) {
    let skipped = run.counted().filter(|task| task.status == TaskStatus::Skipped);
    let ids: Vec<_> = skipped.map(|task| task.id.as_str()).collect();
    if !ids.is_empty() {
        page.gap();
        page.put(Tone::Warning, "Skipped").put(Tone::Plain, ", after a task that did not land: ");
        page.line(Tone::Plain, &words::list(&ids, limit));
    }
}

fn headline(page: &mut Page, run: &Run, now: Timestamp) {
    let merged = format!("{} of {} merged", run.merged_count, words::count(run.task_count, "task"));
    let mut facts = Vec::from_iter((run.task_count > 0).then_some(merged));
    let unchanged = run.counted().filter(|task| task.status == TaskStatus::Unchanged).count();
    if unchanged > 0 {
        facts.push(format!("{unchanged} unchanged"));
    }
    facts.push(words::duration(run.elapsed(now)));
    facts.extend(spend::against_budget(run));
    facts.extend(spend::cached(run.usage));
    page.put(Tone::Plain, &format!("Run {}: ", run.id));
    page.put(tone_of_run(run.status), run.status.as_str());
    page.line(Tone::Plain, &format!(" ({})", facts.join(", ")));
    if let Some(reason) = &run.reason {
        let lead = if run.status == RunStatus::Paused { "It paused because " } else { "" };
        page.lines(2, Tone::Plain, &format!("{lead}{reason}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::next_steps;
    use crate::view::samples::{self, task, worked};

    fn shown(run: &Run, delivery: &Delivery) -> String {
        Page::sample(80, |page| {
            render(page, run, delivery, Length::Short, samples::at(99_000));
            next_steps(page, &steps(run, delivery));
        })
    }

    #[test]
    fn a_good_run_ends_with_the_command_that_applies_it() {
        let run = samples::run(["backend", "frontend"].map(|id| worked(id, TaskStatus::Merged)));
        insta::assert_snapshot!(shown(&run, &Delivery::Branch), @r"
        TASK      STATUS  FILES       TOKENS   TIME  SUMMARY
        backend   merged  1 (+12 -3)   12.8k  42.0s  Add the backend part
        frontend  merged  1 (+12 -3)   12.8k  42.0s  Add the frontend part

        Run k3x9m2ab: succeeded (2 of 2 tasks merged, 1m35s, 25.6k tokens, 75% of input
          cached)
        Branch withy/k3x9m2ab passed the check: make test
          Tests: 12 passed, 0 failed, 1 skipped.

        Next:
          withy diff k3x9m2ab    # review the changes
          withy apply k3x9m2ab   # take them
          withy report k3x9m2ab  # read the full report
        ");
    }

    #[test]
    fn a_partial_run_says_why_and_where_the_work_is() {
        let red = "the check exited with code 1\n\x1b[31mFAIL\x1b[0m test_export";
        let run = samples::run([
            worked("backend", TaskStatus::Merged),
            Task { reason: Some(red.into()), ..worked("frontend", TaskStatus::CheckFailed) },
            Task {
                reason: Some("it comes after frontend, which did not land".into()),
                ..task("tests", TaskStatus::Skipped)
            },
        ]);
        insta::assert_snapshot!(shown(&run, &Delivery::Branch), @r"
        TASK      STATUS        FILES       TOKENS   TIME  SUMMARY
        backend   merged        1 (+12 -3)   12.8k  42.0s  Add the backend part
        frontend  check_failed  1 (+12 -3)   12.8k  42.0s  the check exited with code 1
        tests     skipped                                  it comes after frontend, whi…

        frontend did not land: check_failed
          the check exited with code 1
          FAIL test_export
          Its work is on refs/withy/v1/k3x9m2ab/tasks/frontend

        Skipped, after a task that did not land: tests

        Run k3x9m2ab: partial (1 of 3 tasks merged, 1m35s, 25.6k tokens, 75% of input
          cached)
        Branch withy/k3x9m2ab passed the check: make test
          Tests: 12 passed, 0 failed, 1 skipped.

        Next:
          withy logs k3x9m2ab frontend  # see what went wrong
          withy diff k3x9m2ab           # review the changes
          withy apply k3x9m2ab          # take them
          withy report k3x9m2ab         # read the full report
        ");
    }

    #[test]
    fn a_run_at_its_limit_shows_the_cost_and_how_to_go_on() {
        let own = "its own budget is spent; raise it with `withy resume --max-usd`";
        let mut run =
            samples::run([Task { reason: Some(own.into()), ..worked("a", TaskStatus::Paused) }]);
        let limit = withy_run::Amount::Usd(1.5);
        run.tasks[0].pause =
            Some(Pause::OverBudget { is_own: true, limit, spent: limit, next: limit });
        (run.status, run.reason) = (RunStatus::Paused, Some("no task can go on".into()));
        (run.usage.usd, run.tasks[0].usage.usd, run.budget.max_usd) =
            (Some(1.5), Some(1.5), Some(2.0));
        insta::assert_snapshot!(shown(&run, &Delivery::Branch), @r"
        TASK  STATUS  FILES       TOKENS   COST   TIME  SUMMARY
        a     paused  1 (+12 -3)   12.8k  $1.50  42.0s  its own budget is spent; raise …

        a is paused
          its own budget is spent; raise it with `withy resume --max-usd`

        Run k3x9m2ab: paused (0 of 1 task merged, 1m35s, 25.6k tokens, $1.50 of $2.00,
          75% of input cached)
          It paused because no task can go on
        Branch withy/k3x9m2ab passed the check: make test
          Tests: 12 passed, 0 failed, 1 skipped.

        Next:
          withy resume k3x9m2ab --max-usd 4.00  # continue with a higher limit
          withy diff k3x9m2ab                   # review the changes
          withy report k3x9m2ab                 # read the full report
        ");
    }

    #[test]
    fn only_a_head_that_passed_is_said_to_have_passed() {
        let run = samples::run([worked("a", TaskStatus::Merged)]);
        let not_passed = Check::NotPassed { command: "make test".into() };
        for (check, says) in [(Check::Unchecked, "is unchecked"), (not_passed, "no passing")] {
            let text =
                shown(&Run { check, proof: Default::default(), ..run.clone() }, &Delivery::Branch);
            assert!(text.contains(says) && !text.contains("passed"), "{text}");
        }
    }

    #[test]
    fn only_refs_that_are_there_are_named() {
        let run =
            samples::run([worked("a", TaskStatus::Merged), worked("b", TaskStatus::Conflict)]);
        let text = shown(&run, &Delivery::NotFetched);
        assert!(text.contains("withy fetch k3x9m2ab"), "{text}");
        assert!(!text.contains("withy apply") && !text.contains("refs/"), "{text}");
        let text = shown(&run, &Delivery::BranchLeft(withy_checkout::Obstacle::CheckedOut));
        assert!(text.contains("Ref refs/withy/v1/k3x9m2ab/head"), "{text}");
        assert!(!text.contains(&run.branch), "{text}");
    }

    #[test]
    fn a_huge_run_ends_in_a_screen_that_has_its_failure() {
        let status = |n| if n == 9_000 { TaskStatus::Failed } else { TaskStatus::Merged };
        let run = samples::run((0..10_000).map(|n| worked(&format!("t{n}"), status(n))));
        let text = shown(&run, &Delivery::Branch);
        assert!(text.lines().count() < 40 && text.contains("9980 more"), "{text}");
        assert!(text.lines().nth(1).unwrap().starts_with("t9000  failed"), "{text}");
    }
}
