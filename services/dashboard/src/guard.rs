//! The layer that every request passes through: it checks Host and Origin, and adds security headers to the response.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::state::Dashboard;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // With `no-referrer`, a browser would send its own forms with no Origin.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn check(
    State(dashboard): State<Arc<Dashboard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match refusal(&request, dashboard.public_origin()) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

pub fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn refusal(request: &Request, public_origin: Option<&str>) -> Option<&'static str> {
    let headers = request.headers();
    let public_host = public_origin.and_then(|it| it.split("://").nth(1));
    let host = text(headers, header::HOST).unwrap_or_default();
    // Any other host name could be an attacker's that resolves to this machine (DNS rebinding).
    let is_loopback =
        host.parse::<Authority>().is_ok_and(|it| withy_system::is_loopback(it.host()));
    if !is_loopback && Some(host) != public_host {
        return Some(
            "This dashboard does not accept that host name. Use localhost, or the address in its --url.",
        );
    }
    // Cookies treat every port of localhost as the same site, so the Origin must be checked too.
    let is_own = match text(headers, header::ORIGIN) {
        Some(origin) => {
            Some(origin) == public_origin
                || is_loopback && origin.strip_prefix("http://") == Some(host)
        }
        None => request.method() == Method::GET || !headers.contains_key(header::COOKIE),
    };
    (!is_own).then_some("That request came from another site.")
}
