//! An attempt that gave no reply: whether to try again, and what the client is told if not.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use withy_model::{Cause, Fault, Format};

use super::Call;
use crate::refusal::{Refusal, SHOULD_RETRY};

/// A provider that asks for a longer wait counts as down, so that a fallback model or the user takes over at once.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
/// Caps `absence`, so that one wrong header cannot disable a model for as long as the gateway lives.
const LONGEST_ABSENCE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, thiserror::Error)]
#[error("an attempt at a model call failed")]
pub(crate) struct AttemptError {
    origin: Origin,
    pub(super) is_worth_retrying: bool,
    pub(super) is_about_key: bool,
    /// Whether the provider is overloaded, which affects every call to it.
    pub(super) is_overload: bool,
    /// The wait that the provider asked for, if it is short enough to retry after.
    pub(super) retry_after: Option<Duration>,
    /// The wait that the provider asked for, if it is too long to retry after.
    pub(super) absence: Option<Duration>,
}

#[derive(Clone, Debug)]
enum Origin {
    Provider(Arc<(StatusCode, HeaderMap, Bytes)>),
    Gateway(Refusal),
}

impl AttemptError {
    pub(super) fn passing(status: StatusCode, message: String) -> AttemptError {
        AttemptError { is_worth_retrying: true, ..AttemptError::lasting(status, message) }
    }

    pub(super) fn lasting(status: StatusCode, message: String) -> AttemptError {
        let origin = Origin::Gateway(Refusal::new(status, message));
        AttemptError {
            origin,
            is_worth_retrying: false,
            is_overload: false,
            is_about_key: false,
            retry_after: None,
            absence: None,
        }
    }

    pub(super) fn late(call: &Call) -> AttemptError {
        let limit = humantime::format_duration(call.first_byte_limit);
        let message = format!(
            "{} did not start replying within {limit} (the provider's `timeout`)",
            call.host()
        );
        AttemptError::passing(StatusCode::GATEWAY_TIMEOUT, message)
    }

    /// The error for a call that is not sent, because an earlier refusal with `status` still applies for the time `left`.
    pub(super) fn absent(status: StatusCode, left: Duration) -> AttemptError {
        let left = humantime::format_duration(Duration::from_secs(left.as_secs().max(1)));
        let message = format!("the provider asked withy not to call this model for another {left}");
        AttemptError::lasting(status, message)
    }

    /// An overload that was reported inside a streamed reply. Calls back off for `wait`.
    pub(super) fn overload_in_stream(wait: Duration) -> AttemptError {
        let message = "the provider is overloaded".to_owned();
        let failure = AttemptError::passing(StatusCode::SERVICE_UNAVAILABLE, message);
        AttemptError { is_overload: true, retry_after: Some(wait), ..failure }
    }

    /// A response with an error status. The key must already have been redacted from it.
    pub(super) fn refused(
        status: StatusCode,
        headers: HeaderMap,
        body: Bytes,
        now: Timestamp,
    ) -> AttemptError {
        let cause = Fault::from_status(status.as_u16(), &String::from_utf8_lossy(&body)).cause;
        let advice = text(&headers, SHOULD_RETRY).and_then(|word| word.parse().ok());
        let retry_after = retry_after(&headers, now);
        let is_too_long = retry_after.is_some_and(|wait| wait > LONGEST_RETRY_AFTER);
        AttemptError {
            is_worth_retrying: advice.unwrap_or(cause == Cause::Passing)
                && !matches!(cause, Cause::Quota | Cause::Blocked)
                && !is_too_long,
            is_about_key: cause == Cause::BadKey,
            is_overload: cause == Cause::Passing
                && matches!((status.as_u16(), retry_after), (429 | 529, _) | (503, Some(_))),
            retry_after: retry_after.filter(|_| !is_too_long),
            // Spent quota is left out: the user may add credit and resume at any time.
            absence: retry_after
                .filter(|_| is_too_long && cause == Cause::Passing)
                .map(|wait| wait.min(LONGEST_ABSENCE)),
            origin: Origin::Provider(Arc::new((status, headers, body))),
        }
    }

    pub(super) fn status(&self) -> StatusCode {
        match &self.origin {
            Origin::Provider(response) => response.0,
            Origin::Gateway(refusal) => refusal.status,
        }
    }

    pub(super) fn given_up(self) -> AttemptError {
        AttemptError { is_worth_retrying: false, ..self }
    }

    /// The final response to a failed call. It tells the client not to retry, which would multiply the gateway's own retries.
    pub fn into_response(self, format: Format) -> Response {
        match self.origin {
            Origin::Provider(response) => {
                let (status, mut headers, body) = Arc::unwrap_or_clone(response);
                headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
                (status, headers, body).into_response()
            }
            Origin::Gateway(refusal) => refusal.into_response(format),
        }
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let until = |date: &str| {
        let date = DateTimeParser::new().parse_timestamp(date).ok()?;
        Some(date.duration_since(now).as_secs_f64())
    };
    let millis = text(headers, "retry-after-ms").and_then(|text| text.parse::<f64>().ok());
    let seconds = millis.map(|millis| millis / 1000.0).or_else(|| {
        text(headers, "retry-after").and_then(|text| text.parse().ok().or_else(|| until(text)))
    });
    // A time in the past is ignored, and the usual back-off applies.
    seconds.filter(|s| *s >= 0.0).map(|s| Duration::try_from_secs_f64(s).unwrap_or(Duration::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(status: u16, headers: &[(&str, &str)]) -> AttemptError {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        AttemptError::refused(status.try_into().unwrap(), headers.collect(), Bytes::new(), now)
    }

    #[test]
    fn the_provider_sets_the_wait_unless_it_asks_for_too_much() {
        let both = refused(429, &[("retry-after", "9"), ("retry-after-ms", "250")]);
        assert_eq!(both.retry_after, Some(Duration::from_millis(250)));
        for (value, is_retried, millis) in [
            ("7", true, Some(7000)),
            ("1.5", true, Some(1500)),
            ("Tue, 01 Jan 2030 00:00:30 GMT", true, Some(30_000)),
            ("Mon, 31 Dec 2029 00:00:00 GMT", true, None),
            ("soon", true, None),
            ("-1", true, None),
            ("NaN", true, None),
            ("61", false, None),
            ("1e300", false, None),
        ] {
            let failure = refused(429, &[("retry-after", value)]);
            let wait = failure.retry_after.map(|wait| wait.as_millis());
            assert_eq!((failure.is_worth_retrying, wait), (is_retried, millis), "{value}");
        }
    }

    #[test]
    fn the_provider_decides_whether_to_retry_except_on_spent_quota() {
        assert!(!refused(500, &[(SHOULD_RETRY, "false")]).is_worth_retrying);
        assert!(refused(400, &[(SHOULD_RETRY, "true")]).is_worth_retrying);
        assert!(!refused(402, &[(SHOULD_RETRY, "true")]).is_worth_retrying);
    }

    #[test]
    fn a_503_is_shared_only_if_it_says_how_long_to_wait() {
        assert!(refused(503, &[("retry-after", "2")]).is_overload);
        assert!(!refused(503, &[]).is_overload);
    }

    #[test]
    fn an_absence_is_bounded_and_spent_quota_begins_none() {
        assert_eq!(refused(429, &[("retry-after", "1e300")]).absence, Some(LONGEST_ABSENCE));
        assert_eq!(refused(429, &[("retry-after", "60")]).absence, None);
        assert_eq!(refused(402, &[("retry-after", "90")]).absence, None);
    }
}
