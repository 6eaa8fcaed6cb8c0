//! Keeps a page live: renders it periodically, and sends it whenever it has changed.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{future, stream};
use tokio::time::{sleep, timeout};
use withy_client::{ClientError, Updates};

use super::Page;
use crate::access::Visitor;
use crate::html::sentence;

const PACE: Duration = Duration::from_secs(1);
const PACE_OF_A_RUNNING_RUN: Duration = Duration::from_millis(400);
/// The most runs that one page holds streams for, since a token's open calls are limited.
const MAX_ATTENDED: usize = 10;

struct Feed<P> {
    page: P,
    visitor: Visitor,
    sent: Option<(&'static str, String)>,
    /// The open streams, by run. While one is held, that run's requests wait for this visitor's answer.
    attendance: HashMap<String, Updates>,
}

pub fn follow(page: impl Page, visitor: Visitor) -> Response {
    let feed = Feed { page, visitor, sent: None, attendance: HashMap::new() };
    let events = stream::unfold(feed, async |mut feed| {
        let (name, text) = feed.next().await?;
        // Sent as a JSON string, since an event's data can't preserve every kind of line end.
        let event = Event::default()
            .event(name)
            .data(serde_json::Value::from(text).to_string())
            .retry(PACE);
        Some((Ok::<_, Infallible>(event), feed))
    });
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}

impl<P: Page> Feed<P> {
    /// The next event that differs from the last, or `None` once the visitor is signed out.
    async fn next(&mut self) -> Option<(&'static str, String)> {
        loop {
            if self.sent.is_some() {
                self.rest().await;
            }
            let event = match self.draw().await {
                _ if !self.visitor.is_signed_in() => return None,
                Ok(html) => ("page", html),
                Err(ClientError::Forbidden(_)) => {
                    self.visitor.sign_out();
                    return None;
                }
                Err(ClientError::NotFound(_)) => ("gone", String::new()),
                Err(error) => ("trouble", sentence(&error)),
            };
            if self.sent.as_ref() != Some(&event) {
                return Some(self.sent.insert(event).clone());
            }
        }
    }

    async fn draw(&mut self) -> Result<String, ClientError> {
        let (html, running) = super::draw(&mut self.page, &self.visitor).await?;
        self.attendance.retain(|id, _| running.iter().any(|run| run.id == *id));
        for run in running.iter().take(MAX_ATTENDED) {
            if !self.attendance.contains_key(&run.id) {
                self.attendance
                    .insert(run.id.clone(), self.visitor.client.watch(run, true).await?.1);
            }
        }
        Ok(html)
    }

    async fn rest(&mut self) {
        let pace = if self.attendance.is_empty() { PACE } else { PACE_OF_A_RUNNING_RUN };
        let drain = |(id, mut updates): (String, Updates)| async move {
            let has_ended =
                timeout(pace, async { while let Ok(Some(_)) = updates.next().await {} })
                    .await
                    .is_ok();
            (!has_ended).then_some((id, updates))
        };
        let (open, ()) =
            tokio::join!(future::join_all(self.attendance.drain().map(drain)), sleep(pace));
        self.attendance = open.into_iter().flatten().collect();
    }
}
