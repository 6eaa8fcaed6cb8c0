//! Detects a damaged slot, and recovers what it can.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{INDEX, SNAPSHOTS};
use crate::error::AtPath;
use crate::objects::secure;
use crate::pool::{ASIDE, STAMP, TREE};
use crate::program::{fields, path_of};
use crate::{Checkout, GitError, Slot, Worktree, git_dir};

const VOUCHED: &str = "vouched";

/// Identifies a worktree's folder, to detect that it was emptied or replaced.
pub(super) struct Fingerprint {
    /// Held open, so that its inode can't be reused.
    folder: File,
    /// What was at its top, `.git` included.
    entries: Vec<PathBuf>,
}

impl Fingerprint {
    pub(super) fn of(root: &Path) -> io::Result<Self> {
        let entries = fs::read_dir(root)?.flatten().map(|entry| entry.path()).collect();
        Ok(Self { folder: File::open(root)?, entries })
    }

    fn matches(&self, root: &Path) -> bool {
        let inode = |found: io::Result<fs::Metadata>| found.ok().map(|found| found.ino());
        inode(self.folder.metadata()) == inode(fs::metadata(root))
            && self.entries.iter().any(|entry| entry.symlink_metadata().is_ok())
    }
}

impl Worktree {
    /// Syncs the files and marks them good, so the next worker trusts those that no snapshot has. No command may be running.
    pub async fn vouch(&self) -> Result<(), GitError> {
        let mark = self.slot.path.join(SNAPSHOTS).join(VOUCHED);
        withy_system::blocking(move || {
            withy_system::durable::sync_disks();
            // The marker is an empty file, which usually fits even on a full disk.
            File::create(&mark).map(drop).at(&mark)
        })
        .await
    }

    /// Whether it may have files that are newer than `checkout`'s, which its last worker vouched for.
    pub fn is_vouched_for(&self) -> bool {
        self.is_vouched_for
    }

    /// Continues in a slot that `holds_own_work`, if it is sound, and is vouched for or has the files of `checkout`. Otherwise it
    /// checks those out again, since a crash may have truncated any that differs, and also returns where the old files were
    /// moved.
    pub async fn recover(
        slot: Slot,
        checkout: &Checkout,
    ) -> Result<(Self, Option<PathBuf>), GitError> {
        let found = Self::new(slot, checkout);
        let is_vouched_for = fs::remove_file(found.slot.path.join(SNAPSHOTS).join(VOUCHED)).is_ok();
        if !found.is_sound().await? {
            git_dir::remove(&found.slot.path.join(STAMP))?;
            let aside = found.set_aside(&[PathBuf::new()])?;
            return Ok((Self::check_out(found.slot, checkout).await?, aside));
        }
        let mut found = Self::take_over(found.slot, checkout).await?;
        if is_vouched_for {
            return Ok((Self { is_vouched_for, ..found }, None));
        }
        let mut differing = found.differing_files().await?;
        if differing.is_empty() {
            return Ok((found, None));
        }
        differing.retain(|file| found.root.join(file).symlink_metadata().is_ok());
        let aside = found.set_aside(&differing)?;
        Ok((Self::check_out(found.slot, checkout).await?, aside))
    }

    /// The files that differ from the last snapshot, except those that no snapshot would include.
    async fn differing_files(&mut self) -> Result<Vec<PathBuf>, GitError> {
        // An index with no times in it makes git read every file.
        let index = self.slot.path.join(SNAPSHOTS).join("index.stored");
        git_dir::remove(&index.with_added_extension("lock"))?;
        let git = self.git.clone().with("GIT_INDEX_FILE", &index);
        git_dir::remove(&index)?;
        git.call("read-tree").arg(self.stored.as_str()).run().await?;
        let listed = git.call("ls-files --modified --others --exclude-standard -z").run().await?;
        let skipped = self.skipped().await?;
        let mut files: Vec<_> =
            fields(&listed).filter(|file| !skipped.contains(*file)).map(path_of).collect();
        self.disowned.forget_rewritten(&self.root);
        let spared = [self.disowned.paths(), self.oversized_among(&git, &files).await?].concat();
        let spared = HashSet::<_>::from_iter(spared);
        files.retain(|file| !spared.contains(file));
        Ok(files)
    }

    /// Whether something outside the job has removed or garbled what snapshots are made from. It starts no process.
    ///
    /// The job's own git directory is not looked at, since the job may do as it likes with that.
    pub fn is_lost(&self) -> bool {
        let index = self.slot.path.join(INDEX);
        self.fingerprint.as_ref().is_none_or(|fingerprint| !fingerprint.matches(&self.root))
            || !index.exists()
            || is_garbled(&index)
            || !self.slot.path.join(SNAPSHOTS).join("objects").exists()
    }

    /// Whether the slot's git data is intact. It only reads, so that a full disk is not mistaken for damage.
    async fn is_sound(&self) -> Result<bool, GitError> {
        let commands = self.jobs_git_dir();
        let slot = &self.slot.path;
        let head = commands.join("HEAD");
        // A power cut empties the files that were written last, and a checkout writes its stamp last.
        let is_there = |file: &PathBuf| fs::metadata(file).is_ok_and(|it| it.len() > 0);
        let stores = [commands.join("objects"), slot.join(SNAPSHOTS).join("objects")];
        if ![slot.join(INDEX), slot.join(STAMP), head].iter().all(is_there)
            || stores
                .iter()
                .any(|objects| !objects.exists() || secure::empty_in(objects).next().is_some())
            || !has_whole_refs(&commands.join("refs"))
            || is_garbled(&commands.join(INDEX))
        {
            return Ok(false);
        }
        let call = self.git.call("diff-index --cached --name-only");
        match call.arg(self.checkout.start.as_str()).run().await {
            Err(GitError::Failed { .. }) => Ok(false),
            read => read.map(|_| true),
        }
    }

    /// Moves files or folders out of the worktree, and says where to. The empty path is all of it.
    fn set_aside(&self, paths: &[PathBuf]) -> Result<Option<PathBuf>, GitError> {
        let is_there = |path: &&PathBuf| {
            let is_past_link = path.ancestors().skip(1).any(|up| self.root.join(up).is_symlink());
            !is_past_link
                && !fs::read_dir(self.root.join(path)).is_ok_and(|mut files| files.next().is_none())
        };
        let paths: Vec<_> = paths.iter().filter(is_there).filter(|_| self.root.exists()).collect();
        if paths.is_empty() {
            return Ok(None);
        }
        let folder = self.slot.path.with_file_name(ASIDE);
        fs::create_dir_all(&folder).at(&folder)?;
        let aside = tempfile::Builder::new().prefix("files-").tempdir_in(&folder);
        let aside =
            aside.at(&folder)?.keep().join(TREE).join(&self.checkout.repository.folder_name);
        for path in paths {
            let [from, to] =
                [&self.root, &aside].map(|top| PathBuf::from_iter(top.iter().chain(path)));
            fs::create_dir_all(to.with_file_name(""))
                .and_then(|()| fs::rename(&from, &to))
                .at(&from)?;
        }
        Ok(Some(aside))
    }
}

fn has_whole_refs(folder: &Path) -> bool {
    let is_whole = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => has_whole_refs(&entry.path()),
        found => found.is_ok_and(|it| it.len() > 0),
    };
    fs::read_dir(folder).is_ok_and(|entries| entries.flatten().all(is_whole))
}

/// Checks only the signature: the job could have written this index, so withy's git must not read it. A missing one is fine.
fn is_garbled(index: &Path) -> bool {
    let mut signature = [0; 4];
    fs::symlink_metadata(index).is_ok_and(|found| {
        !found.is_file()
            || File::open(index).and_then(|mut file| file.read_exact(&mut signature)).is_err()
            || signature != *b"DIRC"
    })
}
