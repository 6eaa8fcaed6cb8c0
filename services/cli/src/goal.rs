//! A goal as it is given: typed, in a file, on standard input, or as an issue's address.

use std::ffi::OsStr;
use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};

use withy_checkout::Repository;
use withy_checkout::launch::Request;
use withy_run::{Approver, Change, Planning};

use crate::error::{Error, Result};
use crate::flags::{StartFlags, goal_text};
use crate::forge::{Forges, ticket};

#[derive(clap::Args)]
pub struct GoalFile {
    /// Take the goal from this file
    #[arg(long, value_name = "FILE")]
    pub goal_file: Option<PathBuf>,
}

#[derive(Clone)]
pub enum Goal {
    Text(String),
    Issue(String),
}

impl GoalFile {
    /// The goal in the file, or else the one that `argument` gives.
    pub fn or(&self, argument: Option<&OsStr>) -> Result<Goal> {
        let argument = argument.unwrap_or_default();
        let word = argument.to_str().map(str::trim).filter(|it| !it.contains(char::is_whitespace));
        let text = match (&self.goal_file, word) {
            (Some(file), _) if file != Path::new("-") => withy_config::read_text(file)?,
            (Some(_), _) | (_, Some("-")) if stdin().is_terminal() => {
                return Err(Error::new(
                    "`-` takes the goal from standard input, which is a terminal",
                )
                .hint("pipe the goal in, or give it in quotes"));
            }
            (Some(_), _) | (_, Some("-")) => {
                withy_config::read_input(Path::new("standard input"), stdin())?
            }
            (_, Some(url)) if url.starts_with("https://") || url.starts_with("http://") => {
                return Ok(Goal::Issue(url.to_owned()));
            }
            _ => goal_text(argument)?,
        };
        Ok(Goal::Text(withy_run::plan::goal(&text)?))
    }
}

impl Goal {
    pub async fn request(
        self,
        repository: &Repository,
        flags: &StartFlags,
        approver: Approver,
    ) -> Result<Request> {
        flags.check_count(1)?;
        let mut request = flags.request(repository);
        self.set(&mut request, repository, Planning { approver, earlier: None }).await?;
        Ok(request)
    }

    /// Gives the request its goal.
    pub async fn set(
        self,
        request: &mut Request,
        repository: &Repository,
        planning: Planning,
    ) -> Result<()> {
        let text = match self {
            Self::Text(text) => text,
            Self::Issue(url) => {
                let (repo, number) = Forges::of(repository, request.consent)?.page(&url)?;
                let issue = repo.issue(number).await?;
                if issue.is_pull() {
                    return Err(Error::new(format!("{url} is a pull request"))
                        .hint(format!("work on it with `withy follow {url}`")));
                }
                let Change { title, issue: address, .. } = ticket::change(&issue);
                request.change.title = request.change.title.take().or(title);
                request.change.issue = request.change.issue.take().or(address);
                request.is_exposed = true;
                ticket::goal(&repo, &issue, &repo.comments(number).await?).await?
            }
        };
        Ok(request.set_goal(repository, text, planning)?)
    }
}
