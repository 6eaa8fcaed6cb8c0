//! Fetches from the user's remotes and pushes to them, with their own git and its credentials.

use super::UserRepository;
use crate::program::Git;
use crate::{GitError, ObjectId};

/// Where commits are fetched from, or pushed to.
#[derive(Clone, Default)]
pub struct Remote {
    /// A remote's name, or a URL.
    pub address: String,
    /// Config for these calls alone. It may hold a token, so it is in no file and no argument.
    pub config: Vec<(String, String)>,
}

impl UserRepository {
    /// Each remote's name, with its URL as it is written and as `insteadOf` makes it.
    pub async fn remotes(&self) -> Result<Vec<(String, [String; 2])>, GitError> {
        let mut remotes = Vec::new();
        for (key, url) in self.config().await? {
            if let Some(name) = key.strip_prefix("remote.").and_then(|it| it.strip_suffix(".url")) {
                let real = self.git.call("remote get-url --").arg(name).run().await?;
                remotes.push((
                    name.to_owned(),
                    [url, String::from_utf8_lossy(&real).trim().to_owned()],
                ));
            }
        }
        Ok(remotes)
    }

    /// The remote that `git push` takes for a new branch, if the user has chosen one.
    pub async fn push_default(&self) -> Result<Option<String>, GitError> {
        Ok(self.config().await?.remove("remote.pushdefault"))
    }

    /// The branch that a remote's HEAD names.
    pub async fn default_branch_at(&self, remote: &Remote) -> Result<Option<String>, GitError> {
        let call =
            self.reaching(remote).call("ls-remote --symref --").args([&remote.address, "HEAD"]);
        let listed = String::from_utf8_lossy(&call.run().await?).into_owned();
        let name = |line: &str| {
            Some(line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD")?.to_owned())
        };
        Ok(listed.lines().find_map(name))
    }

    /// Fetches a remote's branch, and gives its tip. `None` if the remote has no such branch.
    pub async fn fetch_branch(
        &self,
        remote: &Remote,
        branch: &str,
    ) -> Result<Option<ObjectId>, GitError> {
        let (git, name) = (self.reaching(remote), format!("refs/heads/{branch}"));
        let listed = git.call("ls-remote --").args([&remote.address, &name]).run().await?;
        let listed = String::from_utf8_lossy(&listed).into_owned();
        let mut rows = listed.lines().filter_map(|line| line.split_once('\t'));
        let Some((tip, _)) = rows.find(|(_, found)| *found == name) else { return Ok(None) };
        if self.resolve(tip).await?.is_none() {
            let call = git
                .call("fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --");
            call.args([&remote.address, &name]).run().await?;
        }
        tip.parse().map(Some)
    }

    /// Downloads the content of a commit's LFS files, if it has any.
    pub async fn fetch_lfs(&self, remote: &Remote, commit: &ObjectId) -> Result<(), GitError> {
        if self.has_lfs_work(commit).await? {
            self.reaching(remote)
                .call("lfs fetch --")
                .args([&remote.address, commit.as_str()])
                .run()
                .await?;
        }
        Ok(())
    }

    /// Moves a remote's branch forward, never by force and with no hook. Gives what the remote said.
    pub async fn push(
        &self,
        remote: &Remote,
        commit: &ObjectId,
        branch: &str,
    ) -> Result<String, GitError> {
        let git = self.reaching(remote);
        if self.has_lfs_work(commit).await? {
            git.call("lfs push --").args([&remote.address, commit.as_str()]).run().await?;
        }
        let call = git.call("push --quiet --no-verify --no-follow-tags --recurse-submodules=no --");
        match call
            .args([&remote.address, &format!("{commit}:refs/heads/{branch}")])
            .run_telling()
            .await?
        {
            (_, true, said) => Ok(said),
            (_, false, said) => {
                Err(GitError::Failed { command: "push".to_owned(), stderr: said.trim().to_owned() })
            }
        }
    }

    /// Whether there may be LFS content to move. Without git-lfs, a user has only pointers, and can't have added any.
    async fn has_lfs_work(&self, commit: &ObjectId) -> Result<bool, GitError> {
        Ok(self.git.locate("git-lfs").is_some() && self.uses_lfs(commit).await?)
    }

    pub(super) fn reaching(&self, Remote { config, .. }: &Remote) -> Git {
        match &config[..] {
            [] => self.git.clone(),
            _ => self.git.clone().with_config(config.iter().map(|(key, value)| (&**key, &**value))),
        }
    }
}
