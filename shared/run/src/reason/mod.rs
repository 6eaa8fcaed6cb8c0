//! Why a run or a task has its status, as facts. A sentence is made from them, and never read back.
//!
//! The journal and the API carry these as JSON beside the sentence, so a variant or a field that has been stored keeps
//! its name.

mod format_1;
mod pause;
mod warning;

use std::fmt;

pub use pause::{Amount, Pause};
use serde::{Deserialize, Serialize};
pub use warning::{NoAnswer, Warning};

use crate::words::{self, Names};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub cause: Cause,
    /// The end of the output that shows it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    #[error("{0}")]
    Paused(Pause),
    /// In the words of a worker, of git or of an agent.
    #[error("{0}")]
    Said(String),

    #[error("{failure}")]
    Red { failure: String },
    #[error("it conflicts with other work in {files}")]
    Conflict { files: Names },
    #[error("it conflicts with other work in {files}, and {failure}")]
    NotRegenerated { files: Names, failure: String },
    #[error(
        "it conflicts with other work in {files}, and its resolution discards the change of {tasks} instead of \
         keeping both"
    )]
    Undoes { files: Names, tasks: Names },
    #[error("it adds one of the user's keys, or a private key, which may never land, to {files}")]
    Leak { files: Names },
    #[error("it changed files outside its `writes`: {files}")]
    OutsideWrites { files: Names },
    #[error("it changed files that it may not: {files} ({why})")]
    Forbidden { files: Names, why: String },
    #[error("it adds or grows files over {mib} MiB (`limits.max_file_mib`): {files}; {GENERATED}")]
    Oversized { mib: u32, files: Names },
    #[error(
        "it adds {count} files, over the limit of {limit} (`limits.max_new_files`), most of them in {}; {GENERATED}",
        if .folder.is_empty() { "the top folder".to_owned() } else { format!("{}/", .folder) }
    )]
    TooManyFiles { count: usize, limit: u32, folder: Names },
    #[error("it changed files in the submodule {folder}, which can't land from here")]
    Submodule { folder: Names },
    #[error("{0}; its ref keeps them as plain files")]
    KeptAsFiles(Box<Cause>),
    #[error("it changed withy's own settings: {files}")]
    ChangesSettings { files: Names },
    #[error("it undoes all of another task's changes, in {files}")]
    UndoesTask { files: Names },
    #[error("the check fails, though only in tests that fail on the base too: {tests}")]
    KnownFailures { tests: Names },
    #[error(
        "it changes what tests check, and a reviewer found that the goal does not call for that: {tests}"
    )]
    TestChangeRefused { tests: Names },
    #[error(
        "it removes or silences tests, or alters the check, which needs a person's approval; affected: {tests}"
    )]
    TestChangeNeedsPerson { tests: Names },
    #[error("{by} did not allow its changes to tests or to the check: {tests}")]
    TestChangeDenied { by: String, tests: Names },
    #[error("the last review found the goal not met: {missing}")]
    Incomplete { missing: String },
    #[error("no new test fails without the change, which `proof = \"require\"` demands")]
    Unproved,
    #[error("its reviewer refused it")]
    Refused,
    #[error("the user sent a message while it was being reviewed")]
    MessageDuringReview,

    #[error("{0}, and its repair removed all of its changes")]
    NothingLeft(Box<Cause>),
    #[error("its agent says that it changed files, but git shows no change")]
    ClaimsChanges,
    #[error("the supervisor retried it, but it changed nothing")]
    RetryChangedNothing,
    #[error("it replaces `{task}`, which did not land, but it changed nothing")]
    ReplacementChangedNothing { task: String },
    #[error("{cause}; {}", way_on(.run, .task))]
    Retriable { cause: Box<Cause>, run: String, task: String },

    #[error("it comes after `{task}`, which did not land")]
    AfterFailure { task: String },
    #[error("it comes after `{task}`, which conflicts with other work")]
    AfterConflict { task: String },
    #[error("it merged in the work of `{task}`, which did not land")]
    LostPart { task: String },
    #[error("it is merging in other tasks' work")]
    Integrating,
    #[error("it waits for an answer")]
    AwaitsAnswer,
    #[error("it waits for its review")]
    AwaitsReview,
    #[error("it waits for its sub-agents")]
    AwaitsSubagents,
    #[error("`{task}` has ended")]
    ParentEnded { task: String },

    #[error("{count} workers were lost; the last one because {last}")]
    WorkersLost { count: u32, last: String },
    #[error("the worker sent the result of another kind of job")]
    WrongResult,
    #[error("the work that it starts from could not be merged: {error}")]
    StartNotMerged { error: String },
    #[error("it could not be merged: {error}")]
    NotMerged { error: String },
    #[error("it could not be checked: {error}")]
    NotChecked { error: String },
    #[error("it could not be reviewed: {error}")]
    NotReviewed { error: String },
    #[error("its plan no longer fits the run: {error}")]
    PlanOutdated { error: String },

    #[error("it was cancelled{}", by_whom(.by))]
    Cancelled { by: String },
    #[error("it was killed{}", by_whom(.by))]
    Killed { by: String },
    #[error("the check can't start on the base, so the run was stopped: {failure}")]
    CheckCannotStart { failure: String },
    #[error("the base could not be checked, so the run was stopped: {error}")]
    BaseNotChecked { error: String },
    #[error(
        "no task changed anything, and the check already fails on the base: {failure}; `withy logs {run}` shows \
         what was done, and `withy run --continue {run} \"WHAT TO FIX\"` continues"
    )]
    BaseRed { failure: String, run: String },
    #[error("the supervisor made no plan: {0}")]
    NoPlan(Box<Cause>),
    #[error("{count} of {} did not land: {tasks}", words::count(*.total, "task"))]
    NotLanded { count: usize, total: usize, tasks: Names },
}

const GENERATED: &str = "generated files should be removed or ignored";

impl Reason {
    /// A failure that is only known as text: a line that says what happened, and under it the output.
    pub fn said(text: &str, cause: impl FnOnce(String) -> Cause) -> Self {
        let (line, output) = text.split_once('\n').unwrap_or((text, ""));
        Self { cause: cause(line.to_owned()), output: output.to_owned() }
    }

    /// Reads what was stored or sent. Format 1 has only the sentence.
    pub fn decode(sentence: &str, facts: &str) -> Self {
        serde_json::from_str(facts).unwrap_or_else(|_| format_1::reason(sentence))
    }

    pub fn facts(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn pause(&self) -> Option<&Pause> {
        if let Cause::Paused(pause) = &self.cause { Some(pause) } else { None }
    }
}

impl From<Cause> for Reason {
    fn from(cause: Cause) -> Self {
        Self { cause, output: String::new() }
    }
}

impl From<Pause> for Reason {
    fn from(pause: Pause) -> Self {
        Cause::Paused(pause).into()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.output.is_empty() { "" } else { "\n" };
        write!(formatter, "{}{gap}{}", self.cause, self.output)
    }
}

/// The commands that a person can run for a task that has not landed.
pub fn way_on(run: &str, task: &str) -> String {
    format!("`withy diff {run} {task}` shows its work, and `withy retry {run} {task}` retries it")
}

fn by_whom(name: &str) -> String {
    if name.is_empty() { String::new() } else { format!(" by {name}") }
}
