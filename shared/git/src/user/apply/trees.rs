//! Makes trees, merges and commits as objects only, without touching the checkout.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::obstacles::look_at;
use super::{Applier, ApplyError, Offer};
use crate::error::AtPath;
use crate::program::Git;
use crate::{GitError, Identity, ObjectId};

/// An index that is not the user's.
pub(super) struct ScratchIndex {
    pub git: Git,
    pub path: PathBuf,
    _folder: TempDir,
}

impl Applier<'_> {
    pub(super) async fn tree_of(&self, commit: &ObjectId) -> Result<ObjectId, GitError> {
        self.git.call("rev-parse --verify").arg(format!("{commit}^{{tree}}")).id().await
    }

    /// The tree that merging two commits gives.
    pub(super) async fn merge(
        &self,
        ours: &ObjectId,
        theirs: &ObjectId,
    ) -> Result<ObjectId, ApplyError> {
        let (tree, conflicts) = self.repository.merge_tree(ours, theirs).await?;
        if conflicts.is_empty() { Ok(tree) } else { Err(ApplyError::Conflict(conflicts)) }
    }

    /// Adds to a tree what changed from `start` to its descendant `end`.
    pub(super) async fn add_changes(
        &self,
        tree: &ObjectId,
        start: &ObjectId,
        end: &ObjectId,
    ) -> Result<ObjectId, ApplyError> {
        self.merge(&self.repository.stand_in(tree, start).await?, end).await
    }

    /// The checkout's current files, except ignored ones, as a tree and as an index that holds it.
    pub(super) async fn read_files(
        &self,
        head: &ObjectId,
        offer: &Offer,
    ) -> Result<(ObjectId, ScratchIndex), GitError> {
        let edits = self
            .repository
            .commit_edits(head, &Identity::default(), &HashSet::new(), &offer.withheld)
            .await?;
        let index = self.scratch_index()?;
        index
            .git
            .call("read-tree")
            .arg(edits.commit.as_ref().unwrap_or(head).as_str())
            .run()
            .await?;
        // A file that the offer adds or edits counts even if it is ignored, or it would be added a second time.
        let mut paths = Vec::new();
        for change in self.changes(&offer.base, &offer.head).await? {
            if look_at(self.root, &change.path).is_some_and(|found| !found.is_dir()) {
                paths.extend([change.path.as_os_str().as_bytes(), b"\0"].concat());
            }
        }
        index.git.call("update-index --add --replace -z --stdin").input(paths).run().await?;
        Ok((index.git.call("write-tree").id().await?, index))
    }

    pub(super) fn scratch_index(&self) -> Result<ScratchIndex, GitError> {
        let folder = self.scratch_folder()?;
        let path = folder.path().join("index");
        let git = self.git.clone().with("GIT_INDEX_FILE", &path);
        Ok(ScratchIndex { git, path, _folder: folder })
    }

    pub(super) fn scratch_folder(&self) -> Result<TempDir, GitError> {
        TempDir::with_prefix_in("withy-apply-", &self.git_dir).at(&self.git_dir)
    }
}
