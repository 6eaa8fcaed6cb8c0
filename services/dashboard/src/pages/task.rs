//! One task: what it was told, what it does, what it has changed, and its claims beside the facts.

use askama::Template;
use axum::extract::{Path, Query};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde::Deserialize;
use withy_client::view::{Check, Duty, Run, Task, TaskStatus};
use withy_client::{ClientError, clean, words};
use withy_run::Action;
use withy_run::transcript::{Finish, TodoStatus};

use super::attention::{self, RunItem};
use super::diff::{Cached, View};
use super::transcript::Transcript;
use super::{Drawn, Listing, Page, look, markdown};
use crate::access::Visitor;

const TABS: [(&str, &str); 4] =
    [("transcript", "Transcript"), ("changes", "Changes"), ("check", "Check"), ("brief", "Brief")];
/// How many files are listed on each side of the claims.
const NAMED: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    tab: String,
    /// The first entry to show. With none, the page follows the end.
    from: Option<u64>,
    split: bool,
    context: Option<u32>,
}

struct TaskPage {
    run: String,
    task: String,
    choice: Choice,
    transcript: Option<Transcript>,
    diff: Cached,
}

#[derive(Template)]
#[template(path = "task.html")]
struct Body<'a> {
    run: &'a Run,
    task: &'a Task,
    planned: &'a withy_run::Task,
    items: Vec<RunItem<'a>>,
    tab: &'a str,
    transcript: &'a Transcript,
    diff: String,
}

pub async fn show(
    visitor: Visitor,
    Path((run, task)): Path<(String, String)>,
    Query(choice): Query<Choice>,
    headers: HeaderMap,
) -> Response {
    super::respond(
        TaskPage { run, task, choice, transcript: None, diff: Cached::default() },
        visitor,
        &headers,
    )
    .await
}

impl Page for TaskPage {
    async fn draw(&mut self, visitor: &Visitor, _: &Listing) -> Result<Drawn, ClientError> {
        let client = &visitor.client;
        let run = visitor.run(&self.run).await?;
        let known = self.transcript.as_ref().map(|known| known.bytes);
        let detail = client.task_detail(&run, &self.task, self.choice.from, known).await?;
        if let Some(excerpt) = detail.excerpt {
            self.transcript = Some(Transcript::new(&excerpt));
        }
        let task = run.tasks.iter().find(|task| task.id == detail.planned.id.as_str());
        let (task, transcript) =
            task.zip(self.transcript.as_ref()).ok_or(ClientError::Unreadable { what: "a task" })?;
        let (tab, _) = TABS.into_iter().find(|(tab, _)| *tab == self.choice.tab).unwrap_or(TABS[0]);
        let commit = detail
            .snapshot
            .or(task.commit.as_ref().map(ToString::to_string))
            .filter(|_| tab == "changes");
        let view = View {
            address: "?tab=changes".to_owned(),
            is_split: self.choice.split,
            is_whole: false,
            context: self.choice.context,
        };
        let diff = self.diff.of(client, (&run, Some(&task.id)), commit, &view).await?;
        let mut items = attention::of(&run, true);
        items.retain(|item| item.is_request_of(&task.id));
        let html = Body { run: &run, task, planned: &detail.planned, items, tab, transcript, diff }
            .to_string();
        Ok(Drawn { title: task.id.clone(), html, run: Some(run) })
    }
}

pub async fn picture(
    visitor: Visitor,
    Path((run, task, name)): Path<(String, String, String)>,
) -> Response {
    let found = async { visitor.client.picture(&visitor.run(&run).await?, &task, &name).await };
    match found.await {
        Ok(picture) => {
            let kind =
                if picture.data.starts_with(b"\x89PNG") { "image/png" } else { "image/jpeg" };
            ([(CONTENT_TYPE, kind)], picture.data).into_response()
        }
        Err(_) => super::missing(visitor).await,
    }
}

impl Body<'_> {
    fn may_steer(&self) -> bool {
        self.planned.model().is_some() && !self.task.status.has_ended()
    }

    /// A sentence on how the task's work did in the check.
    fn verdict(&self) -> &'static str {
        match (self.task.status, &self.run.check) {
            (TaskStatus::CheckFailed, _) => "A check failed with this work in the tree.",
            (_, Check::Unchecked) => "The run has no check, so this work is unchecked.",
            (TaskStatus::Merged, _) => "The check passed with this work in the tree.",
            _ if self.task.check_output.is_some() => "The check failed with this work in the tree.",
            _ => "The check has not been run on this work.",
        }
    }

    /// Whether git shows a change to a file or folder that the agent has named.
    fn is_confirmed_by_git(&self, claimed: &str) -> bool {
        let claimed = claimed.trim().trim_start_matches("./");
        self.task.files.iter().any(|file| std::path::Path::new(&file.path).starts_with(claimed))
    }
}
