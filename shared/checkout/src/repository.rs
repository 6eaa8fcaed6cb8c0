//! The user's repository, and how a coordinator comes to know it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, future};
use sha2::{Digest, Sha256};
use withy_client::{Client, ClientError};
use withy_config::Sources;
use withy_git::{GitError, Haves, ObjectId, RepositoryName, Spool, Submodule, UserRepository};
use withy_home::Home;
use withy_policy::Places;
use withy_proto::{CHUNK_BYTES, v1};
use withy_run::Settings;

use crate::error::{Error, Result};
use crate::user::User;
use crate::warning::Warning;
use crate::{paths, refs};

/// A repository, with the id by which the coordinator knows it.
pub struct Repository {
    pub id: String,
    pub git: UserRepository,
    /// The name by which a server knows the repository, if one is used. The id is then made from the name, not the path.
    pub name: Option<RepositoryName>,
    /// The folder that it was found from, relative to the top of the checkout.
    pub folder: PathBuf,
    pub(crate) user: Arc<dyn User>,
}

impl Repository {
    /// The repository that `folder` is in. All of its worktrees have the same id.
    pub async fn discover(
        folder: &Path,
        is_for_server: bool,
        user: Arc<dyn User>,
    ) -> Result<Self, GitError> {
        let (version, git) =
            tokio::join!(withy_git::check_version(), UserRepository::discover(folder));
        // Report the version first: an old git fails to discover too, with an unhelpful error.
        version?;
        let git = git?;
        let folder = git
            .root()
            .and_then(|root| Some(paths::resolve(folder).strip_prefix(root).ok()?.to_owned()))
            .filter(|it| it.to_str().is_some() && !it.starts_with(".git"))
            .unwrap_or_default();
        let name = if is_for_server { Some(git.name().await?) } else { None };
        let id = name
            .as_ref()
            .map_or_else(|| local_id(&git), |name| name.id(git.is_sha256()).to_string());
        Ok(Self { id, git, name, folder, user })
    }

    /// The config and settings files that apply in its folder.
    pub fn sources(&self) -> Sources {
        Sources { folder: self.folder.clone(), ..paths::sources(self.git.root()) }
    }

    /// Opens the state folder, which must be outside the checkout.
    pub fn home(&self) -> Result<Home> {
        paths::open_home(self.git.root())
    }

    /// What the paths in permission rules are relative to, for the checkout itself.
    pub fn places(&self, settings: &Settings) -> Places {
        Places {
            worktree: self.git.top().to_owned(),
            checkout: self.git.top().to_owned(),
            home: paths::user_home(),
            is_sandboxed: !settings.sandbox.is_off,
        }
    }

    /// The commit that is checked out, if there is one.
    pub async fn head(&self) -> Option<String> {
        Some(self.git.resolve("HEAD").await.ok()??.to_string())
    }

    /// Adds this repository's name to a refusal, for a user whose token is for other repositories.
    pub fn explain(&self, cause: ClientError) -> Error {
        match (&cause, &self.name) {
            (ClientError::Forbidden(_), Some(name)) => {
                Error::Forbidden { repository: name.to_string(), cause }
            }
            _ => cause.into(),
        }
    }

    /// Claims this repository's runs after a move. A local id comes from the path, so only the refs then say which they are.
    pub async fn claim_runs(&self, client: &Client) {
        let claim = async {
            let bases = self.git.refs(&[refs::base("*")]).await?;
            let runs = Vec::from_iter(
                bases.keys().filter_map(|name| name.rsplit('/').nth(1)).map(str::to_owned),
            );
            if !runs.is_empty() {
                client.claim_runs(&self.id, &self.git, runs).await?;
            }
            Ok::<_, Error>(())
        };
        if self.name.is_none()
            && let Err(error) = claim.await
        {
            self.user.warn(&Warning::RunsNotClaimed { cause: error.to_string() });
        }
    }

    /// Sends a server what it lacks of a commit and of `tips`. The user's own coordinator borrows them instead.
    pub(crate) async fn send_history(
        &self,
        client: &Client,
        commit: &ObjectId,
        tips: Vec<ObjectId>,
    ) -> Result<()> {
        if self.name.is_none() {
            return Ok(());
        }
        if self.git.uses_lfs(commit).await? {
            self.send_lfs(client, commit).await?;
        }
        self.send_from(&self.git, client, commit, tips).await
    }

    /// Sends a server the submodules' commits, which it keeps in the outer repository's store.
    pub(crate) async fn send_submodules(
        &self,
        client: &Client,
        submodules: &[Submodule],
    ) -> Result<()> {
        for Submodule { path, commit, .. } in submodules.iter().filter(|_| self.name.is_some()) {
            if let Some(commit) = commit {
                let module = UserRepository::discover(&self.git.top().join(path)).await?;
                self.send_from(&module, client, commit, Vec::new()).await?;
            }
        }
        Ok(())
    }

    async fn send_from(
        &self,
        git: &UserRepository,
        client: &Client,
        commit: &ObjectId,
        mut tips: Vec<ObjectId>,
    ) -> Result<()> {
        let held =
            client.holdings(&self.id, Vec::new()).await.map_err(|error| self.explain(error))?;
        let (pack, shallow) = git.pack_history(commit, &mut tips, &Haves::try_from(held)?).await?;
        let history =
            v1::History { tips: texts(&tips), shallow: texts(&shallow), ..Default::default() };
        self.send(client, commit, history, pack).await
    }

    async fn send_lfs(&self, client: &Client, commit: &ObjectId) -> Result<()> {
        let needed = texts(&self.git.lfs_objects(None, commit).await?);
        let held = client.holdings(&self.id, needed).await.map_err(|error| self.explain(error))?;
        let lacking = Vec::from_iter(held.lacking_lfs_objects.iter().flat_map(|id| id.parse()));
        let store = self.git.lfs_store().await?;
        if let missing @ 1.. = store.lacking(lacking.clone()).await.len() {
            return Err(Error::LfsNotFetched { base: commit.clone(), missing });
        }
        let history = v1::History { is_lfs: true, ..Default::default() };
        self.send(client, commit, history, store.pack(lacking).await?).await
    }

    async fn send(
        &self,
        client: &Client,
        commit: &ObjectId,
        history: v1::History,
        pack: Spool,
    ) -> Result<()> {
        let repository_name = self.name.iter().map(ToString::to_string).collect();
        let history = v1::History { repository_name, commit: commit.to_string(), ..history };
        // A read error just ends the stream, and the server then refuses the truncated pack.
        let chunks =
            pack.into_pieces(CHUNK_BYTES).await?.scan((), |(), data| future::ready(data.ok()));
        Ok(client.send_history(history, chunks.map(|data| v1::Chunk { data })).await?)
    }
}

fn texts(ids: &[ObjectId]) -> Vec<String> {
    ids.iter().map(ToString::to_string).collect()
}

fn local_id(git: &UserRepository) -> String {
    let digest = Sha256::new()
        .chain_update(git.common_dir().as_os_str().as_bytes())
        .chain_update(if git.is_sha256() { "\0sha256" } else { "\0sha1" })
        .finalize();
    hex::encode(&digest[..8])
}
