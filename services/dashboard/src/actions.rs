//! The handlers of the buttons. Each returns a sentence for the page to show, or a location to go to.

use axum::extract::{Form, Path};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use withy_client::ClientError;
use withy_client::view::background::Change;
use withy_client::view::inbox::Answer;
use withy_client::view::{Duty, Run, RunStatus};
use withy_run::Budget;

use crate::access::Visitor;
use crate::feedback;
use crate::html::sentence;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Pause,
    Resume,
    Cancel,
    Dismiss,
    Accept,
    Retry,
    Steer,
    Approve,
    Deny,
    Answer,
    Replan,
    Feedback,
    Apply,
    Publish,
}

/// The fields of every form. Each uses a few.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    text: String,
    task: String,
    request: String,
    like: String,
    for_run: bool,
    accept_known_failures: bool,
    max_tokens: String,
    max_usd: String,
    /// The comments on lines, as JSON.
    comments: String,
}

pub struct Refusal(String);

pub async fn start(visitor: Visitor, Form(fields): Form<Fields>) -> Result<Response, Refusal> {
    let id = visitor.starter().start(&visitor.client, fields.text(), &fields.like).await?;
    Ok((StatusCode::CREATED, [(LOCATION, format!("/runs/{id}"))]).into_response())
}

pub async fn on_run(
    visitor: Visitor,
    Path((run, action)): Path<(String, Action)>,
    Form(fields): Form<Fields>,
) -> Result<Response, Refusal> {
    let client = &visitor.client;
    let run = &visitor.run(&run).await?;
    let budget = fields.budget()?;
    let said = match action {
        Action::Pause => client.pause(run).await.map(|()| "The run is pausing.")?,
        Action::Cancel => {
            client.cancel(run).await.map(|()| "The run is cancelled. What has landed stays.")?
        }
        Action::Dismiss => client.dismiss(run).await.map(|()| "Dismissed.")?,
        Action::Resume if run.overall_status() != RunStatus::Paused => {
            return Err(format!("the run is not paused, but {}", run.overall_status()).into());
        }
        Action::Resume => "The run has resumed.",
        Action::Accept => {
            client.accept(run, &fields.text()).await.map(|()| "The plan is accepted.")?
        }
        Action::Retry => {
            client.retry(run, &fields.task).await?;
            if !fields.text.trim().is_empty() {
                client.steer(run, &fields.task, fields.text()).await?;
            }
            "The task is being tried again."
        }
        Action::Replan => {
            let supervisor = run
                .tasks
                .iter()
                .find(|it| it.duty == Duty::Supervisor)
                .filter(|_| run.awaits_approval());
            let supervisor =
                supervisor.ok_or("this run has no plan waiting to be accepted".to_owned())?;
            client
                .steer(run, &supervisor.id, fields.text())
                .await
                .map(|()| "It is being planned again.")?
        }
        Action::Feedback | Action::Apply | Action::Publish if !run.overall_status().has_ended() => {
            return Err("the run has not ended".to_owned().into());
        }
        Action::Feedback => {
            let goal = feedback::goal(&fields.text(), &fields.comments)?;
            let whole = client.run(None, &run.id).await?;
            let id = visitor.starter().feedback(client, &whole, goal).await?;
            return Ok((StatusCode::CREATED, [(LOCATION, format!("/runs/{id}?tab=changes"))])
                .into_response());
        }
        Action::Apply => {
            return Ok(visitor
                .starter()
                .apply(client, &client.run(None, &run.id).await?)
                .await?
                .into_response());
        }
        Action::Publish => {
            return Ok(visitor.starter().publish(client, run).await?.into_response());
        }
        Action::Steer => client
            .steer(run, &fields.task, fields.text())
            .await
            .map(|()| "Sent. The agent gets it at its next turn.")?,
        Action::Approve => {
            answer(&visitor, run, &fields, fields.decision(true)).await.map(|()| "Approved.")?
        }
        Action::Deny => {
            answer(&visitor, run, &fields, fields.decision(false)).await.map(|()| "Denied.")?
        }
        Action::Answer => answer(&visitor, run, &fields, Answer::to_question(&fields.text())?)
            .await
            .map(|()| "Answered.")?,
    };
    let is_answer = matches!(action, Action::Approve | Action::Deny);
    let was_last_request = is_answer && run.status == RunStatus::Paused && run.requests.len() == 1;
    if was_last_request
        || matches!(action, Action::Resume | Action::Accept | Action::Retry | Action::Replan)
    {
        if fields.accept_known_failures {
            client.accept_known_failures(run).await?;
        }
        visitor.starter().resume(client, run, budget).await?;
    }
    Ok(said.into_response())
}

pub async fn on_memory(
    visitor: Visitor,
    Path((repository, action)): Path<(String, String)>,
    Form(fields): Form<Fields>,
) -> Result<&'static str, Refusal> {
    let (change, said) = match action.as_str() {
        _ if !["", &repository].contains(&visitor.repository()) => {
            return Err("that is another repository".to_owned().into());
        }
        "pin" => (Change::Pin(fields.text()), "Pinned."),
        "keep" => (Change::Keep(fields.text), "Kept."),
        "forget" => (Change::Forget(fields.text), "Forgotten."),
        _ => return Err("a note can be pinned, kept or forgotten".to_owned().into()),
    };
    Ok(visitor.client.change_memory(&repository, change).await.map(|_| said)?)
}

async fn answer(
    visitor: &Visitor,
    run: &Run,
    fields: &Fields,
    answer: Answer,
) -> Result<(), Refusal> {
    // Check that the request is this run's: the coordinator would accept one from any repository.
    if !run.requests.iter().any(|request| request.id == fields.request) {
        return Err("that request has been answered, or has expired".to_owned().into());
    }
    Ok(visitor.client.answer(&fields.request, &answer).await.map(drop)?)
}

impl Fields {
    /// The `text` field with LF line ends. A browser sends them as CRLF.
    fn text(&self) -> String {
        self.text.replace("\r\n", "\n")
    }

    fn decision(&self, is_approved: bool) -> Answer {
        let reason = if is_approved { String::new() } else { self.text() };
        Answer { is_approved, for_run: self.for_run, reason, is_to_question: false }
    }

    fn budget(&self) -> Result<Budget, String> {
        let [tokens, usd] =
            [&self.max_tokens, &self.max_usd].map(|it| Some(it.trim()).filter(|it| !it.is_empty()));
        Ok(Budget {
            max_tokens: tokens
                .map(Budget::parse_tokens)
                .transpose()
                .map_err(|error| error.to_string())?,
            max_usd: usd.map(Budget::parse_usd).transpose().map_err(|error| error.to_string())?,
        })
    }
}

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self(why)
    }
}

impl From<ClientError> for Refusal {
    fn from(error: ClientError) -> Self {
        Self(error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::UNPROCESSABLE_ENTITY, sentence(&self.0)).into_response()
    }
}
