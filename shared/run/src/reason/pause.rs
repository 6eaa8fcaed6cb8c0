//! Why a run or a task has stopped for now.

use serde::{Deserialize, Serialize};

use crate::words::{self, Names};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    /// `is_own` says whether the budget is a task's, and not the run's.
    #[error(
        "{} budget of {limit} has no room for the next call ({spent} spent, and it may take {next}); raise it with \
         `withy resume --max-{}`",
        if *.is_own { "its own" } else { "the run's" },
        if .limit.is_usd() { "usd" } else { "tokens" }
    )]
    OverBudget { is_own: bool, limit: Amount, spent: Amount, next: Amount },
    #[error("{error}")]
    NoModel { error: String },
    /// A task is paused, and nothing else in the run can proceed.
    #[error("`{task}` is paused: {pause}")]
    Task { task: String, pause: Box<Pause> },

    #[error("it was asked to")]
    Asked,
    #[error("its client went away")]
    ClientGone,
    #[error("its token was revoked")]
    Revoked,
    #[error("its coordinator was stopped")]
    CoordinatorStopped,
    #[error("its coordinator stopped")]
    CoordinatorDied,
    #[error("its plan waits to be accepted")]
    AwaitsApproval,
    #[error("its plan was accepted, but has not started yet")]
    Accepted,
    #[error(
        "the work adds no failure, but these tests fail on the base too: {tests}; `withy resume \
         --accept-known-failures` lets it land"
    )]
    KnownFailures { tests: Names },
    #[error(
        "`{task}` removes or silences tests, or alters the check: {tests}; `withy approve {request}` lets it land, \
         and `withy deny {request}` refuses it"
    )]
    TestChange { task: String, tests: Names, request: String },
    #[error("its request was answered, but it has not been resumed yet")]
    Answered,
    #[error("its plan got feedback, and has not been revised yet")]
    PlanAnswered,
    #[error("`{task}` is to be tried again")]
    Retried { task: String },

    #[error("the disk is full ({0}): free some space (`withy gc` may help), {RESUME}")]
    DiskFull(String),
    #[error("git was killed ({0}): check that the machine has enough free memory, {RESUME}")]
    GitKilled(String),
    #[error(
        "its base can't be read, perhaps because the repository was moved ({0}): go to where the repository is now, \
         {RESUME}"
    )]
    BaseGone(String),
    #[error("no worker can be started ({0}): check that withy is still installed, {RESUME}")]
    NoWorker(String),
    #[error(
        "no worker took its job ({0}): ask the server's operator to start a suitable worker, {RESUME}"
    )]
    Unplaced(String),
}

const RESUME: &str = "then `withy resume`";

/// An amount of tokens or dollars, as a budget counts them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Amount {
    #[error("{0} tokens")]
    Tokens(u64),
    #[error("{}", words::dollars(*.0))]
    Usd(f64),
    #[error("{0} tokens for models with no price")]
    UnpricedTokens(u64),
}

impl Pause {
    /// The ending of the error for a call that a provider stopped because of what the agent did.
    pub const SAFETY_STOP: &str = "The provider's safety system stopped it. Read what the agent did, with `withy logs`, \
        before you resume.";

    pub fn is_safety_stop(&self) -> bool {
        match self {
            Self::NoModel { error } => error.ends_with(Self::SAFETY_STOP),
            Self::Task { pause, .. } => pause.is_safety_stop(),
            _ => false,
        }
    }

    /// The limit that must be raised for the run to go on, if that is why it paused.
    pub fn limit(&self) -> Option<Amount> {
        match self {
            Self::OverBudget { limit, .. } => Some(*limit),
            Self::Task { pause, .. } => pause.limit(),
            _ => None,
        }
    }
}

impl Amount {
    pub fn is_usd(self) -> bool {
        matches!(self, Self::Usd(_))
    }
}
