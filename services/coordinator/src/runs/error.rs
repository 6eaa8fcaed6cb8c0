//! Why a run can't be found, started or changed.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use withy_git::GitError;
use withy_run::{RunId, Spec, words};

use crate::journal::JournalError;
use crate::owner::ModelError;
use crate::wire::Invalid;

#[derive(Debug, thiserror::Error)]
pub enum RunsError {
    #[error("there is no run yet")]
    NoRuns,
    #[error("there is no run `{}`", words::one_line(.0, 64))]
    Unknown(String),
    #[error("`{prefix}` is the start of several runs: {}", words::list(runs.iter().map(RunId::as_str)))]
    Ambiguous { prefix: String, runs: Vec<RunId> },
    #[error("there is already a run {0}")]
    Exists(RunId),
    #[error("run {0} is still running; `withy attach {0}` watches it")]
    Running(RunId),
    #[error(
        "the base of run {}, {}, is gone from {}: the repository was moved, re-cloned or garbage-collected",
        .0.id, .0.base, .0.repository.root.display()
    )]
    BaseGone(Arc<Spec>),
    #[error("loop {0} is still running; `withy attach` watches it")]
    SeriesRunning(String),
    #[error("there is no loop {} that this withy can read", words::one_line(.0, 64))]
    UnknownSeries(String),
    #[error(
        "--until could not be run: {0}\ncheck its spelling, and that `setup` installs what it needs"
    )]
    UntilNeverBegan(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("run {0} has no check")]
    NoCheck(RunId),
    #[error("the check could not be run: {0}")]
    NoVerdict(String),
    #[error(transparent)]
    Refused(#[from] crate::machine::Refusal),
    #[error(transparent)]
    Team(#[from] crate::team::TeamError),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(
        "commits of run {run} are missing from its store, {}: put the store back, or start a new run; \
         its worktrees in {} may still have the files",
        store.display(),
        worktrees.display()
    )]
    StoreDamaged { run: RunId, store: PathBuf, worktrees: PathBuf },
    #[error("{}: {cause}", path.display())]
    NewerTranscript { path: PathBuf, cause: String },
    #[error("the coordinator is stopping")]
    Stopping,
    #[error("could not make the run's folder: {0}")]
    Folder(io::Error),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Journal(#[from] JournalError),
}
