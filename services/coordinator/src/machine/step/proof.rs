//! What follows once all work has ended: the new tests are run against the base's code, and then the result is reviewed against
//! the goal.

use withy_run::proof::NewTest;
use withy_run::{Cause, Duty, Proving, Task, TaskStatus, words};

use super::Step;
use crate::machine::{Event, Purpose};

const MAX_MISSING_CHARS: usize = 1000;

impl Step<'_> {
    pub(super) fn conclude(&mut self) {
        if !self.is_concluding() || self.run.leases.jobs().any(|job| job.purpose == Purpose::Prove)
        {
            return;
        }
        let head = self.run.train.head().clone();
        if self.awaits_proof() {
            self.open_job(head, Purpose::Prove, Vec::new(), None);
        } else if let Some(reviewer) = self.next_last_reviewer() {
            let reviewer = self.enlist_helper(reviewer, Duty::LastReviewer, None);
            self.queue_helper(reviewer, head, None);
            self.start_ready_tasks();
        }
    }

    pub(super) fn on_proved(&mut self, tests: Vec<NewTest>) {
        self.emit(Event::Proved { head: self.run.train.head().clone(), tests });
    }

    /// Whether the tasks have ended, but the new tests' run on the base or the last review is still to come.
    pub(super) fn is_concluding(&self) -> bool {
        self.have_all_tasks_ended()
            && !self.awaits_base_verdict()
            && self.run.cancelling.is_none()
            && self.run.tasks.cancelled().is_none()
            && (self.awaits_proof() || self.next_last_reviewer().is_some())
    }

    /// Why a result is incomplete, though each of its tasks has succeeded.
    pub(super) fn shortfall(&self) -> Option<Cause> {
        let proof = &self.run.head_proof;
        if let Some(review) = proof.review(&self.run.tasks).filter(|review| !review.is_complete) {
            return Some(Cause::Incomplete {
                missing: words::one_line(&review.reason, MAX_MISSING_CHARS),
            });
        }
        let is_required = self.run.spec.plan.settings().tests.proving == Proving::Require;
        let is_proved =
            proof.new_tests().unwrap_or_default().iter().any(|it| it.fails_on_base == Some(true));
        (is_required && self.has_landed() && !is_proved).then_some(Cause::Unproved)
    }

    fn awaits_proof(&self) -> bool {
        self.has_landed()
            && !self.run.train.head_tests().is_empty()
            && self.run.head_proof.new_tests().is_none()
    }

    /// The last reviewer to start, if any. A loop with `until` has none, since a round does only part of the goal.
    fn next_last_reviewer(&self) -> Option<Task> {
        let (plan, tasks) = (&self.run.spec.plan, &self.run.tasks);
        let model = plan.last_reviewer().filter(|_| self.run.until().is_none())?;
        // Review an unchanged result too: agents that all say there is nothing to do may be wrong.
        let has_nothing_to_land = tasks.counted().next().is_some()
            && tasks.counted().all(|task| tasks[task].status == TaskStatus::Unchanged)
            && self.run.train.base_verdict().is_none_or(|verdict| verdict.red().is_none());
        if self.run.head_proof.reviewer().is_some() || !self.has_landed() && !has_nothing_to_land {
            return None;
        }
        let id =
            Some(tasks.free_id("last", "review")).filter(|id| !plan.is_unrehearsed(model, id))?;
        let reviewer = plan.helper(id, "Review the whole result.".to_owned(), None, model.clone());
        // Its commands may write what they like, as its worktree is thrown away.
        Some(Task { writes: None, ..reviewer })
    }

    fn has_landed(&self) -> bool {
        *self.run.train.head() != self.run.spec.base
    }
}
