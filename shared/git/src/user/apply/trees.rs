//! Trees, merges and commits that exist as objects alone.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::obstacles::look_at;
use super::{Applier, ApplyError, Offer};
use crate::error::AtPath;
use crate::program::{Git, fields, path_of};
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

    pub(super) async fn has_ancestor(
        &self,
        commit: &ObjectId,
        ancestor: &ObjectId,
    ) -> Result<bool, GitError> {
        let call = self.git.call("merge-base --is-ancestor");
        Ok(call.args([ancestor.as_str(), commit.as_str()]).ask().await?.0)
    }

    /// The tree that merging two commits gives.
    pub(super) async fn merge(
        &self,
        ours: &ObjectId,
        theirs: &ObjectId,
    ) -> Result<ObjectId, ApplyError> {
        let call = self.git.call("merge-tree --write-tree --name-only --no-messages -z");
        let (is_clean, output) = call.args([ours.as_str(), theirs.as_str()]).ask().await?;
        let mut fields = fields(&output);
        let tree = ObjectId::from_output(fields.next().unwrap_or_default())?;
        if is_clean { Ok(tree) } else { Err(ApplyError::Conflict(fields.map(path_of).collect())) }
    }

    /// Adds to a tree what changed from `start` to its descendant `end`.
    pub(super) async fn add_changes(
        &self,
        tree: &ObjectId,
        start: &ObjectId,
        end: &ObjectId,
    ) -> Result<ObjectId, ApplyError> {
        // git 2.39 can't be told the merge base, so the tree stands in as another child of `start`.
        self.merge(&self.stand_in(tree, start).await?, end).await
    }

    /// A commit that only carries a tree into a merge.
    pub(super) async fn stand_in(
        &self,
        tree: &ObjectId,
        parent: &ObjectId,
    ) -> Result<ObjectId, GitError> {
        self.unsigned(tree, &[parent], "A stand-in").await
    }

    /// A commit that no ref will name, so it needs neither the user's identity nor their signature.
    pub(super) async fn unsigned(
        &self,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId, GitError> {
        let names =
            ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
        let git = names.iter().fold(self.git.clone(), |git, name| git.with(name, "withy"));
        let call = git.call("commit-tree --no-gpg-sign").arg(tree.as_str());
        call.args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]))
            .input(message)
            .id()
            .await
    }

    /// The files as they are now, but for ignored ones, as a tree and as an index that holds it.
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
