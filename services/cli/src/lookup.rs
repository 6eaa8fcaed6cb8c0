//! From the RUN and TASK that a user types to the run and the task.

use clap::builder::NonEmptyStringValueParser;

use crate::client::{self, Client, ClientError};
use crate::error::{Error, Result};
use crate::render::words;
use crate::repository::Repository;
use crate::view::{Run, Task};
use crate::{moved, places};

pub const LAST: &str = "last";
const NAMED_TASKS: usize = 10;

#[derive(clap::Args)]
pub struct RunName {
    /// A run's id, a unique prefix of one, or `last` for this repository's latest
    #[arg(default_value = LAST, value_parser = NonEmptyStringValueParser::new())]
    run: String,
}

/// A run, with the ways to ask more about it.
pub struct Found {
    pub client: Client,
    /// The run's repository, unless the working folder is in none.
    pub repository: Option<Repository>,
    pub run: Run,
}

impl RunName {
    pub fn as_str(&self) -> &str {
        &self.run
    }

    pub async fn find(&self) -> Result<Found> {
        find(&self.run).await
    }
}

pub async fn find(name: &str) -> Result<Found> {
    let repository = Repository::here_if_any().await?;
    if repository.is_none() && name == LAST {
        return Err(Error::new("this folder is not in a git repository, so it has no last run")
            .hint("go to a folder of the run's repository, or name the run by its id"));
    }
    let home = places::open_home(repository.as_ref().and_then(|found| found.git.root()))?;
    let client = client::connect(&home).await?;
    if let Some(repository) = &repository {
        moved::claim_runs(&client, repository).await;
    }
    let error = match client.run(repository.as_ref().map(|found| found.id.as_str()), name).await {
        Ok(run) => return Ok(Found { client, repository, run }),
        Err(error) => error,
    };
    Err(match error {
        ClientError::NotFound(_) if name == LAST && client.terms.is_some() => {
            Error::new("your token has started no run in this repository")
                .hint("`withy runs` lists everybody's")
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
            Some(repository) => repository.explain(error),
            None => error.into(),
        },
    })
}

/// Ids are unique whatever their case, so the case need not be typed.
pub fn task<'a>(run: &'a Run, id: &str) -> Result<&'a Task> {
    run.tasks.iter().find(|task| task.id.eq_ignore_ascii_case(id)).ok_or_else(|| {
        let ids: Vec<_> = run.tasks.iter().map(|task| task.id.as_str()).collect();
        Error::new(format!("run {} has no task `{id}`", run.id))
            .hint(format!("its tasks are {}", words::list(&ids, NAMED_TASKS)))
    })
}
