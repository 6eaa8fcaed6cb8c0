//! Brings withy's index up to date with a worktree's files.

use std::collections::BTreeSet;
use std::fs;

use memchr::memmem;

use super::{INDEX, SNAPSHOTS};
use crate::error::AtPath;
use crate::program::{fields, path_of};
use crate::{GitError, Worktree, git_dir};

/// How deeply repositories may lie inside one another.
const MAX_NESTING: usize = 8;

/// How git says that it has passed over a file or a folder, which is no failure to it.
const PASSED_OVER: [&str; 3] = ["could not open directory", "cannot lstat", "File name too long"];

impl Worktree {
    /// Says whether the index now has anything that the last snapshot lacks.
    pub(super) async fn stage(&mut self) -> Result<bool, GitError> {
        self.attach().await?;
        self.omitted = None;
        let is_rewritten = self.disowned.forget_rewritten(&self.root);
        let was_stored = std::mem::take(&mut self.is_index_stored) && !is_rewritten;
        let changed = match self.add_if_plain().await? {
            Some(changed) => changed,
            None => self.add_with_care().await?,
        };
        let may_differ = self.followed != self.tracking_stamp()
            || memmem::find(&changed, b".gitignore").is_some();
        let has_followed = may_differ && self.follow_tracking().await?;
        self.is_index_stored = was_stored && changed.is_empty() && !has_followed;
        Ok(!self.is_index_stored)
    }

    /// Adds the files in one pass, and gives text that names those which changed. If git has anything to say, as of
    /// a repository inside this one, it gives nothing and the index is as it was.
    async fn add_if_plain(&self) -> Result<Option<Vec<u8>>, GitError> {
        let (index, trial) =
            (self.slot.path.join(INDEX), self.slot.path.join(SNAPSHOTS).join("index.trial"));
        git_dir::remove(&trial)?;
        git_dir::remove(&trial.with_added_extension("lock"))?;
        // Git replaces an index and never writes into one, so a link is as good as a copy.
        if fs::hard_link(&index, &trial).is_err() {
            return Ok(None);
        }
        let git = self.git.clone().with("GIT_INDEX_FILE", &trial);
        let changed = git.call("add --all --verbose").run_cleanly().await?;
        if changed.is_some() {
            fs::rename(&trial, &index).at(&index)?;
        }
        Ok(changed)
    }

    /// Adds the files, those of repositories inside this one too, and gives the paths that changed.
    async fn add_with_care(&mut self) -> Result<Vec<u8>, GitError> {
        let mut changed = self.changed_paths().await?;
        if changed.is_empty() {
            return Ok(changed);
        }
        for _ in 0..MAX_NESTING {
            let nested = self.nested_repositories(&changed).await?;
            if nested.is_empty() {
                break;
            }
            self.treat_as_folders(nested).await?;
            changed = self.changed_paths().await?;
        }
        // The index takes what it can, so that one path that git refuses does not cost the rest.
        if let (_, false, cause) = self.git.call("add --all --ignore-errors").run_telling().await? {
            self.omitted = Some(cause);
        }
        Ok(changed)
    }

    /// Git would record a repository inside the worktree as a link to a commit that nobody else has, and its
    /// files would be lost. It treats the folder as any other once the index has an entry in it, so this adds
    /// one, which `git add` takes out again.
    pub(super) async fn treat_as_folders(&self, folders: BTreeSet<&[u8]>) -> Result<(), GitError> {
        let empty = self.git.call("hash-object -w --stdin").id().await?;
        let entries = folders.iter().flat_map(|folder| {
            [format!("100644 {empty}\t").as_bytes(), folder, b"/.withy\0"].concat()
        });
        self.git
            .call("update-index -z --index-info")
            .input(entries.collect::<Vec<_>>())
            .run()
            .await
            .map(drop)
    }

    async fn changed_paths(&mut self) -> Result<Vec<u8>, GitError> {
        let call = self.git.call("ls-files --modified --others --exclude-standard -z");
        let (changed, has_worked, said) = call.run_telling().await?;
        let is_amiss = !has_worked || PASSED_OVER.iter().any(|sign| said.contains(sign));
        self.omitted = is_amiss.then_some(said);
        Ok(changed)
    }

    /// The new repositories among `changed`, but for those that were added as submodules.
    async fn nested_repositories<'a>(
        &self,
        changed: &'a [u8],
    ) -> Result<BTreeSet<&'a [u8]>, GitError> {
        // One that has taken a tracked file's place is listed with no slash.
        let is_repository = |path: &&[u8]| self.root.join(path_of(path)).join(".git").is_dir();
        let folder = |path: &'a [u8]| path.strip_suffix(b"/").or(Some(path).filter(is_repository));
        let mut folders: BTreeSet<_> = fields(changed).filter_map(folder).collect();
        if !folders.is_empty() {
            let call = self
                .git
                .call("config --file .gitmodules -z --get-regexp")
                .arg(r"^submodule\..*\.path$");
            let (_, submodules) = call.ask().await?;
            for entry in fields(&submodules) {
                folders.remove(entry.splitn(2, |byte| *byte == b'\n').last().unwrap_or_default());
            }
        }
        Ok(folders)
    }
}
