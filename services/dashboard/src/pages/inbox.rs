//! The inbox page: everything that needs a person.

use askama::Template;
use axum::extract::Query;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use withy_client::ClientError;

use super::attention::{self, Item};
use super::paging::{self, Paging};
use super::{Drawn, Listing, Page};
use crate::access::Visitor;

#[derive(Deserialize)]
pub struct Inbox {
    #[serde(default)]
    page: usize,
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct Body<'a> {
    items: Vec<Item<'a>>,
    paging: Paging,
}

pub async fn show(visitor: Visitor, Query(page): Query<Inbox>, headers: HeaderMap) -> Response {
    super::respond(page, visitor, &headers).await
}

impl Page for Inbox {
    async fn draw(&mut self, _: &Visitor, all: &Listing) -> Result<Drawn, ClientError> {
        let (items, paging) = paging::cut(attention::items(all), self.page, "/inbox?".to_owned());
        Ok(Drawn { title: "Inbox".to_owned(), html: Body { items, paging }.to_string(), run: None })
    }
}
