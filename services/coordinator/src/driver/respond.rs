//! Responds to a failure as its class says.

use super::Context;
use crate::failure::{self, Failure, Response};
use crate::machine::{Input, Outcome, Verdict};

impl Context {
    /// Pauses the run if that is the response to the failure.
    pub(super) async fn pause_for(&self, failure: Failure, cause: &str) {
        if let Some(pause) = failure.pause(cause) {
            self.tell(Input::Pause(pause)).await;
        }
    }

    /// The class of an error of withy's own.
    pub(super) async fn classify(&self, cause: &str) -> Failure {
        match Failure::of_error(cause) {
            Failure::Unworkable if self.store.lacks_base().await => Failure::BaseGone,
            failure => failure,
        }
    }

    /// Gives what the machine is to be told of a lease's end. `known` is the class that the lease found.
    pub(super) async fn respond(&self, outcome: Outcome, known: Option<Failure>) -> Outcome {
        let starved = failure::starved_command(&outcome, &self.services.home).await;
        let (failure, cause, work) = match (outcome, known, starved) {
            (outcome, _, Some(cause)) => (Failure::DiskFull, cause, outcome.into_work()),
            (Outcome::Stopped { cause, work }, Some(known), _) => (known, cause, work),
            (Outcome::Halted { cause, work }, ..) => (Failure::Halted, cause, work),
            (Outcome::Broken { cause, work }, ..) => (self.classify(&cause).await, cause, work),
            // Without its objects a check fails for no fault of the work's.
            (Outcome::Checked(Verdict::Red(red)), ..) if self.store.lacks_base().await => {
                (Failure::BaseGone, red.failure, None)
            }
            (outcome, ..) => return outcome,
        };
        tracing::warn!(run = %self.store.run(), trace_id = %self.trace_id, ?failure, cause, "a lease failed");
        self.pause_for(failure, &cause).await;
        match failure.response() {
            // The machine leases a stopped job again: at once, or when its paused run goes on. The next worker
            // finds the worktree as it is, or starts from the last snapshot.
            Response::Retry | Response::RollBack | Response::Pause(_) => {
                Outcome::Stopped { cause, work }
            }
            Response::PauseTask => Outcome::Halted { cause, work },
            Response::GiveToAgent | Response::Report | Response::Abort => {
                Outcome::Broken { cause, work }
            }
        }
    }
}
