//! Commits a worktree's files, whatever its job did with its own index and branches.

use std::collections::BTreeSet;

use crate::program::fields;
use crate::worktree::{SNAPSHOTS, STAMP};
use crate::{GitError, ObjectId, Spool, Worktree, git_dir, pack};

/// How deeply repositories may lie inside one another.
const MAX_NESTING: usize = 8;

impl Worktree {
    /// Commits every file that git does not ignore, and packs what is new. Gives nothing if the files are
    /// those of the last snapshot that was stored.
    pub async fn snapshot(&mut self) -> Result<Option<(ObjectId, Spool)>, GitError> {
        let mut changed = self.changed_paths().await?;
        if changed.is_empty() && self.is_index_stored {
            return Ok(None);
        }
        self.is_index_stored = false;
        for _ in 0..MAX_NESTING {
            if !self.open_nested_repositories(&changed).await? {
                break;
            }
            changed = self.changed_paths().await?;
        }
        self.git.call("add --all").run().await?;
        let tree = self.git.call("write-tree").id().await?;
        let call =
            self.git.call("commit-tree -m Snapshot -p").args([self.stored.as_str(), tree.as_str()]);
        let commit = call.id().await?;
        let folder = self.slot.path.join(SNAPSHOTS);
        let pack = pack::make(
            &self.git,
            &folder,
            std::slice::from_ref(&commit),
            std::slice::from_ref(&self.stored),
        );
        Ok(Some((commit.clone(), pack.await?)))
    }

    /// Notes that the latest snapshot has been stored, so that the next one packs only what is newer.
    pub fn mark_stored(&mut self, snapshot: ObjectId) {
        self.stored = snapshot;
        self.is_index_stored = true;
    }

    async fn changed_paths(&self) -> Result<Vec<u8>, GitError> {
        self.git.call("ls-files --modified --others --exclude-standard -z").run().await
    }

    /// Git would record a repository inside the worktree as a link to a commit that nobody else has, and its
    /// files would be lost. It treats the folder as any other once the index has an entry in it, so this adds
    /// one, which `git add` takes out again. Says whether there were any.
    async fn open_nested_repositories(&self, changed: &[u8]) -> Result<bool, GitError> {
        let mut folders: BTreeSet<_> =
            fields(changed).filter_map(|path| path.strip_suffix(b"/")).collect();
        if folders.is_empty() {
            return Ok(false);
        }
        // `git clean` does not remove a `.git` from a tracked folder.
        git_dir::remove(&self.slot.path.join(STAMP))?;

        let call = self
            .git
            .call("config --file .gitmodules -z --get-regexp")
            .arg(r"^submodule\..*\.path$");
        let (_, submodules) = call.ask().await?;
        for entry in fields(&submodules) {
            folders.remove(entry.splitn(2, |byte| *byte == b'\n').last().unwrap_or_default());
        }
        let empty = self.git.call("hash-object -w --stdin").id().await?;
        let entries = folders
            .iter()
            .map(|folder| [format!("100644 {empty}\t").as_bytes(), folder, b"/.withy\0"].concat());
        self.git
            .call("update-index -z --index-info")
            .input(entries.flatten().collect::<Vec<_>>())
            .run()
            .await?;
        Ok(!folders.is_empty())
    }
}
