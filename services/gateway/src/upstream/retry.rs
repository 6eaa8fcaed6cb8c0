//! When a call is tried again.

use std::time::Duration;

use tokio::time::Sleep;
use tower::retry::Policy;

use super::failure::AttemptError;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(8);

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
            wait(failure.retry_after, self.used, fastrand::f64())
        };
        self.used += 1;
        tracing::debug!(retry = self.used, ?wait, "retrying a model call");
        Some(tokio::time::sleep(wait))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        Some(request.clone())
    }
}

/// The wait after a failure that followed `earlier` others. `jitter` is between 0 and 1.
pub(super) fn wait(asked: Option<Duration>, earlier: u32, jitter: f64) -> Duration {
    let doubled = FIRST_WAIT.saturating_mul(2u32.saturating_pow(earlier)).min(LONGEST_WAIT);
    // Jitter only adds time: calls that failed together retry at different times, and none retries early.
    asked.unwrap_or(doubled).mul_f64(1.0 + jitter / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_limit_and_jitter_only_adds() {
        let waits = [0, 1, 2, 3, 4, 5, 99].map(|earlier| wait(None, earlier, 0.0).as_millis());
        assert_eq!(waits, [500, 1000, 2000, 4000, 8000, 8000, 8000]);
        assert_eq!(wait(Some(Duration::from_secs(20)), 0, 1.0), Duration::from_secs(25));
    }
}
