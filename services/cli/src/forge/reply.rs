//! The comments that withy posts on a forge about a run. Text from an agent or a tool is escaped.

use withy_checkout::Refusal;
use withy_forge::marks::{Note, Spent};
use withy_run::markdown::escape;
use withy_run::words;

use crate::view::{Check, Run, TaskStatus};

const MAX_TASKS: usize = 12;
const SAID_CHARS: usize = 2000;

/// The comment for a run that has ended: what it did, or why it failed. `outcome` says where its work is.
pub fn of_run(run: &Run, outcome: &str) -> String {
    let quote = |text: &str| words::quote(&escape(&words::cut(text.trim(), SAID_CHARS, " … ")));
    let tasks = run.counted().take(MAX_TASKS).map(|task| match (task.status, &task.reason) {
        (TaskStatus::Merged | TaskStatus::Unchanged, _) | (_, None) => {
            format!("**{}** ({}):\n\n{}", task.id, task.status, quote(&task.summary))
        }
        (_, Some(reason)) if task.summary.trim().is_empty() => {
            format!("**{}** did not land: {}", task.id, line(reason))
        }
        (_, Some(reason)) => format!(
            "**{}** did not land: {}. Its agent says:\n\n{}",
            task.id,
            line(reason),
            quote(&task.summary)
        ),
    });
    let why = run
        .reason
        .as_deref()
        .filter(|_| run.counted().next().is_none())
        .map(|it| words::quote(&line(it)));
    let missing = run
        .proof
        .missing()
        .map(|said| format!("The last reviewer finds this missing:\n\n{}", quote(said)));
    let check = match &run.check {
        _ if run.head == run.base => "",
        Check::Passed { .. } => " It passed the check.",
        Check::Unchecked => " There is no check.",
        _ => " The check fails only in tests that fail on the base.",
    };
    let cost = run.usage.usd.map_or(format!("{} tokens", run.usage.total()), words::dollars);
    let closing = format!("Run `{}` spent {cost}.{check}", run.id);
    Vec::from_iter(
        [outcome.to_owned()].into_iter().chain(tasks).chain(why).chain(missing).chain([closing]),
    )
    .join("\n\n")
}

/// The note that marks a run's round as finished, with what it answered and spent.
pub fn note(run: &Run) -> Note {
    let spent = Spent {
        usd: run.usage.known(),
        tokens: run.usage.total(),
        unpriced_tokens: run.usage.unpriced_tokens,
    };
    Note { answers: run.change.answers.clone(), round: Some(spent) }
}

pub fn refused(run: &Run, refusal: &Refusal) -> String {
    format!(
        "Nothing was pushed: {}. The work is kept. A person can read it with `withy diff {1}`, and push it with `withy pr {1}`.",
        line(&refusal.to_string()),
        run.id
    )
}

pub fn paused(run: &Run) -> String {
    format!(
        "Run `{0}` has paused: {1}. `withy resume {0}` continues it, and `withy cancel {0}` ends it.",
        run.id,
        line(run.reason.as_deref().unwrap_or_default())
    )
}

/// Escapes the first line and drops the rest, which is a command's output: the page may be public.
pub fn line(text: &str) -> String {
    escape(words::headline(text, 500).trim_end_matches('.'))
}
