use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use memchr::memmem;
use tempfile::TempDir;
use withy_system::blocking;

use crate::error::AtPath;
use crate::program::{fields, path_of};
use crate::{Bare, CheckoutSettings, GitError, Identity, NewCommit, ObjectId};

/// The result of a merge.
#[derive(Debug, PartialEq)]
pub enum Merge {
    /// The merged tree.
    Clean(ObjectId),
    /// The files that git could not merge.
    Conflict(Vec<PathBuf>),
}

impl Bare {
    /// Makes a file conflict if it needs one of the user's merge drivers, which only a worktree may run.
    pub fn deferring_drivers(mut self, settings: &CheckoutSettings) -> Self {
        let drivers = settings
            .shared_config()
            .map(|(key, _)| key)
            .filter(|key| key.starts_with("merge.") && key.ends_with(".driver"));
        self.git = self.git.with_config(drivers.map(|key| (key, "exit 1")));
        self
    }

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
        match self.merge_disjoint(onto, start, work).await {
            Some(tree) => Ok(Merge::Clean(tree)),
            None => self.merge_by_git(onto, start, work).await,
        }
    }

    pub(crate) async fn merge_by_git(
        &self,
        onto: &ObjectId,
        start: &ObjectId,
        work: &ObjectId,
    ) -> Result<Merge, GitError> {
        // git 2.39 can't be told the merge base, so commit `onto`'s tree as another child of `start`.
        let stand_in = NewCommit {
            tree: self.tree_of(onto).await?,
            parent: start.clone(),
            message: String::new(),
            identity: Identity::default(),
            time: 0,
        };
        let stand_in = self.commit(stand_in).await?;
        let attributes = self.merge_attributes(onto, start, work).await?;
        let git = attributes
            .as_ref()
            .map_or_else(|| self.git.clone(), |folder| self.git.clone().in_worktree(folder.path()));
        let call = git.call("merge-tree --write-tree --name-only --no-messages -z");
        let (is_clean, output) = call.args([stand_in.as_str(), work.as_str()]).ask().await?;
        merge_in(&output, is_clean)
    }

    /// A folder with the attributes that say how the changed files merge, if there are any. Without a worktree git
    /// reads none, and would merge a file that is marked `binary` as text.
    async fn merge_attributes(
        &self,
        onto: &ObjectId,
        start: &ObjectId,
        work: &ObjectId,
    ) -> Result<Option<TempDir>, GitError> {
        let changed = self.changed_paths(start, work).await?;
        let folders = changed.iter().flat_map(|path| path.ancestors().skip(1));
        let paths: BTreeSet<_> = folders.map(|folder| folder.join(".gitattributes")).collect();
        let mut files = self.read_files(onto, paths).await?;
        files.retain(|(_, content)| {
            [&b"merge"[..], b"binary"].iter().any(|word| memmem::find(content, word).is_some())
        });
        if files.is_empty() {
            return Ok(None);
        }
        let store = self.path.clone();
        blocking(move || {
            let folder = TempDir::new_in(&store).at(&store)?;
            for (path, content) in
                files.iter().filter(|(path, _)| path.iter().all(|part| part != ".."))
            {
                let path = folder.path().join(path);
                fs::create_dir_all(path.parent().expect("the file is in a folder"))
                    .and_then(|()| fs::write(&path, content))
                    .at(&path)?;
            }
            Ok(Some(folder))
        })
        .await
    }
}

/// Reads the output of `merge-tree --write-tree --name-only --no-messages -z`.
pub(crate) fn merge_in(output: &[u8], is_clean: bool) -> Result<Merge, GitError> {
    let mut fields = fields(output);
    let tree = ObjectId::from_output(fields.next().unwrap_or_default())?;
    Ok(if is_clean { Merge::Clean(tree) } else { Merge::Conflict(fields.map(path_of).collect()) })
}
