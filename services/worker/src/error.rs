//! The errors that end a job before it has a result.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use withy_git::GitError;
use withy_run::job::{JobResult, Question};
use withy_sandbox::SandboxError;

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("could not get a job from the coordinator: {0}")]
    NoJob(String),
    #[error("the coordinator ended the job's stream")]
    StreamEnded,
    #[error("the coordinator was silent for {0:?}")]
    Unwatched(Duration),
    #[error("the job can't be read: {0}")]
    BadJob(String),
    #[error("its run was killed")]
    Killed,
    #[error("the job was told to stop")]
    Cancelled,
    #[error("{0}")]
    Halted(String),
    #[error("its agent waits for sub-agents")]
    Waiting { turn: u64, questions: Vec<Question> },
    #[error("{0}")]
    NoRoom(String),
    #[error("its worktree was removed or damaged")]
    WorktreeLost,
    #[error("git failed in its worktree: {0}")]
    Worktree(#[from] GitError),
    #[error("{0}")]
    Services(String),
    #[error("its files could not be stored, and are still in {}: {cause}", worktree.display())]
    Snapshot { worktree: PathBuf, cause: GitError },
    #[error(transparent)]
    Command(#[from] SandboxError),
    #[error("could not set up the worker's process: {0}")]
    Process(#[from] io::Error),
}

impl From<WorkerError> for JobResult {
    fn from(error: WorkerError) -> Self {
        match error {
            WorkerError::Cancelled => Self::Stopped,
            WorkerError::Halted(cause) => Self::Halted(cause),
            WorkerError::Waiting { turn, questions } => Self::Waiting { turn, questions },
            WorkerError::WorktreeLost => Self::WorktreeLost,
            WorkerError::Worktree(GitError::Killed { .. })
            | WorkerError::Snapshot { cause: GitError::Killed { .. }, .. } => {
                Self::GitKilled(error.to_string())
            }
            WorkerError::Command(
                SandboxError::KeeperGone
                | SandboxError::KeeperSilent
                | SandboxError::KeeperStart { .. }
                | SandboxError::Confine(_),
            ) => Self::KeeperLost(error.to_string()),
            _ => Self::Broken(error.to_string()),
        }
    }
}
