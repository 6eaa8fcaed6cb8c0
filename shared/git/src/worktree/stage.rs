//! Brings withy's index up to date with a worktree's files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use memchr::memmem;

use crate::program::{fields, joined, path_of};
use crate::{GitError, Worktree};

/// How deeply repositories may lie inside one another.
const MAX_NESTING: usize = 8;

/// Warnings by which git says that it skipped a file or a folder, though it still succeeds.
const PASSED_OVER: [&str; 3] = ["could not open directory", "cannot lstat", "File name too long"];

impl Worktree {
    /// Updates withy's index, and says whether it now has anything that the last snapshot lacks.
    pub(super) async fn stage(&mut self) -> Result<bool, GitError> {
        self.attach().await?;
        self.omitted = None;
        self.oversized = Vec::new();
        let is_rewritten = self.disowned.forget_rewritten(&self.root);
        let was_stored = std::mem::take(&mut self.is_index_stored) && !is_rewritten;
        let is_followed = self.followed == self.tracking_stamp();
        if !is_followed {
            self.follow_sparse_index().await?;
        }
        let changed = self.add().await?;
        let may_differ = !is_followed || memmem::find(&changed, b".gitignore").is_some();
        let has_followed = may_differ && self.follow_tracking().await?;
        self.is_index_stored = was_stored && changed.is_empty() && !has_followed;
        Ok(!self.is_index_stored)
    }

    /// Adds the files, those of repositories inside this one too, and gives the paths that changed.
    async fn add(&mut self) -> Result<Vec<u8>, GitError> {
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
        let paths: Vec<_> = fields(&changed).map(path_of).collect();
        self.oversized = self.oversized_among(&self.git, &paths).await?;
        let secret = self.secret_in_lfs(&paths).await?;
        if let Some(file) = secret.first() {
            self.omitted = Some(format!(
                "{} has one of the user's keys, or a private key, which may never land",
                file.display()
            ));
        }
        let kept_out = [secret, self.oversized.clone()].concat();
        changed = joined(fields(&changed).filter(|file| !kept_out.contains(&path_of(file))));
        // Adding the paths by name spares git a second walk of the tree.
        let by_name = self
            .git
            .call("update-index --add --remove --replace -z --stdin")
            .input(changed.clone());
        if by_name.run_cleanly().await?.is_some() {
            return Ok(changed);
        }
        // Fall back to adding what git can, so that one refused path does not lose the rest.
        let exclude =
            |file: &PathBuf| OsString::from_iter([":(exclude,literal)".as_ref(), file.as_os_str()]);
        let call = self
            .git
            .call("add --all --sparse --ignore-errors -- .")
            .args(kept_out.iter().map(exclude));
        if let (_, false, cause) = call.run_telling().await? {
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
        // A repository that replaced a tracked file is listed with no trailing slash.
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
