//! Describes a loop's progress, for its user and for its next round's supervisor.

use withy_proto::v1::{self, RunStatus, SeriesEnding as Ending};
use withy_run::{TaskStatus, words};

use super::rounds::{self, MAX_IDLE_ROUNDS};

const OUTPUT_CHARS: usize = 6_000;
const TRIED_TASKS: usize = 12;

/// Why the series has ended, as a clause.
pub fn conclusion(series: &v1::Series) -> Option<String> {
    if let Some(contest) = super::contest::of(series) {
        return super::contest::conclusion(series, contest);
    }
    let until = rounds::terms(series)
        .until
        .as_ref()
        .map(|until| format!("`{}`", words::one_line(until, 200)));
    let rounds = words::count(series.runs.len(), "round");
    let cause = match series.ending() {
        Ending::Unspecified => return None,
        Ending::Success => {
            return Some(match until {
                Some(until) if series.runs.is_empty() => format!("{until} passes already"),
                Some(until) => format!("{until} passes after {rounds}"),
                None => format!("every task has landed after {rounds}"),
            });
        }
        Ending::Rounds => format!("it has reached its limit of {rounds}"),
        Ending::Budget => "its budget is spent".to_owned(),
        Ending::Time => "its time is up".to_owned(),
        Ending::NoProgress => format!("{MAX_IDLE_ROUNDS} rounds in a row made no progress"),
        Ending::Cancelled => "it was cancelled".to_owned(),
    };
    Some(match until {
        Some(until) => format!("{cause}, and {until} has not passed"),
        None => cause,
    })
}

/// `PROGRESS.md`, which is all that one round tells the next.
pub fn page(series: &v1::Series) -> String {
    if super::contest::of(series).is_some() {
        return String::new();
    }
    let mut tried = String::new();
    let mut results = String::new();
    for (number, run) in (1..).zip(&series.runs) {
        let Some(outcome) = &run.outcome else { continue };
        tried += &format!("Round {number}:\n");
        tried.extend(outcome.tried.iter().map(|line| format!("- {line}\n")));
        let landed =
            if outcome.status() == RunStatus::Succeeded { "every task" } else { "not every task" };
        let goal = match run.holds {
            Some(true) => ", and the goal's command passes",
            Some(false) => ", and the goal's command fails",
            None => "",
        };
        results += &format!("- Round {number}: {landed} landed{goal}.\n");
    }
    let terms = rounds::terms(series);
    let next = match (conclusion(series), &terms.until) {
        (Some(conclusion), _) => format!("Nothing: {conclusion}."),
        (None, Some(until)) => format!("Make `{until}` pass, without weakening what it tests."),
        (None, None) => "Do what the goal still needs.".to_owned(),
    };
    let mut page = "# Progress\n".to_owned();
    for (title, text) in
        [("Tried", &tried), ("Result", &results), ("Open", &terms.open), ("Next", &next)]
    {
        let text = if text.is_empty() { "Nothing." } else { text.trim_end() };
        page += &format!("\n## {title}\n{text}\n");
    }
    page
}

/// The text for the "Open" section of `PROGRESS.md`, from this verdict of `until`.
pub fn open(until: &str, verdict: &v1::Verdict) -> String {
    let Some(failure) = &verdict.failure else { return String::new() };
    let end = words::end_of(&verdict.output, OUTPUT_CHARS);
    let end = String::from_iter(end.lines().map(|line| format!("    {line}\n")));
    format!("`{until}` fails ({failure}). The end of its output:\n{end}")
}

/// A line for each of a round's first tasks.
pub fn tried(run: &v1::Run) -> Vec<String> {
    let line = |task: &v1::TaskState| {
        let status = TaskStatus::try_from(task.status).map_or("", TaskStatus::as_str);
        let why =
            task.reason.iter().map(|reason| format!(", since {}", words::one_line(reason, 200)));
        let said = if task.is_exposed {
            "(left out, as it had read outside content)"
        } else {
            &task.summary
        };
        format!(
            "{}: {status}{}. It said: {}",
            task.id,
            String::from_iter(why),
            words::one_line(said, 300)
        )
    };
    let counted = run
        .tasks
        .iter()
        .filter(|task| task.duty() == v1::Duty::Work && task.replaced_by.is_empty());
    let unplanned = run.reason.iter().filter(|_| run.task_count == 0);
    let unplanned = unplanned.map(|reason| format!("No task: {}", words::one_line(reason, 300)));
    counted.take(TRIED_TASKS).map(line).chain(unplanned).collect()
}
