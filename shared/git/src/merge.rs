use std::path::PathBuf;

use crate::program::{fields, path_of};
use crate::{Bare, GitError, Identity, NewCommit, ObjectId};

/// What came of a merge.
#[derive(Debug, PartialEq)]
pub enum Merge {
    /// The merged tree.
    Clean(ObjectId),
    /// The files that git could not merge.
    Conflict(Vec<PathBuf>),
}

impl Bare {
    /// Merges the changes from `start` to its child `work` into `onto`, with no worktree.
    pub async fn merge(
        &self,
        onto: &ObjectId,
        start: &ObjectId,
        work: &ObjectId,
    ) -> Result<Merge, GitError> {
        if onto == start {
            return self.tree_of(work).await.map(Merge::Clean);
        }
        // git 2.39 can't be told the merge base, so `onto` stands in as another child of `start`.
        let stand_in = NewCommit {
            tree: self.tree_of(onto).await?,
            parent: start.clone(),
            message: String::new(),
            identity: Identity::default(),
            time: 0,
        };
        let stand_in = self.commit(stand_in).await?;
        let call = self.git.call("merge-tree --write-tree --name-only --no-messages -z");
        let (is_clean, output) = call.args([stand_in.as_str(), work.as_str()]).ask().await?;
        let mut fields = fields(&output);
        let tree = ObjectId::from_output(fields.next().unwrap_or_default())?;
        Ok(if is_clean {
            Merge::Clean(tree)
        } else {
            Merge::Conflict(fields.map(path_of).collect())
        })
    }
}
