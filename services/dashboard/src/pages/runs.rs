//! Every run, with what needs a person at the top.

use askama::Template;
use axum::extract::Query;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use withy_client::view::{Run, RunStatus};
use withy_client::{ClientError, Listed, words};
use withy_proto::v1::RunFilter;

use super::attention::{self, Item};
use super::paging::{self, Paging};
use super::{Drawn, Listing, Page, look};
use crate::access::Visitor;

/// How many inbox items this page shows. The rest are on the inbox page.
const SHOWN_ITEMS: usize = 3;
const STATUSES: [RunStatus; 6] = [
    RunStatus::Running,
    RunStatus::Paused,
    RunStatus::Succeeded,
    RunStatus::Partial,
    RunStatus::Failed,
    RunStatus::Cancelled,
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Runs {
    page: usize,
    q: String,
    status: String,
    mine: bool,
}

#[derive(Template)]
#[template(path = "runs.html")]
struct Body<'a> {
    items: Vec<Item<'a>>,
    more_items: usize,
    runs: Vec<Run>,
    choice: &'a Runs,
    paging: Paging,
    unreadable: &'a [String],
    /// On a team's server, the runs whose repository and settings a new one can take.
    patterns: Option<Vec<Run>>,
    /// The repositories that the forge service has fresh clones of.
    cloned: Vec<&'a str>,
    may_start: bool,
}

pub async fn show(visitor: Visitor, Query(page): Query<Runs>, headers: HeaderMap) -> Response {
    super::respond(page, visitor, &headers).await
}

impl Page for Runs {
    async fn draw(&mut self, visitor: &Visitor, all: &Listing) -> Result<Drawn, ClientError> {
        // A plan that is being edited must not be pushed off the page.
        let (items, more): (Vec<_>, Vec<_>) = attention::items(all)
            .into_iter()
            .enumerate()
            .partition(|(place, item)| *place < SHOWN_ITEMS || item.is_plan());
        let items = items.into_iter().map(|(_, item)| item).collect();
        let more_items = more.len();
        let filter = RunFilter {
            words: self.q.clone(),
            status: STATUSES.into_iter().find(|it| it.as_str() == self.status).map(Into::into),
            is_own: self.mine,
            offset: self
                .page
                .saturating_sub(1)
                .saturating_mul(paging::SIZE)
                .try_into()
                .unwrap_or(u32::MAX),
            limit: paging::SIZE as u32,
            ..RunFilter::default()
        };
        let Listed { mut runs, total, unreadable } =
            visitor.client.some_runs(visitor.repository(), filter).await?;
        runs.sort_by_key(|run| run.status.has_ended());
        let fields = [
            ("q", &*self.q),
            ("status", &self.status),
            ("mine", if self.mine { "true" } else { "false" }),
        ];
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let paging = Paging::new(total, self.page, format!("/?{query}&"));
        let is_hosted = visitor.dashboard.checkout().is_none();
        let templates = if is_hosted { visitor.client.templates().await? } else { Vec::new() };
        let cloned = Vec::from_iter(templates.iter().map(crate::starter::name_of));
        let latest = RunFilter { is_own: true, is_latest: true, ..RunFilter::default() };
        let mut patterns =
            if is_hosted { Some(visitor.client.some_runs("", latest).await?.runs) } else { None };
        if let Some(runs) = &mut patterns {
            runs.retain(|run| {
                !cloned.contains(&run.repository_name.as_deref().unwrap_or_default())
            });
        }
        let body = Body {
            items,
            more_items,
            runs,
            paging,
            unreadable: &unreadable,
            choice: self,
            may_start: patterns.as_ref().is_none_or(|it| !it.is_empty()) || !cloned.is_empty(),
            cloned,
            patterns,
        };
        Ok(Drawn { title: "Runs".to_owned(), html: body.to_string(), run: None })
    }
}
