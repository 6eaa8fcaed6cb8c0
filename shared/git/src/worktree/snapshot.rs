//! Commits a worktree's files, whatever its job did with its own index and branches.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::SNAPSHOTS;
use crate::program::{fields, path_of};
use crate::{CommitFiles, GitError, ObjectId, Spool, Worktree, pack};

/// How deeply repositories may lie inside one another.
const MAX_NESTING: usize = 8;

impl Worktree {
    /// Commits every file that git does not ignore, and packs what is new. Gives nothing if the files are
    /// those of the last snapshot that was stored.
    pub async fn snapshot(&mut self) -> Result<Option<(ObjectId, Spool)>, GitError> {
        let Some(tree) = self.stage().await? else { return Ok(None) };
        let tree = self.without_disowned(tree).await?;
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

    /// The files of the last snapshot.
    pub async fn stored_files(&self) -> Result<Vec<PathBuf>, GitError> {
        let files =
            self.git.call("ls-tree -r --name-only -z").arg(self.stored.as_str()).run().await?;
        Ok(fields(&files).map(path_of).collect())
    }

    /// The files of the job's start, whatever has become of them since.
    pub fn start_files(&self) -> Result<CommitFiles, GitError> {
        CommitFiles::open(&self.checkout.mirror, &self.checkout.start)
    }

    /// The files in which the last snapshot differs from the job's start.
    pub async fn changed_files(&self) -> Result<Vec<PathBuf>, GitError> {
        let call = self.git.call("diff-tree -r -z --name-only --no-renames");
        Ok(fields(&call.args([self.checkout.start.as_str(), self.stored.as_str()]).run().await?)
            .map(path_of)
            .collect())
    }

    /// Lets snapshots go without the files that git can't add.
    pub fn salvage(&mut self) {
        self.is_salvaging = true;
    }

    /// Notes that the latest snapshot has been stored, so that the next one packs only what is newer.
    pub fn mark_stored(&mut self, snapshot: ObjectId) {
        self.stored = snapshot;
        self.is_index_stored = true;
    }

    /// Brings the index up to date with the files, and gives its tree. Gives nothing if there is nothing new.
    pub(super) async fn stage(&mut self) -> Result<Option<ObjectId>, GitError> {
        if self.disowned.forget_rewritten(&self.root) {
            self.is_index_stored = false;
        }
        let mut changed = self.changed_paths().await?;
        if changed.is_empty() && self.is_index_stored {
            return Ok(None);
        }
        self.is_index_stored = false;
        for _ in 0..MAX_NESTING {
            let nested = self.nested_repositories(&changed).await?;
            if nested.is_empty() {
                break;
            }
            self.treat_as_folders(nested).await?;
            changed = self.changed_paths().await?;
        }
        // The index takes what it can, so that one path that git refuses does not cost the rest.
        if let Err(error) = self.git.call("add --all --ignore-errors").run().await
            && !self.is_salvaging
        {
            return Err(error);
        }
        if fields(&changed).any(|path| path.ends_with(b".gitignore")) {
            self.drop_newly_ignored().await?;
        }
        self.git.call("write-tree").id().await.map(Some)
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

    /// Files are often made before they are ignored, and an earlier snapshot must not make them land.
    async fn drop_newly_ignored(&self) -> Result<(), GitError> {
        let (ignored, added) = tokio::try_join!(
            self.git.call("ls-files --cached --ignored --exclude-standard -z").run(),
            self.git
                .call("diff-index --cached --diff-filter=A --name-only -z")
                .arg(self.checkout.start.as_str())
                .run(),
        )?;
        let added: BTreeSet<_> = fields(&added).collect();
        let dropped = fields(&ignored)
            .filter(|path| added.contains(path))
            .flat_map(|path| [path, b"\0"].concat());
        self.git
            .call("update-index --force-remove -z --stdin")
            .input(dropped.collect::<Vec<_>>())
            .run()
            .await
            .map(drop)
    }

    async fn changed_paths(&self) -> Result<Vec<u8>, GitError> {
        self.git.call("ls-files --modified --others --exclude-standard -z").run().await
    }

    /// The new repositories among `changed`, but for those that were added as submodules.
    async fn nested_repositories<'a>(
        &self,
        changed: &'a [u8],
    ) -> Result<BTreeSet<&'a [u8]>, GitError> {
        let mut folders: BTreeSet<_> =
            fields(changed).filter_map(|path| path.strip_suffix(b"/")).collect();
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
