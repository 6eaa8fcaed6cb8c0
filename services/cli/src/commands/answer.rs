//! `approve`, `deny` and `answer`.

use withy_checkout::Repository;
use withy_run::Pause;

use super::resume;
use crate::client::{self, ClientError};
use crate::error::{Error, Exit, Result};
use crate::render::next_steps;
use crate::terminal::Tone;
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
    /// The reason to give the agent
    reason: Vec<String>,
}

#[derive(clap::Args)]
#[command(after_help = REPLY_EXAMPLES)]
pub struct Reply {
    #[command(flatten)]
    subject: Subject,
    /// Your answer to the agent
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
        self.subject.answer(answer).await.map(drop)
    }
}

impl Approve {
    /// Approves the request, and resumes the run if it had paused for this request alone.
    pub async fn execute(self) -> Result<Exit> {
        let json = self.subject.json;
        match self.subject.decide(true, String::new()).await? {
            Some(run) => Box::pin(resume::Args::of(&run, json).execute()).await,
            None => Ok(Exit::Success),
        }
    }
}

impl Deny {
    pub async fn execute(self) -> Result<()> {
        self.subject.decide(false, self.reason.join(" ")).await.map(drop)
    }
}

impl Subject {
    async fn decide(self, is_approved: bool, reason: String) -> Result<Option<String>> {
        self.answer(Answer { is_approved, for_run: false, reason, is_to_question: false }).await
    }

    /// Sends the answer. Returns the run's id if the caller should resume it, and in that case prints nothing.
    async fn answer(self, answer: Answer) -> Result<Option<String>> {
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
            })
            .map(|()| None);
        }
        let answered = client.answer(&self.id, &answer).await;
        let request = answered.map_err(|error| match error {
            ClientError::NotFound(_) => {
                Error::new(error).hint("`withy inbox` lists the open requests")
            }
            _ => error.into(),
        })?;
        let is_free = request.is_about_tests()
            && client.run(None, &request.run).await?.pause == Some(Pause::Answered);
        if is_free && answer.is_approved {
            return Ok(Some(request.run));
        }
        terminal::show_either(self.json, &request.to_json(), |page| {
            page.line(Tone::Plain, &what_was_done(&request, &answer));
            if is_free {
                next_steps(page, &[(format!("withy resume {}", request.run), "continue the run")]);
            }
        })?;
        Ok(None)
    }
}

fn what_was_done(request @ Request { run, task, tool, .. }: &Request, answer: &Answer) -> String {
    let verb = if answer.is_approved { "Approved" } else { "Denied" };
    let extent = if answer.for_run { "for the rest of" } else { "once in" };
    match request {
        _ if request.is_about_tests() => {
            format!("{verb} {task}'s change to the tests, in run {run}.")
        }
        _ if request.is_question() => format!("Answered {task}'s question, {extent} run {run}."),
        _ => format!("{verb} {task}'s call of {tool}, {extent} run {run}."),
    }
}
