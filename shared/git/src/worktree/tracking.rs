//! Syncs which ignored files are tracked between withy's index and the job's, since `git add --all` can't tell.

use std::collections::BTreeSet;
use std::path::Path;

use super::disown::stamp;
use super::sparse::{PATTERNS, SKIPPED, skipped_in};
use crate::program::{fields, joined, path_of};
use crate::{GitError, Worktree, inner_path};

impl Worktree {
    /// Changes whenever the job's index or its ignore list does.
    pub(super) fn tracking_stamp(&self) -> Vec<u8> {
        ["index", "info/exclude"].map(|file| stamp(&self.jobs_git_dir().join(file))).concat()
    }

    /// Adds the ignored files that the job tracks, and drops those that it does not. Says whether there were any.
    pub(super) async fn follow_tracking(&mut self) -> Result<bool, GitError> {
        self.followed = self.tracking_stamp();
        let (own, marked) = tokio::try_join!(self.tracked(), self.tracked_by_job())?;
        let own: BTreeSet<_> = fields(&own).collect();
        let jobs: BTreeSet<_> = fields(&marked).filter_map(|it| it.get(SKIPPED.len()..)).collect();

        if self.jobs_git_dir().join(PATTERNS).exists() {
            let by_withy = self.skipped().await?;
            let skipped = skipped_in(&marked).filter(|it| !by_withy.contains(*it)).map(path_of);
            let absent: Vec<_> = skipped.filter(|file| !self.root.join(file).exists()).collect();
            self.disown_until_written(absent)?;
        }
        let mut added: Vec<_> =
            jobs.difference(&own).copied().filter(|it| self.is_file(it)).collect();
        let names = Vec::from_iter(added.iter().map(|file| path_of(file)));
        for file in self.oversized_among(&self.git, &names).await? {
            if !self.is_known_content(&file).await? {
                added.retain(|name| path_of(name) != file);
                self.oversized.push(file);
            }
        }
        let mut dropped = Vec::new();
        if !own.is_subset(&jobs) {
            let ignored = self.tracked_though_ignored().await?;
            dropped.extend(joined(fields(&ignored).filter(|file| !jobs.contains(file))));
            // On a case-insensitive file system, a file whose name changed only in case is still found by its old name.
            let renamed: BTreeSet<_> = added.iter().map(|file| folded(file)).collect();
            let untracked = own.difference(&jobs).copied();
            dropped.extend(joined(untracked.filter(|file| renamed.contains(&folded(file)))));
        }
        let is_changed = !added.is_empty() || !dropped.is_empty();
        for (words, files) in [
            ("update-index --force-remove -z --stdin", dropped),
            ("update-index --add --replace -z --stdin", joined(added)),
        ] {
            if !files.is_empty() {
                let (_, has_worked, cause) =
                    self.git.call(words).input(files).run_telling().await?;
                self.omitted = self.omitted.take().or((!has_worked).then_some(cause));
            }
        }
        Ok(is_changed)
    }

    /// Makes the job's index track the same ignored files as earlier work did, so that those choices are kept.
    pub(super) async fn share_tracking(&self) -> Result<(), GitError> {
        let (own, marked, ignored) =
            tokio::try_join!(self.tracked(), self.tracked_by_job(), self.tracked_though_ignored())?;
        let own: BTreeSet<_> = fields(&own).collect();
        let jobs: BTreeSet<_> = fields(&marked).filter_map(|it| it.get(SKIPPED.len()..)).collect();
        let added = fields(&ignored).filter(|file| !jobs.contains(file) && self.is_file(file));
        for (words, files) in [
            ("update-index --force-remove -z --stdin", joined(jobs.difference(&own).copied())),
            ("update-index --add --replace -z --stdin", joined(added)),
        ] {
            if !files.is_empty() {
                self.jobs_git().call(words).input(files).run().await?;
            }
        }
        Ok(())
    }

    /// The job's index, as `ls-files -t` lists it. If the job has broken its git directory, the checked-out files instead.
    async fn tracked_by_job(&self) -> Result<Vec<u8>, GitError> {
        if self.jobs_git_dir().join("index").is_file()
            && let (files, true, _) = self.jobs_git().call("ls-files -t -z").run_telling().await?
        {
            return Ok(files);
        }
        let call = self.git.call("ls-tree -r --name-only -z").arg(self.checkout.files.as_str());
        Ok(fields(&call.run().await?).flat_map(|file| [b"H ", file, b"\0"].concat()).collect())
    }

    async fn tracked_though_ignored(&self) -> Result<Vec<u8>, GitError> {
        self.git.call("ls-files --cached --ignored --exclude-standard -z").run().await
    }

    /// Whether the history has a file's content already, as when it was moved.
    async fn is_known_content(&self, file: &Path) -> Result<bool, GitError> {
        let id = self.git.call("hash-object --").arg(file).id().await?;
        Ok(self.git.call("cat-file -e").arg(id.as_str()).ask().await?.0)
    }

    /// Whether a name in the job's index is a file or a symlink in the worktree, with no symlink among its parents.
    fn is_file(&self, name: &[u8]) -> bool {
        let kind =
            |path: &Path| self.root.join(path).symlink_metadata().ok().map(|it| it.file_type());
        inner_path(name).is_ok_and(|file| {
            kind(&file).is_some_and(|it| it.is_file() || it.is_symlink())
                && file.ancestors().skip(1).all(|up| kind(up).is_some_and(|it| it.is_dir()))
        })
    }
}

fn folded(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase()
}
