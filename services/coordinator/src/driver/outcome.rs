//! What the machine is told when a lease ends. A failure gets the response that its class calls for.

use withy_run::Cause;
use withy_run::job::{JobResult, Red};

use super::Context;
use super::measure::Measure;
use crate::failure::{Failure, FailureClass, Response};
use crate::machine::{Input, Outcome};

const UNREAD: &str = "its work could not be read: ";

impl Context {
    pub(super) async fn outcome(
        &self,
        measure: &Measure<'_>,
        result: Result<JobResult, Failure>,
    ) -> Outcome {
        let failure = match async { self.judge(measure, result?).await }.await {
            Ok(outcome) => return outcome,
            Err(failure) => failure,
        };
        let (failure, work) = match measure.work().await {
            Ok(work) => (failure, work),
            Err(error) => (Failure::of_git(UNREAD, error), None),
        };
        let Failure { class, cause } = self.respond(failure).await;
        tracing::warn!(run = %self.store.run(), trace_id = %self.trace_id, failure = ?class, cause, "a lease failed");
        match class.response() {
            // The machine leases a stopped job again, at once or when its paused run resumes. The next worker reuses the worktree
            // as it is, or starts from the last snapshot.
            Response::Retry | Response::RollBack | Response::Pause(_) => {
                Outcome::Stopped { cause, work }
            }
            Response::PauseTask => Outcome::Halted { cause, work },
            Response::GiveToAgent | Response::Report | Response::Abort => {
                Outcome::Broken { cause, work }
            }
        }
    }

    /// Pauses the run if the failure calls for it. Returns the failure, reclassified if its base turns out to be gone.
    pub(super) async fn respond(&self, mut failure: Failure) -> Failure {
        if failure.class == FailureClass::Unworkable && self.store.lacks_base().await {
            failure.class = FailureClass::BaseGone;
        }
        if let Some(pause) = failure.pause() {
            self.tell(Input::Pause(pause)).await;
        }
        failure
    }

    async fn judge(&self, measure: &Measure<'_>, result: JobResult) -> Result<Outcome, Failure> {
        let unread = |error| Failure::of_git(UNREAD, error);
        Ok(match result {
            JobResult::Attempted(mut claim) => {
                if let Some(red) = &mut claim.own_check {
                    self.keep_log(red).await;
                }
                let pictures = std::mem::take(&mut claim.pictures);
                let mut attempt = measure.attempted(claim).await.map_err(unread)?;
                if let Some(task) = measure.assignment.job.task() {
                    let new = Some(self.keep_pictures(&task.id, pictures).await)
                        .filter(|new| !new.is_empty());
                    attempt.report = attempt.report.with_pictures(
                        new.unwrap_or_else(|| measure.assignment.report.pictures().to_vec()),
                    );
                }
                let output = attempt.own_check.as_ref().map(|red| red.output.as_str());
                self.check_room(output.or(attempt.report.failure()).unwrap_or_default()).await?;
                Outcome::Attempted(attempt)
            }
            JobResult::Checked(mut checked) => {
                self.check_cause(checked.red.as_ref()).await?;
                if let Some(red) = &mut checked.red {
                    self.keep_log(red).await;
                }
                Outcome::Checked(measure.checked(checked).await.map_err(unread)?)
            }
            JobResult::Compared(verdicts) => {
                for checked in verdicts.values() {
                    self.check_cause(checked.red.as_ref()).await?;
                }
                let wrong = || Failure::broken(Cause::WrongResult.to_string());
                measure.comparison.ok_or_else(wrong)?.conclude(&verdicts)
            }
            JobResult::Waiting { turn, questions } => {
                Outcome::Waiting { turn, questions, work: measure.work().await.map_err(unread)? }
            }
            JobResult::Stopped => {
                Outcome::HandedBack { work: measure.work().await.map_err(unread)? }
            }
            JobResult::Halted(cause) => return Err(FailureClass::Halted.because(cause)),
            JobResult::KeeperLost(cause) => return Err(Failure::lost(cause)),
            JobResult::WorktreeLost => {
                return Err(
                    FailureClass::WorktreeLost.because("its worktree was removed or damaged")
                );
            }
            JobResult::GitKilled(cause) => return Err(FailureClass::GitKilled.because(cause)),
            JobResult::Broken(cause) => return Err(Failure::broken(cause)),
        })
    }

    /// Fails if a check is red through no fault of the work: the disk is full, or the base's objects are gone.
    async fn check_cause(&self, red: Option<&Red>) -> Result<(), Failure> {
        if let Some(red) = red {
            self.check_room(&red.output).await?;
            if self.store.lacks_base().await {
                return Err(FailureClass::BaseGone.because(red.failure.clone()));
            }
        }
        Ok(())
    }

    /// Fails if a failed command's output blames a full disk, and the disk is indeed full.
    async fn check_room(&self, output: &str) -> Result<(), Failure> {
        let line = withy_git::starved(output, &self.services.home.worktrees()).await;
        line.map_or(Ok(()), |line| Err(FailureClass::DiskFull.because(line)))
    }
}
