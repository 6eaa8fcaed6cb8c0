//! Finds the objects of a commit's submodules in the user's own checkouts of them.

use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};

use super::UserRepository;
use super::output::gitlinks_in;
use crate::{GitError, ObjectId, Submodule};

/// How many submodules are looked into at once.
const AT_ONCE: usize = 8;

impl UserRepository {
    /// The submodules of `commit`, recursively, parents first.
    pub async fn submodules(&self, commit: &ObjectId) -> Result<Vec<Submodule>, GitError> {
        let mut found = Vec::new();
        let mut level = self.gitlinks(commit, Path::new("")).await?;
        while !level.is_empty() {
            let visits = stream::iter(level).map(|(path, commit)| self.visit(path, commit));
            let visits: Vec<_> = visits.buffered(AT_ONCE).collect().await;
            level = Vec::new();
            for visit in visits {
                let (submodule, inner) = visit?;
                found.push(submodule);
                level.extend(inner);
            }
        }
        Ok(found)
    }

    async fn visit(
        &self,
        path: PathBuf,
        commit: ObjectId,
    ) -> Result<(Submodule, Vec<(PathBuf, ObjectId)>), GitError> {
        let Some(module) = self.module_with(&path, &commit).await else {
            return Ok((Submodule { path, borrowed: None, commit: None }, Vec::new()));
        };
        let inner = module.gitlinks(&commit, &path).await?;
        Ok((Submodule { path, borrowed: Some(module.lend()?), commit: Some(commit) }, inner))
    }

    /// The repository that is checked out at `path`, if it has all of `commit`.
    async fn module_with(&self, path: &Path, commit: &ObjectId) -> Option<Self> {
        let folder = self.root.as_ref()?.join(path);
        folder.join(".git").symlink_metadata().ok()?;
        // Check the root: if the folder's own repository is damaged, git finds the one around it.
        let module = Self::discover(&folder).await.ok().filter(|it| it.root() == Some(&folder))?;
        module.resolve(commit.as_str()).await.ok()??;
        (module.unfetched(commit).await.ok()? == 0).then_some(module)
    }

    async fn gitlinks(
        &self,
        commit: &ObjectId,
        prefix: &Path,
    ) -> Result<Vec<(PathBuf, ObjectId)>, GitError> {
        let git = self.without_fetching();
        let list = git.call("ls-tree --full-tree").args([commit.as_str(), ".gitmodules"]);
        if list.run().await?.is_empty() {
            return Ok(Vec::new());
        }
        let output = git.call("ls-tree --full-tree -r -d -z").arg(commit.as_str()).run().await?;
        Ok(gitlinks_in(&output).into_iter().map(|(path, id)| (prefix.join(path), id)).collect())
    }
}
