//! Receives webhooks. A webhook only makes the service poll the forge sooner, so its content is never trusted.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Notify;

/// GitHub's own limit.
const MAX_BYTES: usize = 25 << 20;

pub struct Bell {
    /// As OWNER/NAME.
    pub repository: String,
    pub secret: Option<String>,
    pub rung: Notify,
}

pub async fn serve(listener: TcpListener, bells: Vec<Arc<Bell>>) -> std::io::Result<()> {
    let router =
        Router::new().route("/webhook", post(ring)).layer(DefaultBodyLimit::max(MAX_BYTES));
    axum::serve(listener, router.with_state(Arc::from(bells))).await
}

async fn ring(
    State(bells): State<Arc<[Arc<Bell>]>>,
    headers: HeaderMap,
    body: Bytes,
) -> StatusCode {
    let signature =
        headers.get("x-hub-signature-256").and_then(|it| it.to_str().ok()).unwrap_or_default();
    let mut secrets = Vec::from_iter(bells.iter().filter_map(|bell| bell.secret.as_deref()));
    secrets.dedup();
    let Some(secret) = secrets.into_iter().find(|it| withy_forge::is_signed(it, signature, &body))
    else {
        return StatusCode::UNAUTHORIZED;
    };
    let event: Value = serde_json::from_slice(&body).unwrap_or_default();
    let name = event["repository"]["full_name"].as_str().unwrap_or_default();
    let meant = bells.iter().filter(|bell| {
        bell.secret.as_deref() == Some(secret) && bell.repository.eq_ignore_ascii_case(name)
    });
    meant.for_each(|bell| bell.rung.notify_one());
    StatusCode::NO_CONTENT
}
