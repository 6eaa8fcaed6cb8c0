//! Sends a call once.

use std::error::Error;
use std::iter::successors;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use reqwest::Response;
use withy_model::failure_of;

use super::failure::AttemptError;
use super::{Call, headers};

const ERROR_BODY_LIMIT: Duration = Duration::from_secs(5);
const MAX_ERROR_BODY: usize = 64 << 10;

/// A successful response that has begun.
pub(crate) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The first piece of the body, unless that is empty.
    pub first: Option<Bytes>,
    pub rest: Response,
}

pub(super) async fn attempt(call: Arc<Call>) -> Result<Answer, AttemptError> {
    let request = call.target.client.post(call.url.clone());
    let request = request.headers(call.headers.clone()).body(call.body.clone());
    // Count the attempt as lost until it is known not to be, since this future may be dropped at any point.
    call.lost_attempts.fetch_add(1, Ordering::Relaxed);
    let accounted_for = || call.lost_attempts.fetch_sub(1, Ordering::Relaxed);
    let mut response = request.send().await.map_err(|error| {
        if was_never_sent(&error) {
            accounted_for();
        }
        unanswered(&call, error)
    })?;
    let status = response.status();
    let headers = headers::for_client(response.headers(), &call.redactor());
    if !status.is_success() {
        accounted_for();
        return Err(refused(&call, headers, response).await);
    }
    let first = response.chunk().await.map_err(|error| unanswered(&call, error))?;
    accounted_for();
    Ok(Answer { status, headers, first, rest: response })
}

/// Whether the request certainly never left. After any other error, the provider may have read it and begun work.
fn was_never_sent(error: &reqwest::Error) -> bool {
    // hyper cancels a request whose connection closed before any of it was written.
    let mut causes = successors(error.source(), |&cause| cause.source());
    error.is_connect()
        || causes.any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_canceled))
}

fn unanswered(call: &Call, error: reqwest::Error) -> AttemptError {
    let host = call.host();
    let is_connect = error.is_connect();
    let why = failure_of(error);
    let status = StatusCode::BAD_GATEWAY;
    // Match on the text, since rustls's error is wrapped in layers that hide its type.
    if why.contains("invalid peer certificate") {
        let remedy = "if your own CA signed the certificate, set SSL_CERT_FILE to that CA's file";
        AttemptError::lasting(status, format!("{host} is not trusted ({why}): {remedy}"))
    } else if is_connect {
        AttemptError::passing(status, format!("could not connect to {host}: {why}"))
    } else {
        AttemptError::passing(status, format!("the connection to {host} broke: {why}"))
    }
}

async fn refused(call: &Call, headers: HeaderMap, mut response: Response) -> AttemptError {
    let status = response.status();
    let mut redactor = call.redactor().of_error();
    if status.is_redirection() {
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        let place = location.filter(|place| !redactor.finds_key(place.as_bytes()));
        let host = call.host();
        let place = place.unwrap_or("another address");
        let message = format!(
            "{host} redirects to {place}, and withy does not send API keys to a redirect's target"
        );
        return AttemptError::lasting(status, message);
    }
    let mut body = Vec::new();
    let reading = async {
        while body.len() < MAX_ERROR_BODY {
            match response.chunk().await {
                Ok(Some(piece)) => body.extend_from_slice(&redactor.pass(piece)),
                Ok(None) => return body.extend_from_slice(&redactor.finish()),
                Err(_) => return,
            }
        }
    };
    // The status says enough if the body never ends.
    let _ = tokio::time::timeout(ERROR_BODY_LIMIT, reading).await;
    body.truncate(MAX_ERROR_BODY);
    AttemptError::refused(status, headers, body.into(), jiff::Timestamp::now())
}
