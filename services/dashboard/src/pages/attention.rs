//! What needs a person: requests, questions, plans, results, runs that stopped short, alerts and notes.

use std::fmt;

use askama::Template;
use jiff::Timestamp;
use serde_json::Value;
use withy_client::view::background::{Alert, Note};
use withy_client::view::inbox::Request;
use withy_client::view::{Run, RunStatus, between};
use withy_client::{clean, words};
use withy_config::Draft;

use super::{Listing, look};

pub enum Item<'a> {
    OfRun(RunItem<'a>),
    Alert(AlertItem<'a>),
    Note(NoteItem<'a>),
}

#[derive(Template)]
#[template(path = "attention.html")]
pub struct RunItem<'a> {
    run: &'a Run,
    kind: Kind<'a>,
    /// Whether the item is shown on its run's own page.
    is_at_home: bool,
}

#[derive(Template)]
#[template(path = "alert.html")]
pub struct AlertItem<'a>(&'a Alert);

#[derive(Template)]
#[template(path = "waiting_note.html")]
pub struct NoteItem<'a>(&'a Note);

enum Kind<'a> {
    Request(&'a Request),
    Plan(&'a str),
    /// The result of the `[[loop]]` with this name.
    Result(&'a str),
    Stopped,
}

/// Everything that needs a person. Among the runs' items, those that keep an agent waiting come first.
pub fn items(Listing { runs, notices, .. }: &Listing) -> Vec<Item<'_>> {
    let mut of_runs = Vec::from_iter(runs.iter().flat_map(|run| of(run, false)));
    of_runs.sort_by_key(|item| match item.kind {
        Kind::Request(_) => 0,
        Kind::Plan(_) => 1,
        Kind::Result(_) | Kind::Stopped => 2,
    });
    let alerts = notices.alerts.iter().map(|alert| Item::Alert(AlertItem(alert)));
    let notes = notices.notes.iter().map(|note| Item::Note(NoteItem(note)));
    alerts.chain(of_runs.into_iter().map(Item::OfRun)).chain(notes).collect()
}

pub fn of(run: &Run, is_at_home: bool) -> Vec<RunItem<'_>> {
    let kinds = match (run.overall_status(), &run.draft, run.result_of()) {
        (RunStatus::Running, ..) => run.requests.iter().map(Kind::Request).collect(),
        (RunStatus::Paused, ..) if !run.requests.is_empty() => {
            run.requests.iter().map(Kind::Request).collect()
        }
        (RunStatus::Paused, Some(draft), _) => vec![Kind::Plan(draft)],
        (_, _, Some(schedule)) if run.status.has_ended() => vec![Kind::Result(schedule)],
        (RunStatus::Paused | RunStatus::Failed | RunStatus::Partial, ..) => vec![Kind::Stopped],
        (RunStatus::Succeeded | RunStatus::Cancelled, ..) => Vec::new(),
    };
    kinds.into_iter().map(|kind| RunItem { run, kind, is_at_home }).collect()
}

impl RunItem<'_> {
    pub fn is_request_of(&self, task: &str) -> bool {
        matches!(self.kind, Kind::Request(request) if request.task == task)
    }
}

impl Item<'_> {
    pub fn is_plan(&self) -> bool {
        matches!(self, Self::OfRun(RunItem { kind: Kind::Plan(_), .. }))
    }
}

impl fmt::Display for Item<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OfRun(item) => item.fmt(formatter),
            Self::Alert(item) => item.fmt(formatter),
            Self::Note(item) => item.fmt(formatter),
        }
    }
}

/// A person approves what they see, so nothing is cut, and every character is visible.
fn fields(input: &Value) -> Vec<(String, String)> {
    let shown = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Vec::from_iter(text.split('\n').map(clean::spell_out)).join("\n")
    };
    match input {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (clean::spell_out(name), shown(value))).collect()
        }
        _ => vec![("input".to_owned(), shown(input))],
    }
}

fn minutes_left(request: &Request) -> Option<u64> {
    Some(between(Timestamp::now(), request.expires?).as_secs().div_ceil(60))
}
