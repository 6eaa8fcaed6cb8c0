//! Brings a line of commits into the user's checkout. Nothing else in withy touches their files.
//!
//! [`Applier::propose`] works out the result as objects alone, so that it can be checked first. [`Proposal::land`]
//! then changes the checkout, and puts it back if the user's git does not go through with it.

mod backup;
pub(crate) mod history;
mod hooks;
mod interactive;
mod land;
pub(crate) mod obstacles;
mod process_tree;
mod propose;
mod scripts;
mod trees;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

pub use self::interactive::{CommandError, Ending, HookWait};
pub use self::land::Landed;
pub use self::propose::{Method, Offer, Proposal};
use super::UserRepository;
use crate::error::AtPath;
use crate::program::{Git, path_of};
use crate::{GitError, ObjectId};

/// What git keeps in a worktree's git directory while an operation waits for the user.
const OPERATIONS: [(&str, &str); 6] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase or `git am`"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or a revert"),
];

/// Why nothing was applied. With every variant but `NotRestored`, the checkout is as it was.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("the repository is bare, so it has no files to change")]
    Bare,
    #[error("the current branch has no commit yet")]
    Unborn,
    #[error("another `withy apply` is running")]
    Busy,
    #[error("{0} is unfinished")]
    Unfinished(&'static str),
    #[error("these files conflict")]
    Conflict(Vec<PathBuf>),
    #[error("these files have uncommitted edits that would be overwritten")]
    InTheWay(Vec<PathBuf>),
    #[error("these files have staged changes that would be swept into the commit")]
    Staged(Vec<PathBuf>),
    #[error("HEAD moved in the meantime")]
    Moved,
    #[error(transparent)]
    Stopped(#[from] CommandError),
    #[error("your hook refused the message `{subject}`: {failure}")]
    Message { subject: String, failure: CommandError },
    #[error("{failure}\nThe checkout could not be put back: {cause}\nIts old files are in {}", copies.display())]
    NotRestored { failure: Box<ApplyError>, cause: GitError, copies: PathBuf },
    #[error(transparent)]
    Git(#[from] GitError),
}

/// Applies work to one of the user's worktrees, which it locks against any other `Applier`.
pub struct Applier<'a> {
    repository: &'a UserRepository,
    git: &'a Git,
    root: &'a Path,
    /// The worktree's own git directory, which has its HEAD and its index.
    git_dir: PathBuf,
    _lock: File,
}

/// Where HEAD is.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    /// The branch's short name, unless HEAD is detached.
    pub branch: Option<String>,
    pub commit: ObjectId,
}

impl UserRepository {
    pub async fn applier(&self) -> Result<Applier<'_>, ApplyError> {
        let root = self.root().ok_or(ApplyError::Bare)?;
        let output = self.git.call("rev-parse --absolute-git-dir").run().await?;
        let git_dir = path_of(output.strip_suffix(b"\n").unwrap_or(&output));
        let lock = File::open(&git_dir).at(&git_dir)?;
        // Other errors are ignored: a network file system may be unable to lock a folder, and git's own locks still apply.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(ApplyError::Busy);
        }
        Ok(Applier { repository: self, git: &self.git, root, git_dir, _lock: lock })
    }
}

impl Applier<'_> {
    pub async fn position(&self) -> Result<Position, ApplyError> {
        let commit = self.repository.resolve("HEAD").await?.ok_or(ApplyError::Unborn)?;
        let (is_on_branch, name) = self.git.call("symbolic-ref --quiet HEAD").ask().await?;
        let name = String::from_utf8_lossy(&name);
        let name = name.trim_end();
        let branch = name.strip_prefix("refs/heads/").unwrap_or(name).to_owned();
        Ok(Position { branch: is_on_branch.then_some(branch), commit })
    }

    async fn ensure_at_rest(&self) -> Result<(), ApplyError> {
        for (marker, operation) in OPERATIONS {
            // With reftable, some markers are refs and not files.
            let is_ref = marker.ends_with("_HEAD") && self.git_dir.join("reftable").is_dir();
            if self.git_dir.join(marker).exists()
                || is_ref && self.repository.resolve(marker).await?.is_some()
            {
                return Err(ApplyError::Unfinished(operation));
            }
        }
        if self.git.call("ls-files --unmerged").run().await?.is_empty() {
            Ok(())
        } else {
            Err(ApplyError::Unfinished("the resolution of a conflict"))
        }
    }
}
