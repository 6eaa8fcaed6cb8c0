//! The result as a pull request's description: for a reviewer, who wants what changed and what to look at.

use withy_run::markdown::escape;
use withy_run::{RunStatus, words};

use super::{MAX_TASKS, TEXT_BUDGET, cost, lead, remarks};
use crate::machine::{Run, TaskIndex, TaskStatus};

pub fn description(run: &Run) -> String {
    let merged: Vec<_> = run.tasks.with_status(TaskStatus::Merged).collect();
    let share = TEXT_BUDGET / merged.len().clamp(1, MAX_TASKS);
    let name = |task: TaskIndex| &run.planned(task).id;

    let quote = |text: &str, limit| words::quote(&escape(&words::cut(text, limit, " [… cut …] ")));
    let claims = merged.iter().map(|&task| {
        let state = &run.tasks[task];
        let files = words::list(state.files().iter().map(|file| &file.path));
        let remarks =
            remarks(run, task).map(|(who, said)| format!("{who}:\n\n{}\n\n", quote(said, share)));
        format!(
            "### {}\n\n{}\n\n{}Files: {}\n",
            name(task),
            quote(state.report.summary(), share),
            String::from_iter(remarks),
            escape(&files)
        )
    });
    let of_tasks = merged.iter().flat_map(|&task| {
        run.tasks[task]
            .all_warnings()
            .map(move |text| format!("- **{}**: {}", name(task), escape(&text.to_string())))
    });
    let of_run = run.warnings.iter().map(|warning| {
        format!("- {}", escape(warning.to_string().lines().next().unwrap_or_default()))
    });

    let review = run.head_proof.review(&run.tasks).unwrap_or_default();
    let title = title(run).unwrap_or_else(|| format!("Run {}", run.spec.id));
    let landed = format!(
        "{} of {} landed, as `{:.12}`.",
        merged.len(),
        words::count(run.tasks.counted().count(), "task"),
        run.train.head()
    );
    let opening = [
        Some(format!("# {}", escape(&title))),
        review.description.map(|text| quote(&text, TEXT_BUDGET)),
        Some(format!("{landed} {}", escape(&lead::verdict(run)))),
    ];
    let lead = lead::sections(run).map(|it| {
        let lines = it.lines.iter().map(|line| format!("- {}", escape(line)));
        Some(format!("## {}\n\n{}", it.title, Vec::from_iter(lines).join("\n")))
    });
    let verdict = (review.is_complete && !review.reason.is_empty())
        .then(|| format!("### The last reviewer\n\n{}\n", quote(&review.reason, TEXT_BUDGET)));
    let parts = [
        Some(format!("## Cost\n\n{}", cost::total(run))),
        section("The runs of this change", history(run).into_iter()),
        section("For the reviewer", of_tasks.chain(of_run)),
        section("What the agents say", verdict.into_iter().chain(claims)),
        Some(format!(
            "---\n\nMade by withy, run `{}`. Quoted text was written by a model, and is not evidence.",
            run.spec.id
        )),
    ];
    opening.into_iter().chain(lead).chain(parts).flatten().collect::<Vec<_>>().join("\n\n") + "\n"
}

/// The title of the whole change: the last reviewer's, else its earlier title, else the start of the goal.
pub fn title(run: &Run) -> Option<String> {
    let reviewed = run.head_proof.review(&run.tasks).and_then(|review| review.title);
    let of_goal = || run.spec.plan.goal().map(|goal| words::headline(goal, 200));
    reviewed.or(run.spec.change.title.clone()).or_else(of_goal)
}

/// A line for each run, if there has been more than one.
fn history(run: &Run) -> Vec<String> {
    let line =
        |id: &str, status: &str, goal: &str| format!("1. `{id}`, {status}: {}", escape(goal));
    let past = run.spec.change.runs.iter().map(|past| {
        line(&past.id, RunStatus::try_from(past.status).map_or("", RunStatus::as_str), &past.goal)
    });
    let mut lines = Vec::from_iter(past);
    if !lines.is_empty() {
        let goal = words::headline(run.spec.plan.goal().unwrap_or_default(), 200);
        lines.push(line(run.spec.id.as_str(), run.status.as_str(), &goal));
    }
    lines
}

fn section(title: &str, mut items: impl Iterator<Item = String>) -> Option<String> {
    let shown: Vec<_> = items.by_ref().take(MAX_TASKS).collect();
    let more = match items.count() {
        0 => String::new(),
        more => format!("\n\nAnd {more} more."),
    };
    (!shown.is_empty()).then(|| format!("## {title}\n\n{}{more}", shown.join("\n").trim_end()))
}
