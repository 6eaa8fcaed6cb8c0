//! The commits that led to another, and what each changed.

use std::path::PathBuf;

use super::UserRepository;
use crate::program::{fields, path_of};
use crate::{GitError, ObjectId, Refs};

impl UserRepository {
    /// The latest commits that `tip` reaches and that have one parent, each with that parent, newest first.
    pub async fn history(
        &self,
        tip: &ObjectId,
        count: usize,
    ) -> Result<Vec<(ObjectId, ObjectId)>, GitError> {
        let call = self.git.call("rev-list --parents --min-parents=1 --max-parents=1");
        let listed = call.args([format!("--max-count={count}"), tip.to_string()]).run().await?;
        let read = |line: &str| {
            let (commit, parent) = line.split_once(' ')?;
            commit.parse().ok().zip(parent.parse().ok())
        };
        Ok(String::from_utf8_lossy(&listed).lines().filter_map(read).collect())
    }

    pub async fn files_of(&self, commit: &ObjectId) -> Result<Vec<PathBuf>, GitError> {
        let call = self.git.call("diff-tree -r -z --name-only --no-commit-id --no-renames");
        Ok(fields(&call.arg(commit.as_str()).run().await?).map(path_of).collect())
    }

    pub async fn message_of(&self, commit: &ObjectId) -> Result<String, GitError> {
        let call =
            self.git.call("rev-list --max-count=1 --no-commit-header --encoding=UTF-8 --format=%B");
        Ok(String::from_utf8_lossy(&call.arg(commit.as_str()).run().await?).trim().to_owned())
    }

    /// The tags that `commit` reaches, and no branch, since one would lead to later commits.
    pub async fn refs_behind(&self, commit: &ObjectId) -> Result<Refs, GitError> {
        let call = self.git.call("for-each-ref --format=%(refname)%00%(objectname)");
        let listed =
            call.args([format!("--merged={commit}"), "refs/tags".to_owned()]).run().await?;
        let read = |line: &str| {
            let (name, id) = line.split_once('\0')?;
            Some((name.to_owned(), id.parse().ok()?))
        };
        Ok(Refs {
            tips: String::from_utf8_lossy(&listed).lines().filter_map(read).collect(),
            default_branch: None,
        })
    }
}
