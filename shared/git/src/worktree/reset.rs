//! Gives a slot the files of a commit, whatever it held before.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::PathBuf;
use std::{fs, thread};

use memchr::memmem;
use withy_system::blocking;

use super::{INDEX, SNAPSHOTS, dirs, own_git};
use crate::error::AtPath;
use crate::pool::TREE;
use crate::program::{fields, path_of};
use crate::{GitError, Worktree, git_dir};

/// The most paths to pass to git by name. It matches each against every file, so beyond this a full pass is quicker.
pub(super) const MAX_NAMED: usize = 64;

/// The index as it was before the slot's last job.
pub(super) const INDEX_AT_START: &str = "index.start";

const DIFF: &str = "diff-index --name-only --no-renames --ignore-submodules=dirty -z";

const ATTRIBUTES: &str = ".gitattributes";

/// Other jobs need the cores and the disk too.
const MAX_THREADS: usize = 8;

pub(super) struct Restored {
    /// All the files that differed.
    pub paths: BTreeSet<PathBuf>,
    pub tracked: Vec<u8>,
}

impl Worktree {
    pub(super) async fn empty(&self) -> Result<(), GitError> {
        let index = self.slot.path.join(INDEX);
        let paths = [self.slot.path.join(TREE), index.with_extension("lock"), index];
        blocking(move || paths.iter().try_for_each(|path| git_dir::remove(path))).await
    }

    pub(super) async fn reset(&mut self, is_used: bool) -> Result<(), GitError> {
        let checkout = &self.checkout.clone();
        let slot = self.slot.path.clone();
        let root = self.root.clone();
        let owned = checkout.clone();
        blocking(move || dirs::write_all(&slot, &root, &owned)).await?;
        self.disowned.save(&self.slot.path)?;

        self.receive_own_objects(&own_git(&self.slot, checkout, |launchers| &launchers.own))
            .await?;
        let index = self.slot.path.join(INDEX);
        let at_start = self.slot.path.join(INDEX_AT_START);
        // Go back to the index from before the last job: one that snapshots refreshed would miss a new mode or new line endings.
        let is_rewound = is_used && fs::rename(&at_start, &index).is_ok();
        let is_plain = checkout.repository.submodules.is_empty() && !self.is_sparse();
        let may_name = is_rewound && self.is_large() && is_plain;
        let restored = if may_name { self.restore_few().await? } else { None };
        let mut is_restored = restored.is_some();
        if !is_restored {
            self.restore_all().await?;
        }
        let untracked = if is_used { self.sweep(restored).await? } else { Vec::new() };
        // The last job left a `.gitattributes` that affected the files just written, so write them again.
        if untracked.iter().any(|path| path.ends_with(ATTRIBUTES)) {
            git_dir::remove(&index)?;
            self.restore_all().await?;
            is_restored = false;
        }
        self.fill_submodules().await?;
        if !is_restored {
            self.keep_untouched_files_as_committed().await?;
        }
        // A hard link is safe, as git replaces an index and never edits one. If it fails, the next job goes over the whole tree.
        git_dir::remove(&at_start)?;
        let _ = fs::hard_link(&index, &at_start);

        let jobs_index = self.jobs_git_dir().join("index");
        let on_jobs_index = self.git.clone().with("GIT_INDEX_FILE", &jobs_index);
        let head = if self.closes_history().await? {
            self.give_own_history().await?
        } else {
            checkout.start.clone()
        };
        if checkout.files == head {
            tokio::fs::copy(&index, &jobs_index).await.at(&jobs_index)?;
        } else {
            on_jobs_index.call("read-tree").arg(head.as_str()).run().await?;
            if self.is_sparse() {
                on_jobs_index.call("sparse-checkout reapply").run().await?;
            }
        }
        self.shield_smudged_files(&on_jobs_index).await
    }

    async fn restore_all(&self) -> Result<(), GitError> {
        let workers = threads().to_string();
        let git = self.git.clone().with_config([("checkout.workers", workers.as_str())]);
        git.call("read-tree --reset -u").arg(self.checkout.files.as_str()).run().await.map(drop)
    }

    /// Restores only the files that differ, if they are few. `None` if a full restore is still needed.
    async fn restore_few(&self) -> Result<Option<Restored>, GitError> {
        let git = self.git.clone().with("GIT_LITERAL_PATHSPECS", "1");
        let files = [self.checkout.files.as_str(), "--"];
        // Only the `--cached` diff lists a file that the last job deleted, and that the commit lacks too.
        let (on_disk, in_index) = tokio::try_join!(
            git.call(DIFF).args(files).run(),
            git.call(DIFF).arg("--cached").args(files).run()
        )?;
        let paths: BTreeSet<_> = fields(&on_disk).chain(fields(&in_index)).map(path_of).collect();
        // If `.gitattributes` differs, `restore` would write the other files using the old attributes.
        if paths.len() > MAX_NAMED || paths.iter().any(|path| path.ends_with(ATTRIBUTES)) {
            return Ok(None);
        }
        let restore = git.call("restore --staged --worktree --source").args(files).args(&paths);
        if !paths.is_empty() && restore.run_cleanly().await?.is_none() {
            return Ok(None);
        }
        let still_differ = async {
            let diff = git.call(DIFF).args(files).args(&paths);
            Ok(!paths.is_empty() && !diff.run().await?.is_empty())
        };
        let (still_differ, tracked) = tokio::try_join!(still_differ, self.tracked())?;
        Ok((!still_differ).then_some(Restored { paths, tracked }))
    }

    /// The files of the index, as `ls-files -z` lists them.
    pub(super) async fn tracked(&self) -> Result<Vec<u8>, GitError> {
        self.git.call("ls-files -z").run().await
    }

    /// A file that was committed before its `text` attribute or its filter was set looks edited as soon as it is checked
    /// out. That must not get into the snapshots of jobs that never touched it.
    async fn keep_untouched_files_as_committed(&mut self) -> Result<(), GitError> {
        if !self.has_attributes().await? {
            return Ok(());
        }
        let edited = self.git.call("ls-files --modified -z").run().await?;
        let attributes = self.slot.path.join(SNAPSHOTS).join("info/attributes");
        git_dir::append_patterns(&attributes, fields(&edited), " -text")?;
        self.disown_until_written(fields(&edited).map(path_of))
    }

    async fn has_attributes(&self) -> Result<bool, GitError> {
        let settings = &self.checkout.repository.checkout;
        let index = self.slot.path.join(INDEX);
        let lists = [&settings.global_attributes, &settings.local_attributes];
        // The index holds every path in plain text, so a byte search is enough.
        let paths = tokio::fs::read(&index).await.at(&index)?;
        Ok(lists.iter().any(|list| !list.is_empty())
            || memmem::find(&paths, ATTRIBUTES.as_bytes()).is_some())
    }
}

/// How many threads or processes one job takes to go over a tree.
pub(super) fn threads() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS)
}
