//! When a call is tried again.

use std::time::Duration;

use tokio::time::Sleep;
use tower::retry::Policy;
use withy_model::backoff;

use super::failure::AttemptError;

/// The retry policy of one call.
#[derive(Clone)]
pub(super) struct Backoff {
    retries: u32,
    used: u32,
}

impl Backoff {
    pub fn new(retries: u32) -> Backoff {
        Backoff { retries, used: 0 }
    }
}

impl<Req: Clone, Res> Policy<Req, Res, AttemptError> for Backoff {
    type Future = Sleep;

    fn retry(&mut self, _: &mut Req, result: &mut Result<Res, AttemptError>) -> Option<Sleep> {
        let failure = result.as_ref().err()?;
        if !failure.is_worth_retrying || self.used >= self.retries {
            return None;
        }
        // An overload is waited out in the throttle, together with every other call.
        let wait = if failure.is_overload {
            Duration::ZERO
        } else {
            backoff(failure.retry_after, self.used, fastrand::f64())
        };
        self.used += 1;
        tracing::debug!(retry = self.used, ?wait, "retrying a model call");
        Some(tokio::time::sleep(wait))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        Some(request.clone())
    }
}
