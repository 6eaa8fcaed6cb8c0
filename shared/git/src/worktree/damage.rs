//! A slot that can't be worked in as it is.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{INDEX, SNAPSHOTS, STAMP, TREE};
use crate::error::AtPath;
use crate::{Checkout, GitError, Slot, Worktree, git_dir};

/// The folder, beside the slots, that keeps the files of damaged ones.
pub(crate) const ASIDE: &str = "damaged";

/// What tells a worktree's folder from one that was emptied, or made anew in its place.
pub(super) struct Landmarks {
    /// Open, so that no other folder gets its inode.
    folder: File,
    /// What was at its top, `.git` included.
    entries: Vec<PathBuf>,
}

impl Landmarks {
    pub(super) fn of(root: &Path) -> io::Result<Self> {
        let entries = fs::read_dir(root)?.flatten().map(|entry| entry.path()).collect();
        Ok(Self { folder: File::open(root)?, entries })
    }

    fn stand_in(&self, root: &Path) -> bool {
        let inode = |found: io::Result<fs::Metadata>| found.ok().map(|found| found.ino());
        inode(self.folder.metadata()) == inode(fs::metadata(root))
            && self.entries.iter().any(|entry| entry.symlink_metadata().is_ok())
    }
}

impl Worktree {
    /// Goes on in a slot that `holds_own_work`. A damaged one gets the files of `checkout` instead, and this
    /// also gives where its own were put, if it had any.
    pub async fn recover(
        slot: Slot,
        checkout: &Checkout,
    ) -> Result<(Self, Option<PathBuf>), GitError> {
        let found = Self::new(slot, checkout);
        if found.is_sound().await? {
            return Ok((Self::take_over(found.slot, checkout).await?, None));
        }
        let aside = found.set_aside()?;
        Ok((Self::check_out(found.slot, checkout).await?, aside))
    }

    /// Whether the files are as an earlier lease left them, and not those of a stored commit.
    pub fn is_taken_over(&self) -> bool {
        self.is_taken_over
    }

    /// Whether something outside the job has removed or garbled what snapshots are made from. It starts no process.
    ///
    /// The job's own git directory is not looked at, since the job may do as it likes with that.
    pub fn is_lost(&self) -> bool {
        let index = self.slot.path.join(INDEX);
        self.landmarks.as_ref().is_none_or(|landmarks| !landmarks.stand_in(&self.root))
            || !index.exists()
            || is_garbled(&index)
            || !self.slot.path.join(SNAPSHOTS).join("objects").exists()
    }

    /// It only reads, so that a full disk does not pass for damage.
    async fn is_sound(&self) -> Result<bool, GitError> {
        let commands = self.jobs_git_dir();
        let parts = [
            self.slot.path.join(INDEX),
            commands.join("HEAD"),
            commands.join("objects"),
            commands.join("refs"),
        ];
        if !parts.iter().all(|part| part.exists()) || is_garbled(&commands.join(INDEX)) {
            return Ok(false);
        }
        let call = self.git.call("diff-index --cached --name-only");
        match call.arg(self.checkout.start.as_str()).run().await {
            Err(GitError::Failed { .. }) => Ok(false),
            read => read.map(|_| true),
        }
    }

    fn set_aside(&self) -> Result<Option<PathBuf>, GitError> {
        git_dir::remove(&self.slot.path.join(STAMP))?;
        let tree = self.slot.path.join(TREE);
        if !fs::read_dir(&tree).is_ok_and(|mut files| files.next().is_some()) {
            return Ok(None);
        }
        let folder = self.slot.path.with_file_name(ASIDE);
        fs::create_dir_all(&folder).at(&folder)?;
        let aside = tempfile::Builder::new().prefix("files-").tempdir_in(&folder);
        let aside = aside.at(&folder)?.keep();
        let files = aside.join(TREE);
        fs::rename(&tree, &files).at(&tree)?;
        Ok(Some(files))
    }
}

/// The job could have written this index, so no git of withy's reads it. A missing one is only empty.
fn is_garbled(index: &Path) -> bool {
    let mut signature = [0; 4];
    fs::symlink_metadata(index).is_ok_and(|found| {
        !found.is_file()
            || File::open(index).and_then(|mut file| file.read_exact(&mut signature)).is_err()
            || signature != *b"DIRC"
    })
}
