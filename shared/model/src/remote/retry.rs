//! Which faults are tried again, and when.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;
use tokio::time::Sleep;
use tower::retry::Policy;

use crate::Cause;
use crate::wire::Fault;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// A server that asks for more than this is down, and the caller should hear of it now.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

/// The retry policy. Each call gets a copy of its own.
#[derive(Clone)]
pub(super) struct Backoff {
    retries: u32,
    used: u32,
}

impl Backoff {
    pub fn new(retries: u32) -> Backoff {
        Backoff { retries, used: 0 }
    }

    /// How long to wait before the next attempt, if there is to be one. `jitter` is between 0 and 1.
    fn wait(&self, fault: &Fault, jitter: f64) -> Option<Duration> {
        let is_worth_it = match fault.cause {
            Cause::Quota => false,
            cause => fault.should_retry.unwrap_or(cause == Cause::Passing),
        };
        if !is_worth_it || self.used >= self.retries {
            return None;
        }
        let backoff =
            FIRST_WAIT.saturating_mul(2u32.saturating_pow(self.used)).min(LONGEST_BACKOFF);
        let wait = fault.retry_after.unwrap_or(backoff);
        // The jitter only adds: agents that were refused together come back apart, and none comes back early.
        (wait <= LONGEST_RETRY_AFTER).then(|| wait.mul_f64(1.0 + jitter / 4.0))
    }
}

impl<Req: Clone, Res> Policy<Req, Res, Fault> for Backoff {
    type Future = Sleep;

    fn retry(&mut self, _: &mut Req, result: &mut Result<Res, Fault>) -> Option<Sleep> {
        let fault = result.as_ref().err()?;
        let wait = self.wait(fault, fastrand::f64())?;
        self.used += 1;
        tracing::debug!(retry = self.used, status = fault.status, ?wait, "retrying a model call");
        Some(tokio::time::sleep(wait))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        Some(request.clone())
    }
}

/// Adds what a response's headers say about trying again.
pub(super) fn advised(fault: Fault, headers: &HeaderMap, now: Timestamp) -> Fault {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let until = |date: &str| {
        let date = DateTimeParser::new().parse_timestamp(date).ok()?;
        Some(date.duration_since(now).as_secs_f64())
    };
    let millis = header("retry-after-ms")
        .and_then(|text| text.parse::<f64>().ok())
        .map(|millis| millis / 1000.0);
    let seconds = millis.or_else(|| {
        header("retry-after").and_then(|text| text.parse().ok().or_else(|| until(text)))
    });
    // A time that has passed gives no advice, and the usual backoff applies.
    let retry_after = seconds
        .filter(|s| *s >= 0.0)
        .map(|s| Duration::try_from_secs_f64(s).unwrap_or(Duration::MAX));
    Fault {
        should_retry: header("x-should-retry").and_then(|text| text.parse().ok()),
        retry_after,
        ..fault
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(status: u16, headers: &[(&str, &str)], used: u32, jitter: f64) -> Option<u128> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let fault = advised(
            Fault::from_status(status, ""),
            &headers,
            "2030-01-01T00:00:00Z".parse().unwrap(),
        );
        Backoff { retries: 6, used }.wait(&fault, jitter).map(|wait| wait.as_millis())
    }

    #[test]
    fn the_wait_doubles_up_to_a_limit_until_the_retries_are_used_up() {
        let waits: Vec<_> = (0..7).map(|used| wait(500, &[], used, 0.0)).collect();
        assert_eq!(
            waits,
            [Some(500), Some(1000), Some(2000), Some(4000), Some(8000), Some(8000), None]
        );
        assert_eq!(wait(500, &[], 1, 1.0), Some(1250));
    }

    #[test]
    fn the_server_sets_the_wait_unless_it_asks_for_too_much() {
        assert_eq!(
            wait(429, &[("retry-after", "9"), ("retry-after-ms", "250")], 0, 0.0),
            Some(250)
        );
        for (value, expected) in [
            ("7", Some(7000)),
            ("1.5", Some(1500)),
            ("Tue, 01 Jan 2030 00:00:30 GMT", Some(30_000)),
            ("Mon, 31 Dec 2029 00:00:00 GMT", Some(500)),
            ("soon", Some(500)),
            ("-1", Some(500)),
            ("NaN", Some(500)),
            ("121", None),
            ("1e300", None),
        ] {
            assert_eq!(wait(429, &[("retry-after", value)], 0, 0.0), expected, "{value}");
        }
    }

    #[test]
    fn the_server_decides_whether_to_retry_except_on_spent_quota() {
        assert_eq!(wait(500, &[("x-should-retry", "false")], 0, 0.0), None);
        assert_eq!(wait(400, &[("x-should-retry", "true")], 0, 0.0), Some(500));
        assert_eq!(wait(402, &[("x-should-retry", "true")], 0, 0.0), None);
    }
}
