//! Checks of the base and of candidates, and their retries.

use std::collections::BTreeSet;

use withy_git::ObjectId;
use withy_run::{Cause, Duty, Names, Reason, Warning};

use super::Step;
use crate::machine::{Candidate, Effect, Event, Fault, Lease, Purpose, TaskState, Verdict};

impl Step<'_> {
    /// Checks the base while the agents start, so that nobody pays them to discover a broken environment.
    pub(super) fn check_base(&mut self) {
        if let Some(base) = self.base_to_check()
            && (self.run.tasks.iter().any(TaskState::is_agent)
                || self.awaits_base_verdict()
                || self.awaits_base_tests())
            && !self.is_pausing()
            && self.run.leases.jobs().all(|job| job.purpose.task().is_some())
        {
            self.check(self.run.train.head().clone(), base);
        }
    }

    pub(super) fn check(&mut self, commit: ObjectId, candidate: Candidate) {
        self.open_job(commit, Purpose::Check(candidate), Vec::new(), None);
    }

    pub(super) fn on_checked(&mut self, commit: ObjectId, candidate: Candidate, verdict: Verdict) {
        let train = &mut self.run.train;
        let mut reds = train.take_reds(&candidate.tree);
        let is_base = candidate.tasks.is_empty();
        let is_red = verdict.red().is_some()
            || !is_base && verdict.checked.failure(train.head_tests()).is_some();
        if is_red && reds.len() < self.run.spec.plan.settings().check_retries as usize {
            if (is_base || train.awaits(&commit)) && !self.is_pausing() && !self.is_over() {
                reds.push(verdict.checked.tests);
                self.run.train.keep_reds(candidate.tree.clone(), reds);
                self.check(commit, candidate);
            }
            return;
        }
        let earlier = train.verdict(&candidate.tree).filter(|it| !train.is_green(&it.checked));
        reds.extend(earlier.map(|it| it.checked.tests.clone()));
        let flips: BTreeSet<_> =
            reds.iter().flat_map(|red| red.flips(&verdict.checked.tests)).collect();
        if !is_red && !reds.is_empty() {
            let tasks = self.run.tasks.names(&candidate.tasks);
            self.warn(None, Warning::Flaky { failures: reds.len(), tasks });
        }
        if !flips.is_empty() {
            self.warn(None, Warning::FlakyTests(Names::of(flips)));
        }
        self.emit(Event::Checked { candidate, verdict: verdict.clone() });
        if !is_base {
            return self.run.train.on_checked(&commit, verdict);
        }
        self.warn_of_unknown_tests();
        match verdict.checked.red {
            None => {}
            Some(red) if red.never_began && !self.have_all_tasks_ended() => {
                let output = Fault::red(&red).reason().output;
                self.abort(&Reason {
                    cause: Cause::CheckCannotStart { failure: red.failure },
                    output,
                });
            }
            Some(red) => {
                self.warn(None, Warning::BaseRed(Fault::red(&red).reason()));
                self.tell_of_base();
            }
        }
    }

    /// Warns of `must_pass` entries that name no test, which would otherwise seem to be met.
    pub(super) fn warn_of_unknown_tests(&mut self) {
        let Some(base) = self.run.train.base_tests() else { return };
        let unknown =
            self.run.train.must_pass().iter().filter(|entry| base.named(entry).next().is_none());
        let unknown = Names::of(unknown);
        if !unknown.is_empty() {
            self.warn(None, Warning::UnknownTests(unknown));
        }
    }

    /// Whether a trial's verdict must be compared with the base's tests, which are not known yet.
    pub(super) fn awaits_base_tests(&self) -> bool {
        let train = &self.run.train;
        let Some((stack, verdict)) = train.checked() else { return false };
        let is_compared = verdict.checked.tests.failed().next().is_some()
            || verdict.red().is_none() && (self.is_guarded(stack) || !train.must_pass().is_empty());
        is_compared && train.base_tests().is_none() && self.base_to_check().is_some()
    }

    fn tell_of_base(&mut self) {
        let run = &self.run;
        let is_agents = |lease: &Lease| {
            run.leases.attempted(*lease).is_some_and(|task| {
                run.tasks[task].is_agent()
                    && matches!(run.tasks[task].duty, Duty::Work | Duty::Supervisor)
            })
        };
        self.decision
            .effects
            .extend(run.leases.held().into_iter().filter(is_agents).map(Effect::TellOfBase));
    }

    /// Handles a check that gave no verdict, which never counts as a pass.
    pub(super) fn on_unchecked(&mut self, candidate: &Candidate, error: &str) {
        if candidate.tasks.is_empty() {
            let reason = Reason::said(error, |error| Cause::BaseNotChecked { error });
            self.abort(&reason);
            self.run.stopping.unchecked = Some(reason);
        } else {
            let reason = Reason::said(error, |error| Cause::NotChecked { error });
            let next = self.run.train.on_unchecked(&candidate.tree, reason);
            self.make(next);
        }
    }

    /// Whether the run must wait for the base's check: all tasks succeeded and none landed, so the base is the result.
    pub(super) fn awaits_base_verdict(&self) -> bool {
        let tasks = &self.run.tasks;
        self.base_to_check().is_some()
            && self.run.cancelling.is_none()
            && self.run.stopping.unchecked.is_none()
            && self.have_all_tasks_ended()
            && tasks.counted().next().is_some()
            && tasks.counted().all(|task| tasks[task].status.has_succeeded())
    }

    fn base_to_check(&self) -> Option<Candidate> {
        let has_check = self.run.spec.plan.settings().check.is_some();
        self.run.train.unchecked_base().filter(|_| has_check && !self.run.is_only_planning())
    }
}
