//! The outcome of `withy apply`, as text and as JSON.

use serde_json::{Value, json};
use withy_checkout::apply::{Evidence, Outcome};
use withy_git::apply::{Landed, Method};

use crate::error::Error;
use crate::render::words;
use crate::terminal::{Page, Tone};
use crate::view::json::SCHEMA_VERSION;
use crate::view::{Run, RunStatus, TaskStatus};

const NAMED_TASKS: usize = 20;

pub fn render(page: &mut Page, run: &Run, outcome: &Outcome) {
    let id = &run.id;
    let Outcome::Applied { method, from, landed, evidence } = outcome else {
        let is_empty = matches!(outcome, Outcome::Nothing);
        let state = if is_empty { "has nothing to apply" } else { "is already applied" };
        return page.line(Tone::Plain, &format!("Run {id} {state}."));
    };
    let branch = from.branch.as_deref().unwrap_or("the detached HEAD");
    let head = words::commit(&landed.head);
    let signed = if landed.is_signed { ", signed" } else { "" };
    let how = match method {
        Method::FastForward => format!("{branch} by a fast-forward to {head}{signed}"),
        Method::Merge => format!("{branch} with the merge commit {head}{signed}"),
        Method::Squash => format!("{branch} as the one commit {head}{signed}"),
        Method::Files => "your files, with nothing staged or committed".to_owned(),
    };
    let files = words::count(landed.files.len(), "file");
    page.put(Tone::Good, "Applied");
    page.line(Tone::Plain, &format!(" run {id} to {how}: {files} changed."));
    let (tone, words) = match evidence {
        Evidence::PassedInRun => (Tone::Plain, "It is the tree that passed the check."),
        Evidence::PassedNow => (Tone::Plain, "The merged tree passed the check."),
        Evidence::KnownFailures => {
            (Tone::Warning, "The check fails on it, with the known failures that were accepted.")
        }
        Evidence::NoCheck => (Tone::Warning, "It is unchecked: the plan has no check."),
        Evidence::LaterEdits => {
            (Tone::Warning, "It passed the check, but is unchecked with your later edits.")
        }
        Evidence::Altered => (Tone::Warning, "It is unchecked: a hook changed the commit."),
    };
    page.line(tone, words);
}

pub fn warnings(run: &Run, outcome: &Outcome) -> Vec<String> {
    let missing = missing(run).map(|(id, status)| format!("{id} ({status})"));
    let missing: Vec<_> = missing.collect();
    let mut warnings = Vec::new();
    if !missing.is_empty() {
        warnings.push(format!(
            "the result leaves out these tasks: {}",
            words::list(&missing, NAMED_TASKS)
        ));
    }
    if run.status == RunStatus::Partial && missing.is_empty() {
        warnings.push(format!("the run is only partial; `withy report {}` says why", run.id));
    }
    if run.status == RunStatus::Paused {
        warnings.push(format!("the run is paused; after `withy resume {}`, apply again", run.id));
    }
    if let Outcome::Applied { landed: Landed { hook_files, .. }, .. } = outcome
        && !hook_files.is_empty()
    {
        let files = Vec::from_iter(hook_files.iter().map(|file| file.to_string_lossy()));
        warnings.push(format!(
            "your git hooks were not run after the commit, because the result changes their files: {}",
            words::list(&files, NAMED_TASKS)
        ));
    }
    if let Outcome::Applied { landed: Landed { aftermath: Some(failure), .. }, .. } = outcome {
        warnings.push(format!("the result was applied, but {failure}"));
    }
    warnings
}

pub fn json(run: &Run, outcome: Result<&Outcome, &Error>) -> Value {
    let mut value = json!({
        "schema_version": SCHEMA_VERSION,
        "run": run.id,
        "status": match outcome {
            Ok(Outcome::Applied { .. }) => "applied",
            Ok(Outcome::AlreadyApplied) => "already_applied",
            Ok(Outcome::Nothing) => "nothing_to_apply",
            Err(_) => "refused",
        },
        "reason": outcome.err().map(Error::cause),
        "method": null,
        "branch": null,
        "head": null,
        "signed": false,
        "check": "none",
        "files": [],
        "missing": missing(run).map(|(id, _)| id).collect::<Value>(),
        "warnings": outcome.map(|outcome| warnings(run, outcome)).unwrap_or_default(),
    });
    if let Ok(Outcome::Applied { method, from, landed, evidence }) = outcome {
        value["method"] = json!(match method {
            Method::FastForward => "fast_forward",
            Method::Merge => "merge",
            Method::Squash => "squash",
            Method::Files => "files",
        });
        value["branch"] = json!(from.branch);
        value["head"] = landed.head.as_str().into();
        value["signed"] = landed.is_signed.into();
        value["files"] = landed.files.iter().map(|file| file.to_string_lossy()).collect();
        value["check"] = json!(match evidence {
            Evidence::PassedInRun | Evidence::PassedNow => "passed",
            Evidence::KnownFailures => "known_failures",
            Evidence::NoCheck | Evidence::LaterEdits | Evidence::Altered => "none",
        });
    }
    value
}

/// The id and the status of each task whose work is not in the result.
fn missing(run: &Run) -> impl Iterator<Item = (&str, &str)> {
    let is_missing = |status| !matches!(status, TaskStatus::Merged | TaskStatus::Unchanged);
    let tasks = run.counted().filter(move |task| is_missing(task.status));
    tasks.map(|task| (task.id.as_str(), task.status.as_str()))
}
