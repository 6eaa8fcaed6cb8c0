//! What a person should know about a run or a task. No decision depends on it.

use serde::{Deserialize, Serialize};

use super::{Amount, Reason};
use crate::words::{self, Names};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    /// In the words of a client, a worker or a collector.
    #[error("{0}")]
    Said(String),

    #[error("the result is unchecked: set `check` to a command that must pass, such as your tests")]
    Unchecked,
    #[error("the base is red before any task: {0}")]
    BaseRed(Reason),
    /// With no tasks, the tree is the base.
    #[error(
        "the check is flaky: it failed {} and then passed on the same tree, {}",
        words::count(*.failures, "time"),
        if .tasks.is_empty() { "the base".to_owned() } else { format!("with the work of {}", .tasks) }
    )]
    Flaky { failures: usize, tasks: Names },
    #[error("these tests are flaky, as they both failed and passed on the same tree: {0}")]
    FlakyTests(Names),
    #[error("its agent blames another task for the failed check, and says: {0}")]
    HandedOn(String),
    #[error(
        "its agent blamed another task, so the edits that it made during that repair were left out"
    )]
    EditsDropped,
    #[error("its first repair failed, so {model} took over")]
    Escalated { model: String },
    #[error("a repair failed before it changed anything: {0}")]
    RepairFailed(String),
    #[error("{by} let it change files outside its `writes`: {files}")]
    Widened { by: String, files: Names },
    #[error("it asked to change {files}, outside its `writes`, which only a person could allow, and {}; widen its `writes`, or set `permissions.wait`", .silence.cause(false))]
    NotWidened { files: Names, silence: NoAnswer },
    #[error("`{first}` and `{second}` have made changes that conflict, in {files}")]
    Clash { first: String, second: String, files: Names },
    #[error("its conflicts could not be resolved without an agent: {error}")]
    NotResolved { error: String },
    #[error("another task had already made the same changes")]
    AlreadyMade,

    #[error("the agent finished without changing any file")]
    NothingChanged,
    #[error("the agent says that it changed these, but git shows no change: {0}")]
    ClaimedOnly(Names),
    #[error("the agent also changed files that it did not name: {0}")]
    Unclaimed(Names),
    /// No longer raised. This and the next variant are kept so that stored runs can be read.
    #[error("tests were deleted from: {0}")]
    TestsDeleted(Names),
    #[error("it changed files that the check uses: {0}")]
    CheckChanged(Names),

    #[error("{percent}% of {} budget of {limit} is spent", if *.is_own { "its own" } else { "the run's" })]
    NearLimit { is_own: bool, percent: u8, limit: Amount },
    #[error("{model} was unreachable or refused the key, so it continued with {fallback}")]
    Fallback { model: String, fallback: String },
    #[error("a connection to {target} was refused: {why}")]
    ConnectionRefused { target: String, why: String },
    #[error("{call} was denied, as {} ({why}); {}", .silence.cause(false), .silence.remedy(false))]
    Unapproved { call: String, why: String, silence: NoAnswer },
    #[error("{call} went unanswered, as {}; {}", .silence.cause(true), .silence.remedy(true))]
    Unanswered { call: String, silence: NoAnswer },
    #[error("your message came during its last review, and its agent never got it")]
    MessageUnheard,

    #[error(
        "`must_pass` names tests that the base does not have: {0}; use the names that `withy report` shows"
    )]
    UnknownTests(Names),
    #[error("the new tests could not be tried on the base's code: {error}")]
    NotProved { error: String },
    #[error(
        "the last review gave no verdict, so the result was not compared with the goal: {error}"
    )]
    NoLastReview { error: String },
    #[error("the supervisor failed: {0}")]
    SupervisorFailed(String),
    #[error("the supervisor gave up: {0}")]
    SupervisorGaveUp(String),
    #[error("`{task}` of your plan did not land, and the supervisor replaced it with {by}")]
    Replaced { task: String, by: Names },

    #[error("the transcript of `{task}` was damaged or lost, so it continued from the part that is left{}",
        .kept.as_ref().map(|kept| format!("; the original is kept as {kept}")).unwrap_or_default())]
    TranscriptDamaged { task: String, kept: Option<String> },
    #[error("agents run without the repository's memory: {error}")]
    NoMemory { error: String },
    #[error("this run's notes were not saved to memory: {error}")]
    NotRemembered { error: String },
}

/// Why a request got no answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoAnswer {
    NobodyThere,
    Expired,
}

impl NoAnswer {
    pub fn cause(self, is_question: bool) -> &'static str {
        match self {
            Self::NobodyThere if is_question => "nobody is there to answer it",
            Self::NobodyThere => "nobody is there to approve it",
            Self::Expired => "its request expired with no answer",
        }
    }

    fn remedy(self, is_question: bool) -> &'static str {
        match self {
            Self::NobodyThere if is_question => "set `permissions.wait` to have questions wait",
            Self::NobodyThere => "allow it with a rule, or set `permissions.wait`",
            Self::Expired => "`permissions.expiry` sets how long a request waits",
        }
    }
}
