//! `approve`, `deny` and `answer`.

use withy_checkout::Repository;

use crate::client::{self, ClientError};
use crate::error::{Error, Result};
use crate::view::background::Change;
use crate::view::inbox::{Answer, Request};
use crate::{lookup, render, terminal};

#[derive(clap::Args)]
#[command(after_help = APPROVE_EXAMPLES)]
pub struct Approve {
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
#[command(after_help = DENY_EXAMPLES)]
pub struct Deny {
    #[command(flatten)]
    subject: Subject,
    /// What the agent is told
    reason: Vec<String>,
}

#[derive(clap::Args)]
#[command(after_help = REPLY_EXAMPLES)]
pub struct Reply {
    #[command(flatten)]
    subject: Subject,
    /// What the agent is told
    #[arg(required = true)]
    text: Vec<String>,
}

#[derive(clap::Args)]
struct Subject {
    /// The request's id, as `withy inbox` shows it
    id: String,
    /// Give the same answer to this exact call, by any task, for the rest of the run
    #[arg(long)]
    for_run: bool,
    /// Print the answered request as JSON
    #[arg(long)]
    json: bool,
}

const APPROVE_EXAMPLES: &str = "\
Examples:
  withy approve p7wq4d
  withy approve p7wq4d --for-run";

const DENY_EXAMPLES: &str = "\
Examples:
  withy deny p7wq4d
  withy deny p7wq4d --for-run \"use the test database\"";

const REPLY_EXAMPLES: &str = "\
Examples:
  withy answer p7wq4d \"Use semicolons, as the old export does\"";

impl Reply {
    pub async fn execute(self) -> Result<()> {
        let answer = Answer::to_question(&self.text.join(" "));
        let answer =
            answer.map_err(|why| Error::new(why).hint("`withy steer` takes a longer message"))?;
        self.subject.answer(answer).await
    }
}

impl Approve {
    pub async fn execute(self) -> Result<()> {
        self.subject.decide(true, String::new()).await
    }
}

impl Deny {
    pub async fn execute(self) -> Result<()> {
        self.subject.decide(false, self.reason.join(" ")).await
    }
}

impl Subject {
    async fn decide(self, is_approved: bool, reason: String) -> Result<()> {
        self.answer(Answer { is_approved, for_run: false, reason, is_to_question: false }).await
    }

    async fn answer(self, answer: Answer) -> Result<()> {
        let repository = lookup::repository_if_any().await?;
        let answer = Answer { for_run: self.for_run, ..answer };
        let client = client::connect(&lookup::home(repository.as_ref())?).await?;
        if let Some(Repository { id, .. }) = repository.filter(|_| !answer.is_to_question)
            && client
                .notices(&id)
                .await
                .is_ok_and(|it| it.notes.iter().any(|note| note.id == self.id))
        {
            let (verb, change) = if answer.is_approved {
                ("Kept", Change::Keep(self.id))
            } else {
                ("Forgot", Change::Forget(self.id))
            };
            let changed = client.change_memory(&id, change).await?;
            return terminal::show_either(self.json, &changed, |page| {
                render::memory::changed(page, verb, &changed)
            });
        }
        let answered = client.answer(&self.id, &answer).await;
        let request = answered.map_err(|error| match error {
            ClientError::NotFound(_) => {
                Error::new(error).hint("`withy inbox` lists those that are open")
            }
            _ => error.into(),
        })?;
        if self.json {
            return terminal::show_json(&request.to_json());
        }
        let Request { run, task, tool, .. } = &request;
        let done = match answer.is_approved {
            _ if request.is_question() => format!("Answered {task}'s question"),
            true => format!("Approved {task}'s call of {tool}"),
            false => format!("Denied {task}'s call of {tool}"),
        };
        let extent = if self.for_run { "for the rest of" } else { "once in" };
        terminal::show_line(&format!("{done}, {extent} run {run}."))
    }
}
