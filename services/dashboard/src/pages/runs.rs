//! Every run, with what needs a person at the top.

use std::collections::HashSet;

use askama::Template;
use axum::extract::Query;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use withy_client::view::Run;
use withy_client::{ClientError, words};

use super::attention::{self, Item};
use super::paging::{self, Paging};
use super::{Drawn, Listing, Page, look};
use crate::access::Visitor;

/// The rest are in the inbox.
const SHOWN_ITEMS: usize = 3;

#[derive(Deserialize)]
pub struct Runs {
    #[serde(default)]
    page: usize,
}

#[derive(Template)]
#[template(path = "runs.html")]
struct Body<'a> {
    items: Vec<Item<'a>>,
    more_items: usize,
    runs: Vec<&'a Run>,
    paging: Paging,
    unreadable: &'a [String],
    /// On a team's server, the runs whose repository and settings a new one can take.
    patterns: Option<Vec<&'a Run>>,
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
        let mut runs = Vec::from_iter(&all.runs);
        runs.sort_by_key(|run| run.status.has_ended());
        let (runs, paging) = paging::cut(runs, self.page, "/?".to_owned());
        let is_hosted = visitor.dashboard.checkout().is_none();
        let templates = if is_hosted { visitor.client.templates().await? } else { Vec::new() };
        let cloned = Vec::from_iter(templates.iter().map(crate::starter::name_of));
        let mut patterns = is_hosted.then(|| latest_own_runs(&all.runs, visitor.token_name()));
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
            unreadable: &all.unreadable,
            may_start: patterns.as_ref().is_none_or(|it| !it.is_empty()) || !cloned.is_empty(),
            cloned,
            patterns,
        };
        Ok(Drawn { title: "Runs".to_owned(), html: body.to_string(), run: None })
    }
}

/// The token's latest run in each repository, of those that began from a commit of its own checkout.
fn latest_own_runs<'a>(runs: &'a [Run], token: Option<&str>) -> Vec<&'a Run> {
    let mut seen = HashSet::new();
    let own = runs.iter().filter(|run| {
        run.owner.as_deref() == token && !run.is_base_dirty && run.continues.is_none()
    });
    own.filter(|run| seen.insert(&run.repository)).collect()
}
