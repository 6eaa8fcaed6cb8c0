//! The user's repository, and the names that withy has in it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use withy_config::Sources;
use withy_git::{GitError, RepositoryName, UserRepository};

use crate::client::ClientError;
use crate::error::{Error, Result};
use crate::{places, server};

/// A repository, with the id by which the coordinator knows it.
pub struct Repository {
    pub id: String,
    pub git: UserRepository,
    /// Set if a server is used, which knows it by this name. The id is then made from that, and not from its path.
    pub name: Option<RepositoryName>,
    /// The folder that the command was typed in, from the top of the checkout.
    pub folder: PathBuf,
}

impl Repository {
    /// The repository that `folder` is in. All of its worktrees have the same id.
    pub async fn discover(folder: &Path) -> Result<Self, GitError> {
        let (version, git) =
            tokio::join!(withy_git::check_version(), UserRepository::discover(folder));
        // An old git also fails to discover, in words that would not help.
        version?;
        let git = git?;
        let inside = git
            .root()
            .and_then(|root| Some(places::resolve(folder).strip_prefix(root).ok()?.to_owned()));
        let folder = inside
            .filter(|it| it.to_str().is_some() && !it.starts_with(".git"))
            .unwrap_or_default();
        if server::is_chosen() {
            let name = git.name().await?;
            return Ok(Self {
                id: name.id(git.is_sha256()).to_string(),
                git,
                name: Some(name),
                folder,
            });
        }
        let digest = Sha256::new()
            .chain_update(git.common_dir().as_os_str().as_bytes())
            .chain_update(if git.is_sha256() { "\0sha256" } else { "\0sha1" })
            .finalize();
        Ok(Self { id: hex::encode(&digest[..8]), git, name: None, folder })
    }

    /// The config and settings files that apply where the command was typed.
    pub fn sources(&self) -> Sources {
        Sources { folder: self.folder.clone(), ..places::sources(self.git.root()) }
    }

    /// Tells a user whose token is for other repositories what this one is called.
    pub fn explain(&self, error: ClientError) -> Error {
        match (&error, &self.name) {
            (ClientError::Forbidden(_), Some(name)) => Error::new(error).hint(format!(
                "this one is `{name}`: ask for a token for that, or give it another name with \
                 `git config withy.repository NAME`"
            )),
            _ => error.into(),
        }
    }

    /// The commit that is checked out, if there is one.
    pub async fn head(&self) -> Option<String> {
        Some(self.git.resolve("HEAD").await.ok()??.to_string())
    }

    pub async fn here() -> Result<Self> {
        Ok(Self::discover(&working_folder()?).await?)
    }

    /// The repository of the working folder, if it is in one.
    pub async fn here_if_any() -> Result<Option<Self>> {
        match Self::discover(&working_folder()?).await {
            Err(GitError::NoRepository { .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }
}

fn working_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| {
        Error::new(format!("cannot use the working folder: {error}"))
            .hint("go to a folder that exists")
    })
}

/// The full names of refs. The version in them lets a later layout stand beside this one.
pub mod refs {
    pub fn of_run(run: &str) -> String {
        format!("refs/withy/v1/{run}")
    }

    pub fn base(run: &str) -> String {
        format!("{}/base", of_run(run))
    }

    pub fn head(run: &str) -> String {
        format!("{}/head", of_run(run))
    }

    pub fn task(run: &str, task: &str) -> String {
        format!("{}/tasks/{task}", of_run(run))
    }

    pub fn branch(name: &str) -> String {
        format!("refs/heads/{name}")
    }

    /// A prefix that finds the branch, and every branch that could clash with it.
    pub fn around_branch(name: &str) -> String {
        branch(name.split('/').next().unwrap_or(name))
    }

    /// Whether git cannot have both, since one would be a file where the other needs a folder.
    pub fn clash(one: &str, other: &str) -> bool {
        let holds = |outer, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'))
        };
        holds(one, other) || holds(other, one)
    }
}
