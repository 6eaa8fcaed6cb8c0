//! Resolves the working folder, and the RUN and TASK that a user types, to a repository, a run and a task.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::builder::NonEmptyStringValueParser;
use withy_checkout::delivery::{self, Delivery};
use withy_checkout::{Repository, paths};
use withy_git::GitError;
use withy_home::Home;

use crate::client::{self, Client, ClientError};
use crate::error::{Error, Result};
use crate::render::words;
use crate::user::AtTerminal;
use crate::view::{Run, Task};
use crate::{server, terminal};

pub const LAST: &str = "last";
const NAMED_TASKS: usize = 10;

#[derive(clap::Args)]
pub struct RunName {
    /// A run's id, a unique prefix of one, or `last` for this repository's latest
    #[arg(default_value = LAST, value_parser = NonEmptyStringValueParser::new())]
    run: String,
}

/// A run, with the client and the repository that it was found through.
pub struct Found {
    pub client: Client,
    /// The run's repository, unless the working folder is in none.
    pub repository: Option<Repository>,
    pub run: Run,
}

impl RunName {
    pub fn of(name: &str) -> Self {
        Self { run: name.to_owned() }
    }

    pub fn as_str(&self) -> &str {
        &self.run
    }

    pub async fn find(&self) -> Result<Found> {
        find(&self.run).await
    }
}

impl Found {
    /// Fetches the result and says where it is. A failed fetch is only a warning, so that a read-only repository can show a run.
    pub async fn locate(&self) -> Delivery {
        let git = self.repository.as_ref().map(|repository| &repository.git);
        delivery::locate(&self.client, git, &self.run).await.unwrap_or_else(|error| {
            terminal::warn(format!("the result was not fetched: {error}"));
            Delivery::NotFetched
        })
    }

    /// The repository, for a command that needs one. `verb` names the command's action in the error.
    pub fn repository_to(&self, verb: &str) -> Result<&Repository> {
        self.repository.as_ref().ok_or_else(|| {
            Error::new(format!(
                "this folder is not in a git repository, so there is nowhere to {verb} to"
            ))
            .hint("go to a folder of the run's repository")
        })
    }
}

pub async fn repository_at(folder: &Path) -> Result<Repository, GitError> {
    Repository::discover(folder, server::is_chosen(), Arc::new(AtTerminal)).await
}

pub async fn repository() -> Result<Repository> {
    Ok(repository_at(&working_folder()?).await?)
}

pub async fn repository_if_any() -> Result<Option<Repository>> {
    match repository_at(&working_folder()?).await {
        Err(GitError::NoRepository { .. }) => Ok(None),
        found => Ok(Some(found?)),
    }
}

fn working_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| {
        Error::new(format!("cannot use the working folder: {error}"))
            .hint("go to a folder that exists")
    })
}

pub fn home(repository: Option<&Repository>) -> Result<Home> {
    Ok(paths::open_home(repository.and_then(|it| it.git.root()))?)
}

/// Reaches the coordinator, and tells it which runs are `repository`'s.
pub async fn connect(repository: Option<&Repository>) -> Result<Client> {
    let client = client::connect(&home(repository)?).await?;
    if let Some(repository) = repository {
        repository.claim_runs(&client).await;
    }
    Ok(client)
}

/// The working folder's repository, and its coordinator.
pub async fn here() -> Result<(Repository, Client)> {
    let repository = repository().await?;
    let client = connect(Some(&repository)).await?;
    Ok((repository, client))
}

pub async fn find(name: &str) -> Result<Found> {
    let repository = repository_if_any().await?;
    if repository.is_none() && name == LAST {
        return Err(Error::new("this folder is not in a git repository, so it has no last run")
            .hint("go to a folder of the run's repository, or name the run by its id"));
    }
    let client = connect(repository.as_ref()).await?;
    let error = match client.run(repository.as_ref().map(|found| found.id.as_str()), name).await {
        Ok(run) => return Ok(Found { client, repository, run }),
        Err(error) => error,
    };
    Err(match error {
        ClientError::NotFound(_) if name == LAST && client.terms.is_some() => {
            Error::new("your token has started no run in this repository")
                .hint("`withy runs` lists all users' runs")
        }
        ClientError::NotFound(_) if name == LAST => {
            Error::new("this repository has no runs").hint("start one with `withy run \"a goal\"`")
        }
        ClientError::NotFound(_) if client.run(None, name).await.is_ok() => {
            Error::new(format!("run `{name}` belongs to another repository"))
                .hint("go to a folder of that repository")
        }
        ClientError::NotFound(_) | ClientError::Refused(_) => {
            Error::new(error).hint("`withy runs` lists a repository's runs")
        }
        _ => match &repository {
            Some(repository) => repository.explain(error).into(),
            None => error.into(),
        },
    })
}

/// Finds a task by its id, ignoring case: no two ids differ only in case.
pub fn task<'a>(run: &'a Run, id: &str) -> Result<&'a Task> {
    run.tasks.iter().find(|task| task.id.eq_ignore_ascii_case(id)).ok_or_else(|| {
        let ids: Vec<_> = run.tasks.iter().map(|task| task.id.as_str()).collect();
        Error::new(format!("run {} has no task `{id}`", run.id))
            .hint(format!("its tasks are {}", words::list(&ids, NAMED_TASKS)))
    })
}
