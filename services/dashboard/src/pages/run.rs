//! One run: its graph, its timeline, its train and its spend, or what it has changed.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::extract::{Path, Query};
use axum::http::HeaderMap;
use axum::response::Response;
use jiff::Timestamp;
use serde::Deserialize;
use withy_client::view::detail::RunDetail;
use withy_client::view::{Check, Run, RunStatus, Task, TaskStatus};
use withy_client::{ClientError, clean, words};

use super::attention::{self, RunItem};
use super::diff::{Cached, View};
use super::graph::Graph;
use super::paging::{self, Paging};
use super::timeline::Timeline;
use super::{Drawn, Listing, Page, look, markdown};
use crate::access::Visitor;

/// How many tasks a side card lists.
const NAMED: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    tab: String,
    /// The state of the tasks to list. Empty means all.
    only: String,
    page: usize,
    split: bool,
    whole: bool,
    context: Option<u32>,
}

struct RunPage {
    id: String,
    choice: Choice,
    diff: Cached,
}

#[derive(Template)]
#[template(path = "run.html")]
struct Frame<'a> {
    run: &'a Run,
    trace_url: Option<String>,
    items: Vec<RunItem<'a>>,
    shows_changes: bool,
    /// Whether the visitor may end the run, and apply or publish its result.
    is_owner: bool,
    has_checkout: bool,
    /// The feedback run that continues this one.
    later: Option<String>,
    content: &'a str,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    run: &'a Run,
    detail: &'a RunDetail,
    graph: Graph<'a>,
    timeline: Timeline<'a>,
    /// How many tasks are in each state.
    states: BTreeMap<&'static str, usize>,
    only: &'a str,
    tasks: Vec<&'a Task>,
    paging: Paging,
}

pub async fn show(
    visitor: Visitor,
    Path(id): Path<String>,
    Query(choice): Query<Choice>,
    headers: HeaderMap,
) -> Response {
    super::respond(RunPage { id, choice, diff: Cached::default() }, visitor, &headers).await
}

impl Page for RunPage {
    async fn draw(&mut self, visitor: &Visitor, _: &Listing) -> Result<Drawn, ClientError> {
        let detail = visitor.client.run_detail(visitor.repository(), &self.id).await?;
        let run = &detail.run;
        let shows_changes = self.choice.tab == "changes";
        let filter = withy_proto::v1::RunFilter { words: run.id.clone(), ..Default::default() };
        let mut named = visitor.client.some_runs(&run.repository, filter).await?.runs.into_iter();
        let later = named
            .find(|it| it.continues.as_ref() == Some(&run.id) && it.round.is_none())
            .map(|it| it.id);
        let content = match shows_changes {
            true => {
                let Choice { split, whole, context, .. } = self.choice;
                let view = View {
                    address: format!("/runs/{}?tab=changes", run.id),
                    is_split: split,
                    is_whole: whole,
                    context,
                };
                self.diff
                    .of(&visitor.client, (run, None), Some(run.head.to_string()), &view)
                    .await?
            }
            false => Overview::new(&detail, &self.choice).to_string(),
        };
        let viewer =
            visitor.dashboard.checkout().and_then(|checkout| checkout.trace_viewer.as_ref());
        let trace_url =
            run.trace_url.clone().or_else(|| Some(format!("{}{}", viewer?, run.trace_id)));
        let trace_url =
            trace_url.filter(|url| url.starts_with("http://") || url.starts_with("https://"));
        let html = Frame {
            run,
            trace_url,
            items: attention::of(run, true),
            shows_changes,
            is_owner: visitor.is_admin() || run.owner.as_deref() == visitor.token_name(),
            has_checkout: visitor.dashboard.checkout().is_some(),
            later,
            content: &content,
        }
        .to_string();
        Ok(Drawn { title: look::title(run), html, run: Some(detail.run) })
    }
}

impl<'a> Overview<'a> {
    fn new(detail: &'a RunDetail, Choice { only, page, .. }: &'a Choice) -> Self {
        let run = &detail.run;
        let mut states = BTreeMap::new();
        run.tasks
            .iter()
            .for_each(|task| *states.entry(look::of_task(run, task).word).or_default() += 1);
        let only = states.get_key_value(only.as_str()).map_or("", |(word, _)| word);
        let mut tasks = Vec::from_iter(
            run.tasks
                .iter()
                .filter(|task| only.is_empty() || look::of_task(run, task).word == only),
        );
        // Rows keep their order, unless there are several pages: then the urgent ones go first.
        if tasks.len() > paging::SIZE {
            let urgency = |task: &&Task| {
                ["ask", "bad", "warn", "busy", "idle", "good"]
                    .iter()
                    .position(|tone| *tone == look::of_task(run, task).tone)
            };
            tasks.sort_by_cached_key(urgency);
        }
        let (tasks, paging) = paging::cut(tasks, *page, format!("/runs/{}?only={only}&", run.id));
        Self {
            run,
            detail,
            graph: Graph::new(run),
            timeline: Timeline::new(detail),
            states,
            only,
            tasks,
            paging,
        }
    }

    /// The tasks whose work is being checked, if a check is running.
    fn in_check(&self) -> Option<&'a [String]> {
        let open =
            self.detail.leases.iter().find(|lease| lease.is_check && lease.ended.is_none())?;
        Some(&open.tasks)
    }

    /// The tasks that wait to land, or have been sent back. Those with a reason come first.
    fn train(&self) -> Vec<&'a Task> {
        let is_sent_back = |task: &Task| {
            matches!(task.status, TaskStatus::Pending | TaskStatus::Running)
                && task.reason.is_some()
        };
        let mut tasks = Vec::from_iter(
            self.run.counted().filter(|task| task.status.is_waiting() || is_sent_back(task)),
        );
        tasks.sort_by_key(|task| task.reason.is_none());
        tasks
    }

    fn agents(&self) -> Vec<&'a Task> {
        self.tasks.iter().copied().filter(|task| task.tally.brief_tokens > 0).collect()
    }

    /// The input tokens of all agents, and the tokens of their reports.
    fn kept_and_passed(&self) -> (u64, u64) {
        let agents = self.run.tasks.iter().filter(|task| task.tally.brief_tokens > 0);
        (self.run.usage.input_tokens, agents.map(|task| task.tally.report_tokens).sum())
    }
}

fn changed_files(run: &Run) -> String {
    let merged = run.tasks.iter().filter(|task| task.status == TaskStatus::Merged);
    let paths = BTreeSet::from_iter(merged.flat_map(|task| &task.files).map(|file| &file.path));
    let paths = Vec::from_iter(paths.into_iter().map(|path| clean::spell_out(path)));
    match paths.len() {
        0 => "No file changed.".to_owned(),
        count => format!("{} changed: {}", words::count(count, "file"), words::list(&paths, NAMED)),
    }
}
