use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Messages by which the system and git report a full disk. For a worktree's file or an index, git gives no cause.
const NO_ROOM: [&str; 7] = [
    "no space left on device",
    "disk quota exceeded",
    "disc quota exceeded",
    "out of diskspace",
    "unable to write file",
    "unable to write new index file",
    "unable to write new_index file",
];

/// Why something could not be done in a repository.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("git is not on PATH")]
    NotInstalled,
    #[error("{found} is too old: withy needs git {}.{} or later", needed.0, needed.1)]
    TooOld { found: String, needed: (u32, u32) },
    #[error("{} is not in a git repository", folder.display())]
    NoRepository { folder: PathBuf },
    #[error("the path of the repository at {} has a line break in it", folder.display())]
    LineBreakInPath { folder: PathBuf },
    #[error("`git {command}` failed: {stderr}")]
    Failed { command: String, stderr: String },
    #[error("`git {command}` was ended by SIGKILL")]
    Killed { command: String },
    #[error("`git {command}` did not end within {} s", limit.as_secs())]
    TimedOut { command: String, limit: Duration },
    #[error("`{text}` is not the id of a git object")]
    BadId { text: String },
    #[error("the description of a repository is not valid: {0}")]
    BadProfile(&'static str),
    #[error(
        "a repository's name must be up to 200 letters, digits and `-_.~`, with `/` between its parts"
    )]
    BadName,
    #[error("a git pack is larger than {} MiB", limit >> 20)]
    PackTooLarge { limit: u64 },
    #[error("your git filter `{name}` can't run in a worktree: {cause}")]
    Filter { name: String, cause: String },
    #[error(
        "this repository uses Git LFS, and git-lfs is not on the PATH of the server's services: add it to their image"
    )]
    NoLfs,
    #[error("a git pack is truncated or damaged")]
    BadPack,
    #[error("could not use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("could not use the objects in {}: {message}", path.display())]
    Objects { path: PathBuf, message: String },
}

/// Whether an error's text blames a full disk. Git says so in no other way.
pub fn says_disk_is_full(text: &str) -> bool {
    let text = text.to_lowercase();
    NO_ROOM.iter().any(|words| text.contains(words))
}

impl GitError {
    /// Whether the failure is transient (git was killed, or the disk is full), so that the same call may work later.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Killed { .. }) || says_disk_is_full(&self.to_string())
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, GitError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, GitError> {
        self.map_err(|cause| GitError::Io { path: path.to_owned(), cause })
    }
}
