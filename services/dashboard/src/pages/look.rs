//! The words and colours that all pages use for runs and tasks.

use std::time::Duration;

use askama::Template;
use jiff::Timestamp;
use withy_client::view::{Run, RunStatus, Task, TaskStatus, Usage, between};
use withy_client::{clean, words};

/// A state, as a word and the class of its colour.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark {
    pub word: &'static str,
    pub tone: &'static str,
}

const NEEDS_YOU: Mark = Mark { word: "needs you", tone: "ask" };

pub fn of_run(run: &Run) -> Mark {
    let tone = match run.status {
        _ if !run.requests.is_empty() || run.awaits_approval() => return NEEDS_YOU,
        RunStatus::Running => "busy",
        RunStatus::Paused | RunStatus::Partial => "warn",
        RunStatus::Succeeded => "good",
        RunStatus::Failed => "bad",
        RunStatus::Cancelled => "idle",
    };
    Mark { word: run.status.as_str(), tone }
}

pub fn of_task(run: &Run, task: &Task) -> Mark {
    let tone = match task.status {
        _ if run.requests.iter().any(|request| request.task == task.id) => return NEEDS_YOU,
        _ if !task.replaced_by.is_empty() => return Mark { word: "replaced", tone: "idle" },
        _ if task.waits_for_a_worker() => "idle",
        TaskStatus::CheckFailed => return Mark { word: "check failed", tone: "bad" },
        TaskStatus::OutOfScope => return Mark { word: "out of scope", tone: "bad" },
        TaskStatus::Conflict | TaskStatus::Failed => "bad",
        TaskStatus::Running | TaskStatus::Queued => "busy",
        TaskStatus::Held | TaskStatus::Paused => "warn",
        TaskStatus::Merged | TaskStatus::Unchanged => "good",
        TaskStatus::Pending | TaskStatus::Skipped | TaskStatus::Cancelled => "idle",
    };
    Mark { word: task.status_word(), tone }
}

/// One of withy's own messages, with what is between backticks as code.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for part in self.0 %}{% if loop.index % 2 == 0 %}<code>{{ part }}</code>{% else %}{{ part }}{% endif %}{% endfor %}"
)]
pub struct Prose(Vec<String>);

pub fn prose(message: &str) -> Prose {
    let text = crate::html::sentence(&message);
    // A message of several lines includes a command's output, whose backticks are not markup.
    let is_paired = !text.contains('\n') && text.matches('`').count().is_multiple_of(2);
    Prose(if is_paired { text.split('`').map(str::to_owned).collect() } else { vec![text] })
}

pub fn title(run: &Run) -> String {
    let of_ticket = run
        .change
        .title
        .as_deref()
        .filter(|_| run.change.issue.is_some() && run.continues.is_none());
    of_ticket.or(run.goal.as_deref()).map_or_else(
        || format!("A plan of {}", words::count(run.task_count, "task")),
        clean::first_line,
    )
}

pub fn may_retry(run: &Run, task: &Task) -> bool {
    let has_failed = task.status.has_ended()
        && !task.status.has_succeeded()
        && task.status != TaskStatus::Skipped;
    task.is_counted() && has_failed && run.status != RunStatus::Running
}

/// A task's replacements, current activity and reason, on one line.
pub fn note(task: &Task) -> String {
    let replaced = (!task.replaced_by.is_empty())
        .then(|| format!("replaced by {}", task.replaced_by.join(", ")));
    let notes = [&replaced, &task.activity, &task.reason];
    Vec::from_iter(notes.into_iter().flatten().map(|text| clean::first_line(text))).join(" · ")
}

/// Dollars where the price is known, and else tokens.
pub fn cost(usage: &Usage) -> String {
    match (usage.usd, usage.total()) {
        (Some(usd), _) => words::dollars(usd),
        (None, 0) => "–".to_owned(),
        (None, total) => format!("{} tokens", words::tokens(total)),
    }
}

pub fn tokens(number: u64) -> String {
    if number == 0 { "0".to_owned() } else { words::tokens(number) }
}

pub fn age(time: &Timestamp) -> String {
    match between(*time, Timestamp::now()) {
        age if age.as_secs() < 60 => "just now".to_owned(),
        age => words::ago(age),
    }
}

/// A duration in whole seconds, so that a live page changes at most once a second.
pub fn length(length: Duration) -> String {
    match length.as_secs() {
        0 => "<1s".to_owned(),
        seconds @ 1..60 => format!("{seconds}s"),
        _ => words::duration(length),
    }
}

/// Percent-encodes a name as a URL path segment.
pub fn segment(name: &str) -> String {
    String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes())).replace('+', "%20")
}

/// How a try did on the others' tests.
pub fn others_tests(it: &withy_proto::v1::Try) -> String {
    words::others_tests(it).unwrap_or_else(|| "–".to_owned())
}
