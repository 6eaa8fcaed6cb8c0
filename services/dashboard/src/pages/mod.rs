//! The pages. Each has one URL, which returns HTML, or a stream of events to a client that asks for one.

mod attention;
mod diff;
pub mod fleet;
mod graph;
pub mod inbox;
mod live;
mod look;
mod markdown;
pub mod memory;
mod paging;
pub mod run;
pub mod runs;
pub mod task;
mod timeline;
mod transcript;

use askama::Template;
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap};
use axum::response::Response;
use withy_client::ClientError;
use withy_client::view::background::Notices;
use withy_client::view::{Run, RunStatus};

use withy_proto::v1::RunFilter;

use crate::access::{self, Visitor};
use crate::guard;
use crate::html::{sentence, whole};

const MAX_IN_INBOX: u32 = 500;

pub trait Page: Send + 'static {
    /// `all` has the runs that may need the visitor, without their tasks.
    fn draw(
        &mut self,
        visitor: &Visitor,
        all: &Listing,
    ) -> impl Future<Output = Result<Drawn, ClientError>> + Send;
}

pub struct Listing {
    runs: Vec<Run>,

    notices: Notices,
}

pub struct Drawn {
    title: String,
    html: String,
    /// The run that the page is about.
    run: Option<Run>,
}

#[derive(Template)]
#[template(path = "app.html")]
struct App<'a> {
    page: &'a Drawn,
    waiting: usize,
    place: &'a str,
    token: Option<&'a str>,
    is_admin: bool,
}

#[derive(Template)]
#[template(path = "document.html")]
struct Document<'a> {
    app: &'a str,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    title: &'static str,
    text: String,
    /// Whether the error is transient, so that the page should wait for the coordinator.
    may_pass: bool,
}

/// Returns the page's live HTML, and the running runs whose requests should wait for this visitor: the visitor's own, and the one
/// that the page is about.
pub async fn draw(
    page: &mut impl Page,
    visitor: &Visitor,
) -> Result<(String, Vec<Run>), ClientError> {
    let filter = RunFilter { is_in_inbox: true, limit: MAX_IN_INBOX, ..RunFilter::default() };
    let runs = visitor.client.some_runs(visitor.repository(), filter).await?.runs;
    let all = Listing { runs, notices: visitor.client.notices(visitor.repository()).await? };
    let page = page.draw(visitor, &all).await?;
    let place = visitor.dashboard.checkout().map_or("", |checkout| &checkout.name);
    let app = App {
        page: &page,
        waiting: attention::items(&all).len(),
        place,
        token: visitor.token_name(),
        is_admin: visitor.is_admin(),
    };
    let html = app.to_string();
    let own = all.runs.into_iter().filter(|run| {
        run.owner.as_deref() == visitor.token_name()
            && page.run.as_ref().is_none_or(|it| it.id != run.id)
    });
    Ok((
        html,
        page.run
            .clone()
            .into_iter()
            .chain(own)
            .filter(|run| run.status == RunStatus::Running)
            .collect(),
    ))
}

async fn respond(mut page: impl Page, visitor: Visitor, headers: &HeaderMap) -> Response {
    if guard::text(headers, header::ACCEPT) == Some("text/event-stream") {
        return live::follow(page, visitor);
    }
    let (status, title, error) = match draw(&mut page, &visitor).await {
        Ok((app, _)) => return whole(StatusCode::OK, &Document { app: &app }),
        Err(error @ ClientError::Forbidden(_)) => {
            visitor.sign_out();
            return access::ask_to_sign_in(&visitor.dashboard, &sentence(&error));
        }
        Err(error @ ClientError::NotFound(_)) => (StatusCode::NOT_FOUND, "Not found", error),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, "Can't show this page", error),
    };
    whole(
        status,
        &Problem { title, text: sentence(&error), may_pass: status != StatusCode::NOT_FOUND },
    )
}

pub async fn missing(_: Visitor) -> Response {
    whole(
        StatusCode::NOT_FOUND,
        &Problem { title: "Not found", text: "There is no such page.".to_owned(), may_pass: false },
    )
}
