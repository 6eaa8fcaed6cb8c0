//! What is remembered about a repository.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::Query;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use withy_client::view::background::{Archived, Note};
use withy_client::{ClientError, clean};

use super::paging::{self, Paging};
use super::{Drawn, Listing, Page};
use crate::access::Visitor;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// On a team's server, a repository's id.
    of: String,
    q: String,
    page: usize,
}

#[derive(Template)]
#[template(path = "memory.html")]
struct Body<'a> {
    repository: &'a str,
    /// Names by id.
    repositories: BTreeMap<&'a str, &'a str>,
    query: &'a str,
    notes: Vec<Note>,
    reports: Vec<Archived>,
    paging: Paging,
}

pub async fn show(visitor: Visitor, Query(page): Query<Memory>, headers: HeaderMap) -> Response {
    super::respond(page, visitor, &headers).await
}

impl Page for Memory {
    async fn draw(&mut self, visitor: &Visitor, _: &Listing) -> Result<Drawn, ClientError> {
        let filter = withy_proto::v1::RunFilter { is_latest: true, ..Default::default() };
        let latest = visitor.client.some_runs(visitor.repository(), filter).await?.runs;
        let named = latest
            .iter()
            .filter_map(|run| Some((run.repository.as_str(), run.repository_name.as_deref()?)));
        let repositories: BTreeMap<_, _> = named.collect();
        let chosen =
            repositories.get_key_value(self.of.as_str()).or(repositories.first_key_value());
        let repository = chosen.map_or(visitor.repository(), |(id, _)| id);
        let (notes, reports) = match repository {
            "" => Default::default(),
            _ => visitor
                .client
                .memory(repository, &self.q, None)
                .await
                .map(|found| (found.notes, found.reports))?,
        };
        let query = String::from_iter(url::form_urlencoded::byte_serialize(self.q.as_bytes()));
        let (notes, paging) =
            paging::cut(notes, self.page, format!("/memory?of={repository}&q={query}&"));
        let html =
            Body { repository, repositories, query: &self.q, notes, reports, paging }.to_string();
        Ok(Drawn { title: "Memory".to_owned(), html, run: None })
    }
}
