//! Commits a worktree's files as its job's own `git add --all` would, whatever branch that is on.

use std::path::PathBuf;

use super::{INDEX, SNAPSHOTS};
use crate::objects::small;
use crate::program::{fields, path_of};
use crate::{CommitFiles, GitError, ObjectId, Spool, Worktree, pack};

impl Worktree {
    /// Commits every file that git would add or the job tracks, and packs what is new. Gives nothing if the files are
    /// those of the last snapshot that was stored.
    pub async fn snapshot(&mut self) -> Result<Option<(ObjectId, Spool)>, GitError> {
        if !self.stage().await? {
            return Ok(None);
        }
        let folder = self.slot.path.join(SNAPSHOTS);
        if let Some((commit, pack)) = self.small_snapshot().await {
            return Ok(Some((commit, Spool::holding(&folder, pack))));
        }
        let tree = self.without_disowned(self.git.call("write-tree").id().await?).await?;
        let call =
            self.git.call("commit-tree -m Snapshot -p").args([self.stored.as_str(), tree.as_str()]);
        let commit = call.id().await?;
        let pack = pack::make(
            &self.git,
            &folder,
            std::slice::from_ref(&commit),
            std::slice::from_ref(&self.stored),
        );
        Ok(Some((commit.clone(), pack.await?)))
    }

    /// The files of the last snapshot.
    pub async fn stored_files(&self) -> Result<Vec<PathBuf>, GitError> {
        let files =
            self.git.call("ls-tree -r --name-only -z").arg(self.stored.as_str()).run().await?;
        Ok(fields(&files).map(path_of).collect())
    }

    /// The files of the job's start, whatever has become of them since.
    pub fn start_files(&self) -> Result<CommitFiles, GitError> {
        let objects =
            if self.is_attached { &self.objects } else { &self.checkout.mirror.source.objects };
        CommitFiles::open(objects, &self.checkout.start)
    }

    /// The files in which the last snapshot differs from the job's start.
    pub async fn changed_files(&self) -> Result<Vec<PathBuf>, GitError> {
        self.changed_since(self.checkout.start.as_str()).await
    }

    /// The files in which the last snapshot differs from a commit.
    pub async fn changed_since(&self, commit: &str) -> Result<Vec<PathBuf>, GitError> {
        let call = self.git.call("diff-tree -r -z --name-only --no-renames");
        Ok(fields(&call.args([commit, self.stored.as_str()]).run().await?).map(path_of).collect())
    }

    /// Makes the next snapshot read the job's index anew, and take in the work in submodules.
    pub async fn prepare_last_snapshot(&mut self) -> Result<(), GitError> {
        self.attach().await?;
        self.followed.clear();
        self.keep_work_in_submodules().await
    }

    /// The last snapshot's files as one commit on the job's start, and a pack of all that is new in it.
    pub async fn commit(&self, message: &str) -> Result<(ObjectId, Spool), GitError> {
        let start = &self.checkout.start;
        let tree = format!("{}^{{tree}}", self.stored);
        let call = self.git.call("commit-tree -p").args([start.as_str(), &tree]);
        let commit = call.input(message).id().await?;
        let wants = [commit.clone()];
        let folder = self.slot.path.join(SNAPSHOTS);
        let pack = pack::make(
            &self.git,
            &folder,
            &wants,
            std::slice::from_ref(&self.checkout.mirror.start),
        );
        Ok((commit, pack.await?))
    }

    /// The tracked files that differ from withy's index.
    pub async fn edited(&self) -> Result<Vec<PathBuf>, GitError> {
        Ok(fields(&self.git.call("ls-files --modified -z").run().await?).map(path_of).collect())
    }

    /// As `edited`, plus the files that were rewritten with the same content.
    pub async fn touched(&self) -> Result<Vec<PathBuf>, GitError> {
        let listed = self.git.call("diff-files --name-only --ignore-submodules -z").run().await?;
        Ok(fields(&listed).map(path_of).collect())
    }

    /// Writes files anew as withy's index has them.
    pub async fn restore(&self, files: &[PathBuf]) -> Result<(), GitError> {
        if !files.is_empty() {
            self.git.call("checkout-index --force --index --").args(files).run().await?;
        }
        Ok(())
    }

    /// What is in the worktree and not in withy's index, ignored or not. A whole folder is one entry.
    pub async fn untracked(&self) -> Result<Vec<PathBuf>, GitError> {
        let listed = self.git.call("ls-files --others --directory -z").run().await?;
        Ok(fields(&listed).map(path_of).collect())
    }

    /// Notes that the latest snapshot has been stored, so that the next one packs only what is newer.
    pub fn mark_stored(&mut self, snapshot: ObjectId) {
        self.stored = snapshot;
        self.is_index_stored = true;
    }

    /// Tries the snapshot in process. On `None` the caller uses git, which reports any error.
    async fn small_snapshot(&self) -> Option<(ObjectId, Vec<u8>)> {
        if self.is_large() {
            return None;
        }
        let index = self.slot.path.join(INDEX);
        let parent = self.stored.clone();
        let disowned = self.disowned.paths();
        self.objects.with(move |it| small::snapshot(it, &index, &parent, &disowned)).await.ok()?
    }
}
