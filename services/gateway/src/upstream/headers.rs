//! The headers that cross the gateway. A name that ends in `-` stands for all that begin with it.

use axum::http::header::ACCEPT_ENCODING;
use axum::http::{HeaderMap, HeaderValue};

use super::redact::Redactor;

/// None of these says who is calling or who pays.
const TO_PROVIDER: &[&str] = &[
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "content-type",
    "openai-beta",
    "user-agent",
    "x-app",
    "x-stainless-",
];
const TO_CLIENT: &[&str] = &[
    "anthropic-ratelimit-",
    "cache-control",
    "content-type",
    "request-id",
    "retry-after",
    "retry-after-ms",
    "x-ratelimit-",
    "x-request-id",
    "x-should-retry",
];

pub(super) fn for_provider(headers: &HeaderMap) -> HeaderMap {
    let mut kept = keep(headers, TO_PROVIDER, |_| true);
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
