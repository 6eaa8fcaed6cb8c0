//! The result as a pull request's description: for a reviewer, who wants what changed and what to look at.

use withy_run::words;

use super::{MAX_TASKS, TEXT_BUDGET, beyond_a_clone, cost};
use crate::machine::{Run, TaskIndex, TaskStatus};

pub fn description(run: &Run) -> String {
    let merged: Vec<_> = run.tasks.with_status(TaskStatus::Merged).collect();
    let share = TEXT_BUDGET / merged.len().clamp(1, MAX_TASKS);
    let name = |task: TaskIndex| &run.planned(task).id;

    let changes = merged.iter().map(|&task| {
        let state = &run.tasks[task];
        let files = words::list(state.files().iter().map(|file| &file.path));
        let summary =
            words::quote(&escape(&words::cut(state.report.summary(), share, " [… cut …] ")));
        format!("### {}\n\n{summary}\n\nFiles: {}\n", name(task), escape(&files))
    });
    let missing =
        run.tasks.counted().filter(|&task| !run.tasks[task].status.has_succeeded()).map(|task| {
            let state = &run.tasks[task];
            let why = state
                .reason
                .as_ref()
                .map(|reason| format!(": {}", escape(&reason.cause.to_string())));
            format!("- **{}** (`{}`){}", name(task), state.status, why.unwrap_or_default())
        });
    let of_tasks = merged.iter().flat_map(|&task| {
        run.tasks[task]
            .all_warnings()
            .map(move |text| format!("- **{}**: {}", name(task), escape(&text.to_string())))
    });
    let of_run = run.warnings.iter().map(|warning| {
        format!("- {}", escape(warning.to_string().lines().next().unwrap_or_default()))
    });

    let title = run
        .spec
        .plan
        .goal()
        .map_or_else(|| format!("Run {}", run.spec.id), |goal| words::one_line(goal, 200));
    let parts = [
        Some(format!("# {}", escape(&title))),
        Some(verdict(run)),
        Some(escape(beyond_a_clone(run).trim_start())).filter(|it| !it.is_empty()),
        section("Changes", changes),
        section("Not included", missing),
        section("For the reviewer", of_tasks.chain(of_run)),
        Some(format!(
            "---\n\nMade by withy, run `{}`. The quoted summaries are the agents' own words. {}",
            run.spec.id,
            cost::total(run)
        )),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n"
}

fn verdict(run: &Run) -> String {
    let landed = format!(
        "{} of {} landed.",
        run.tasks.count(TaskStatus::Merged),
        words::count(run.tasks.counted().count(), "task")
    );
    match &run.spec.plan.settings().check {
        None => format!("{landed} **The result is unchecked.**"),
        Some(check) if run.train.head_passed() => format!(
            "{landed} `{:.12}` passed the check:\n\n    {}",
            run.train.head(),
            words::one_line(check, 500)
        ),
        Some(_) => format!("{landed} The check has not passed."),
    }
}

fn section(title: &str, mut items: impl Iterator<Item = String>) -> Option<String> {
    let shown: Vec<_> = items.by_ref().take(MAX_TASKS).collect();
    let more = match items.count() {
        0 => String::new(),
        more => format!("\n\nAnd {more} more."),
    };
    (!shown.is_empty()).then(|| format!("## {title}\n\n{}{more}", shown.join("\n").trim_end()))
}

/// Keeps text from becoming HTML, a link, an image or a command once it is posted.
fn escape(text: &str) -> String {
    let escape_prose = |prose: &str| {
        let prose = prose
            .replace('\\', "\\\\")
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('[', "\\[");
        prose.replace("__", "\\_\\_").replace('`', "\\`")
    };
    let escape_line = |line: &str| {
        let parts: Vec<_> = line.split('`').collect();
        if parts.len() % 2 == 0 || line.contains("``") || line.contains('|') {
            return escape_prose(line);
        }
        let parts = parts
            .iter()
            .enumerate()
            .map(|(at, part)| if at % 2 == 0 { escape_prose(part) } else { format!("`{part}`") });
        parts.collect()
    };
    // A forge may make a commit's message of it, where a code span is no shield.
    withy_policy::inert(text).lines().map(escape_line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::escape;

    #[test]
    fn an_agents_text_stays_text_outside_code_spans() {
        assert_eq!(
            escape("Use `Vec<u8>`, <img src=x> ![a](b) @all"),
            "Use `Vec<u8>`, &lt;img src=x> !\\[a](b) @\u{200b}all"
        );
        assert_eq!(escape("```\n<b>`"), "\\`\\`\\`\n&lt;b>\\`");
    }
}
