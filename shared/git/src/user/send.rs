//! What a team's server is told and sent of the user's repository.

use super::UserRepository;
use crate::{GitError, Haves, ObjectId, RepositoryName, Spool, haves, pack};

const NAME_KEY: &str = "withy.repository";

impl UserRepository {
    /// The setting `withy.repository`, or else the URL of `origin`, or else the name of the repository's folder.
    pub async fn name(&self) -> Result<RepositoryName, GitError> {
        let config = self.config().await?;
        match (config.get(NAME_KEY), config.get("remote.origin.url")) {
            (Some(name), _) => name.parse(),
            (None, Some(url)) => RepositoryName::of_url(url),
            (None, None) => RepositoryName::of_url(&self.common_dir.to_string_lossy()),
        }
    }

    /// Packs what a server lacks of `commit` and `tips`, and gives the pack's shallow boundary commits. Tips that can't be sent
    /// are removed from `tips`.
    pub async fn pack_history(
        &self,
        commit: &ObjectId,
        tips: &mut Vec<ObjectId>,
        theirs: &Haves,
    ) -> Result<(Spool, Vec<ObjectId>), GitError> {
        let git = self.without_fetching();
        let folder = self.common_dir.join("objects");
        // A partial clone lacks the files of older commits, so it sends this one alone.
        if self.is_partial().await? {
            tips.clear();
            let only = if theirs.commits.contains(commit) {
                String::new()
            } else {
                format!("--shallow {commit}\n{commit}\n")
            };
            return Ok((pack::make_of(&git, &folder, only).await?, vec![commit.clone()]));
        }
        // Drop the tips that no longer exist here. They are from an earlier run, so the server has them.
        let found =
            git.call("cat-file --batch-check=%(objectname)").input(pack::revisions(tips, &[]));
        let found = found.run().await?;
        *tips = String::from_utf8_lossy(&found).lines().filter_map(|id| id.parse().ok()).collect();
        let wants = [tips, std::slice::from_ref(commit)].concat();
        Ok((haves::pack_beyond(&git, &folder, wants, theirs).await?, self.lend()?.shallow))
    }

    /// Fails if the repository lacks anything that `commit` needs beyond `complete`.
    pub async fn check_complete(
        &self,
        commit: &ObjectId,
        complete: &[ObjectId],
    ) -> Result<(), GitError> {
        haves::check_complete(&self.without_fetching(), std::slice::from_ref(commit), complete)
            .await
    }
}
