//! Responds to a failure as its class says.

use super::Context;
use crate::failure::{self, Failure, Response};
use crate::machine::{Input, Outcome};

impl Context {
    /// Pauses the run if that is the response to the failure.
    pub(super) async fn pause_for(&self, failure: Failure, cause: &str) {
        if let Some(reason) = failure.pause_reason(cause) {
            self.tell(Input::Pause { reason }).await;
        }
    }

    /// Gives what the machine is to be told of a lease's end.
    pub(super) async fn respond(&self, outcome: Outcome) -> Outcome {
        let starved = failure::starved_command(&outcome, &self.services.home).await;
        let (failure, cause, work) = match (outcome, starved) {
            (outcome, Some(cause)) => (Failure::DiskFull, cause, outcome.into_work()),
            (Outcome::Stopped { cause, work }, None) => (Failure::WorkerLost, cause, work),
            (Outcome::Broken { cause, work }, None) => (Failure::of_error(&cause), cause, work),
            (outcome, None) => return outcome,
        };
        self.pause_for(failure, &cause).await;
        match failure.response() {
            // The machine leases a stopped job again: at once, or when its paused run goes on.
            Response::Retry | Response::Pause { .. } => Outcome::Stopped { cause, work },
            Response::Report => Outcome::Broken { cause, work },
        }
    }
}
