//! Compares, merges and makes commits of the user's repository, as objects alone.

use std::path::{Path, PathBuf};

use super::UserRepository;
use crate::program::{fields, path_of};
use crate::{GitError, Identity, ObjectId};

impl UserRepository {
    pub async fn has_ancestor(
        &self,
        commit: &ObjectId,
        ancestor: &ObjectId,
    ) -> Result<bool, GitError> {
        let call = self.git.call("merge-base --is-ancestor");
        Ok(call.args([ancestor.as_str(), commit.as_str()]).ask().await?.0)
    }

    pub async fn merge_base(
        &self,
        one: &ObjectId,
        other: &ObjectId,
    ) -> Result<Option<ObjectId>, GitError> {
        let (_, output) =
            self.git.call("merge-base").args([one.as_str(), other.as_str()]).ask().await?;
        Ok(ObjectId::from_output(&output).ok())
    }

    pub async fn parents(&self, commit: &ObjectId) -> Result<Vec<ObjectId>, GitError> {
        let listed = self.git.call("rev-parse").arg(format!("{commit}^@")).run().await?;
        String::from_utf8_lossy(&listed).lines().map(str::parse).collect()
    }

    /// Whether a commit that `tip` has beyond `other` has one of these texts in its message.
    pub async fn has_line(
        &self,
        tip: &ObjectId,
        other: &ObjectId,
        texts: impl Iterator<Item = String>,
    ) -> Result<bool, GitError> {
        let call = self
            .git
            .call("rev-list --max-count=1 --fixed-strings")
            .args(texts.map(|it| format!("--grep={it}")));
        Ok(!call.arg(format!("{other}..{tip}")).run().await?.is_empty())
    }

    /// The messages of the commits that `to` has and `from` lacks.
    pub async fn messages(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<String>, GitError> {
        Ok(self
            .commits(&[&format!("{from}..{to}")])
            .await?
            .into_iter()
            .map(|it| it.message)
            .collect())
    }

    pub async fn changed_files(
        &self,
        from: &ObjectId,
        to: &ObjectId,
    ) -> Result<Vec<PathBuf>, GitError> {
        let call = self.git.call("diff-tree -r -z --name-only --no-renames");
        Ok(fields(&call.args([from.as_str(), to.as_str()]).run().await?).map(path_of).collect())
    }

    /// The tree that merging two commits gives, and the files that conflict in it.
    pub async fn merge_tree(
        &self,
        ours: &ObjectId,
        theirs: &ObjectId,
    ) -> Result<(ObjectId, Vec<PathBuf>), GitError> {
        let call = self.git.call("merge-tree --write-tree --name-only --no-messages -z");
        let (is_clean, output) = call.args([ours.as_str(), theirs.as_str()]).ask().await?;
        let mut fields = fields(&output);
        let tree = ObjectId::from_output(fields.next().unwrap_or_default())?;
        let mut conflicts = Vec::from_iter(fields.map(path_of));
        // Some conflicts, as over a renamed folder, are in no file.
        if !is_clean && conflicts.is_empty() {
            conflicts.push(Path::new(".").into());
        }
        Ok((tree, conflicts))
    }

    /// The files of `commit` that still have a marker from merging these two.
    pub async fn with_markers(
        &self,
        commit: &ObjectId,
        sides: &[ObjectId],
    ) -> Result<Vec<PathBuf>, GitError> {
        let markers =
            sides.iter().flat_map(|side| ["-e".to_owned(), format!("^[<>]{{7,}} {side}")]);
        let call =
            self.git.call("grep --text -l -z --full-name --no-recurse-submodules -E").args(markers);
        let (_, found) = call.arg(commit.as_str()).ask().await?;
        Ok(fields(&found)
            .filter_map(|name| name.get(commit.as_str().len() + 1..))
            .map(path_of)
            .collect())
    }

    /// An unsigned commit by `author`, at a time in seconds since the Unix epoch.
    pub async fn commit_as(
        &self,
        author: &Identity,
        time: i64,
        tree: &ObjectId,
        parents: &[ObjectId],
        message: &str,
    ) -> Result<ObjectId, GitError> {
        let date = format!("@{time} +0000");
        let mut git = self.git.clone();
        for role in ["AUTHOR", "COMMITTER"] {
            for (part, value) in [("NAME", &author.name), ("EMAIL", &author.email), ("DATE", &date)]
            {
                git = git.with(&format!("GIT_{role}_{part}"), value);
            }
        }
        let call = git.call("commit-tree --no-gpg-sign").arg(tree.as_str());
        call.args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]))
            .input(message)
            .id()
            .await
    }

    /// A commit that no ref will name, so it needs neither the user's identity nor their signature.
    pub(super) async fn unsigned(
        &self,
        tree: &ObjectId,
        parents: &[&ObjectId],
        message: &str,
    ) -> Result<ObjectId, GitError> {
        let parents = Vec::from_iter(parents.iter().copied().cloned());
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        self.commit_as(&Identity::default(), now.cast_signed(), tree, &parents, message).await
    }

    /// Commits `tree` on `parent`, to make `parent` the base of a merge. git 2.39 can't be told the base directly.
    pub(super) async fn stand_in(
        &self,
        tree: &ObjectId,
        parent: &ObjectId,
    ) -> Result<ObjectId, GitError> {
        self.unsigned(tree, &[parent], "A stand-in").await
    }

    pub(super) async fn signs(&self) -> Result<bool, GitError> {
        let (_, value) = self.git.call("config --type=bool --get commit.gpgsign").ask().await?;
        Ok(value.starts_with(b"true"))
    }
}
