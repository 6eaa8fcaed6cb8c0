//! What a team's server is told and sent of the user's repository.

use super::UserRepository;
use crate::{GitError, Holdings, ObjectId, RepositoryName, Spool, holdings, pack};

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

    /// Packs what a server lacks of `commit`, and gives the commits at which the history in the pack stops.
    pub async fn pack_history(
        &self,
        commit: &ObjectId,
        theirs: &Holdings,
    ) -> Result<(Spool, Vec<ObjectId>), GitError> {
        let (git, folder) = (self.without_fetching(), self.common_dir.join("objects"));
        // A partial clone lacks the files of older commits, so it sends this one alone.
        if self.is_partial().await? {
            let only = if theirs.commits.contains(commit) {
                String::new()
            } else {
                format!("--shallow {commit}\n{commit}\n")
            };
            return Ok((pack::make_of(&git, &folder, only).await?, vec![commit.clone()]));
        }
        Ok((holdings::pack_beyond(&git, &folder, commit, theirs).await?, self.lend()?.shallow))
    }

    /// Fails if the repository lacks anything that `commit` needs beyond `complete`.
    pub async fn check_complete(
        &self,
        commit: &ObjectId,
        complete: &[ObjectId],
    ) -> Result<(), GitError> {
        holdings::check_complete(&self.without_fetching(), commit, complete).await
    }

    /// The filters that `commit`'s attributes name, of LFS and of those that the user's git has.
    pub async fn filters_in(&self, commit: &ObjectId) -> Result<Vec<String>, GitError> {
        let config = self.config().await?;
        let is_known = |name: &&str| {
            *name == "lfs" || config.keys().any(|key| key.starts_with(&format!("filter.{name}.")))
        };
        let call = self
            .without_fetching()
            .call("grep -h --no-color --no-line-number --no-recurse-submodules -F -e filter=");
        let (_, lines) =
            call.args([commit.as_str(), "--", ":(top,glob)**/.gitattributes"]).ask().await?;
        let lines = String::from_utf8_lossy(&lines);
        let words = lines
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .flat_map(str::split_whitespace);
        let mut filters: Vec<_> = words
            .filter_map(|word| word.strip_prefix("filter="))
            .filter(is_known)
            .map(str::to_owned)
            .collect();
        filters.sort();
        filters.dedup();
        Ok(filters)
    }
}
