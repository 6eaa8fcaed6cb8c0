//! A server's workers, its queue and its spend, for an administrator.

use std::time::Duration;

use askama::Template;
use axum::http::HeaderMap;
use axum::response::Response;
use withy_client::view::fleet::{by_person, by_repository, why_idle};
use withy_client::{ClientError, words};
use withy_proto::v1;

use super::{Drawn, Listing, Page, look};
use crate::access::Visitor;

const SHOWN_JOBS: usize = 50;

struct Fleet;

#[derive(Template)]
#[template(path = "fleet.html")]
struct Body(v1::Fleet);

pub async fn show(visitor: Visitor, headers: HeaderMap) -> Response {
    if visitor.is_admin() {
        super::respond(Fleet, visitor, &headers).await
    } else {
        super::missing(visitor).await
    }
}

impl Page for Fleet {
    async fn draw(&mut self, visitor: &Visitor, _: &Listing) -> Result<Drawn, ClientError> {
        Ok(Drawn {
            title: "Fleet".to_owned(),
            html: Body(visitor.client.fleet().await?).to_string(),
            run: None,
        })
    }
}

fn time(job: &v1::FleetJob) -> String {
    look::length(Duration::from_secs(job.seconds))
}
