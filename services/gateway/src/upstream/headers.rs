//! The headers that cross the gateway. A name that ends in `-` stands for all that begin with it.

use axum::http::header::ACCEPT_ENCODING;
use axum::http::{HeaderMap, HeaderValue};

use super::redact::Redactor;

/// Codex's own headers are included, since they belong with the content of its requests.
const TO_PROVIDER: &[&str] = &[
    "accept",
    "anthropic-",
    "content-type",
    "openai-beta",
    "originator",
    "session-id",
    "session_id",
    "thread-id",
    "user-agent",
    "version",
    "x-app",
    "x-client-request-id",
    "x-codex-",
    "x-openai-",
    "x-stainless-",
];
/// These select the account that pays, which a job may not choose.
const OF_PAYER: [&str; 2] = ["anthropic-workspace-id", "anthropic-organization-id"];
const TO_CLIENT: &[&str] = &[
    "anthropic-ratelimit-",
    "cache-control",
    "content-type",
    "request-id",
    "retry-after",
    "retry-after-ms",
    "x-codex-",
    "x-ratelimit-",
    "x-reasoning-included",
    "x-request-id",
    "x-should-retry",
];

pub(super) fn for_provider(headers: &HeaderMap) -> HeaderMap {
    let mut kept = keep(headers, TO_PROVIDER, |_| true);
    for name in OF_PAYER {
        kept.remove(name);
    }
    // A compressed reply could not be metered.
    kept.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    kept
}

pub(super) fn for_client(headers: &HeaderMap, redactor: &Redactor) -> HeaderMap {
    keep(headers, TO_CLIENT, |value| !redactor.finds_key(value.as_bytes()))
}

fn keep(headers: &HeaderMap, names: &[&str], is_safe: impl Fn(&HeaderValue) -> bool) -> HeaderMap {
    let is_listed = |name: &str| {
        names
            .iter()
            .any(|known| name == *known || (known.ends_with('-') && name.starts_with(known)))
    };
    let kept = headers.iter().filter(|(name, value)| is_listed(name.as_str()) && is_safe(value));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
