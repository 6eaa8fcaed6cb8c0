//! Asks again when a stream broke after it began. The gateway has already retried everything else.

use std::time::Duration;

use tokio::time::Sleep;
use tower::retry::Policy;

use crate::Cause;
use crate::wire::Fault;

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(8);

/// Why an attempt gave no reply.
pub(super) enum AttemptError {
    /// The gateway refused, or gave no answer.
    BeforeStream(Fault),
    InStream(Fault),
}

/// The retry policy. Each call gets a copy of its own.
#[derive(Clone)]
pub(super) struct AskAgain {
    retries: u32,
    used: u32,
}

impl AskAgain {
    pub fn new(retries: u32) -> AskAgain {
        AskAgain { retries, used: 0 }
    }
}

impl<Req: Clone, Res> Policy<Req, Res, AttemptError> for AskAgain {
    type Future = Sleep;

    fn retry(&mut self, _: &mut Req, result: &mut Result<Res, AttemptError>) -> Option<Sleep> {
        let Err(AttemptError::InStream(Fault { cause: Cause::Passing, .. })) = result else {
            return None;
        };
        if self.used >= self.retries {
            return None;
        }
        let wait = backoff(None, self.used, fastrand::f64());
        self.used += 1;
        tracing::debug!(?wait, "asking a model again");
        Some(tokio::time::sleep(wait))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        Some(request.clone())
    }
}

/// The wait after a failure that followed `earlier` others. `jitter` is between 0 and 1.
pub fn backoff(asked: Option<Duration>, earlier: u32, jitter: f64) -> Duration {
    let doubled = FIRST_WAIT.saturating_mul(2u32.saturating_pow(earlier)).min(LONGEST_WAIT);
    // Jitter only adds time: calls that failed together retry at different times, and none retries early.
    asked.unwrap_or(doubled).mul_f64(1.0 + jitter / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_limit_and_jitter_only_adds() {
        let waits = [0, 1, 2, 3, 4, 5, 99].map(|earlier| backoff(None, earlier, 0.0).as_millis());
        assert_eq!(waits, [500, 1000, 2000, 4000, 8000, 8000, 8000]);
        assert_eq!(backoff(Some(Duration::from_secs(20)), 0, 1.0), Duration::from_secs(25));
    }
}
