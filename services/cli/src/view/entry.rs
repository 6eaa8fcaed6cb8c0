//! One thing in the inbox.

use serde_json::{Value, json};
use withy_client::Listed;
use withy_proto::v1::RunFilter;

use super::background::{Alert, Note};
use super::inbox::Request;
use super::{Run, RunStatus};
use crate::client::{Client, ClientError};

pub enum Entry {
    Request(Request),
    /// The run of a `[[loop]]` that has ended or paused.
    Result(Box<Run>),
    Note(Note),
    Alert(Alert),
}

impl Entry {
    pub async fn all(client: &Client, repository: &str) -> Result<Vec<Self>, ClientError> {
        let (requests, Listed { runs, .. }, notices) = tokio::try_join!(
            client.requests(repository),
            client.some_runs(repository, RunFilter { is_in_inbox: true, ..RunFilter::default() }),
            client.notices(repository)
        )?;

        let is_stuck =
            |run: &Run| run.overall_status() == RunStatus::Paused && schedule(run).is_some();
        let results = runs.into_iter().filter(|run| run.result_of().is_some() || is_stuck(run));
        let of_runs = requests
            .into_iter()
            .map(Self::Request)
            .chain(results.map(|run| Self::Result(run.into())));
        Ok(of_runs
            .chain(notices.notes.into_iter().map(Self::Note))
            .chain(notices.alerts.into_iter().map(Self::Alert))
            .collect())
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Request(_) => "request",
            Self::Result(_) => "result",
            Self::Note(_) => "note",
            Self::Alert(_) => "alert",
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Request(Request { id, .. }) | Self::Note(Note { id, .. }) => id,
            Self::Result(run) => &run.id,
            Self::Alert(alert) => &alert.subject,
        }
    }

    /// One sentence, with nothing in it that an agent wrote.
    pub fn headline(&self) -> String {
        match self {
            Self::Request(Request { run, task, .. }) => {
                format!("The task {task} of run {run} waits for your answer.")
            }
            Self::Result(run) => match (schedule(run).unwrap_or_default(), &run.conclusion) {
                (name, Some(conclusion)) => {
                    format!("The loop {name} has ended with run {}: {conclusion}.", run.id)
                }
                (name, None) => format!("The loop {name} has paused, in run {}.", run.id),
            },
            Self::Note(note) => format!(
                "The note {} needs your approval, because its agent had read outside content.",
                note.id
            ),
            Self::Alert(Alert { subject, text }) => {
                format!("A health check of the {subject} has failed: {text}.")
            }
        }
    }

    pub fn to_json(&self) -> Value {
        let mut value = match self {
            Self::Request(request) => request.to_json(),
            Self::Result(run) => {
                json!({"run": run.id, "schedule": schedule(run), "head": run.head.as_str(), "conclusion": run.conclusion})
            }
            Self::Note(note) => json!(note),
            Self::Alert(alert) => json!(alert),
        };
        (value["id"], value["kind"]) = (self.id().into(), self.kind().into());
        value
    }
}

fn schedule(run: &Run) -> Option<&str> {
    run.round.as_ref()?.schedule.as_deref()
}
