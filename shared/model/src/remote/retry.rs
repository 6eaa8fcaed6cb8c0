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
    left: u32,
    wait: Duration,
}

impl AskAgain {
    pub fn new(retries: u32) -> AskAgain {
        AskAgain { left: retries, wait: FIRST_WAIT }
    }
}

impl<Req: Clone, Res> Policy<Req, Res, AttemptError> for AskAgain {
    type Future = Sleep;

    fn retry(&mut self, _: &mut Req, result: &mut Result<Res, AttemptError>) -> Option<Sleep> {
        let Err(AttemptError::InStream(Fault { cause: Cause::Passing, .. })) = result else {
            return None;
        };
        self.left = self.left.checked_sub(1)?;
        // Jitter keeps agents that failed together from retrying together.
        let wait = self.wait.mul_f64(1.0 + fastrand::f64() / 4.0);
        self.wait = LONGEST_WAIT.min(self.wait * 2);
        tracing::debug!(?wait, "asking a model again");
        Some(tokio::time::sleep(wait))
    }

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        Some(request.clone())
    }
}
