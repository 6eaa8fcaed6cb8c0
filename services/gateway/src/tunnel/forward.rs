//! Rewriting a plain HTTP exchange for its next hop.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{
    CONNECTION, CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, TRANSFER_ENCODING,
};
use axum::http::{HeaderMap, HeaderValue, Uri, Version};
use axum::response::Response;
use hyper::body::Incoming;
use hyper_util::client::proxy::matcher::Intercept;

use super::TunnelError;
use super::decide::Target;

/// The hop-by-hop headers, which are not forwarded. The job's token is in one of them.
const HOP_HEADERS: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Rewrites a request for `target`, or for the user's proxy.
pub(super) fn outbound(
    request: Request,
    target: &Target,
    proxy: Option<&Intercept>,
) -> Result<Request, TunnelError> {
    let (mut head, body) = request.into_parts();
    remove_hop_headers(&mut head.headers);
    // The job's own `Host` could name another site on the same server.
    let host = if target.port == 80 { target.host.to_string() } else { target.to_string() };
    head.headers.insert(HOST, HeaderValue::from_str(&host).map_err(|_| TunnelError::BadTarget)?);
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut uri = Uri::builder().path_and_query(format!("{}{query}", head.uri.path()));
    if let Some(proxy) = proxy {
        uri = uri.scheme("http").authority(host);
        if let Some(credentials) = proxy.basic_auth() {
            head.headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
    }
    head.uri = uri.build().map_err(|_| TunnelError::BadTarget)?;
    head.version = Version::HTTP_11;
    Ok(Request::from_parts(head, body))
}

/// Rewrites a response for the job. Redirects are left for the job to follow, so that their targets are vetted too.
pub(super) fn inbound(mut response: Response<Incoming>) -> Response {
    remove_hop_headers(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    response.map(Body::new)
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    // With a `Transfer-Encoding`, a `Content-Length` is not the body's real length.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let lists: Vec<HeaderValue> = headers.get_all(CONNECTION).iter().cloned().collect();
    let named = lists.iter().filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(','));
    for name in named.chain(HOP_HEADERS) {
        headers.remove(name.trim());
    }
}
