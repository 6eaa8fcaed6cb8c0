//! Beginning, pausing and ending a run.

use super::budget::Ledger;
use super::step::Step;
use super::train::Train;
use super::{Effect, Event, Lease, Outcome, RunStatus, TaskStatus};
use crate::text;

const UNCHECKED: &str =
    "the result is unchecked: set `check` to a command that must pass, such as your tests";

impl Step<'_> {
    pub(super) fn go(&mut self) {
        if self.run.status.has_ended()
            || self.run.status == RunStatus::Paused && self.run.awaits_approval()
        {
            return;
        }
        if self.run.spec.plan.settings().check.is_none() && !self.run.is_only_planning() {
            self.warn(None, UNCHECKED.to_owned());
        }
        if self.run.status == RunStatus::Paused {
            self.emit(Event::RunMoved { status: RunStatus::Running, reason: None });
        }
        self.begin_planning();
        self.check_base();
    }

    pub(super) fn pause(&mut self, reason: String) {
        if self.run.status != RunStatus::Running || self.run.pausing.is_some() {
            return;
        }
        self.run.pausing = Some(reason);
        for lease in self.held_leases() {
            self.perform(Effect::Cancel(lease));
        }
    }

    pub(super) fn interrupted(&mut self) {
        if self.run.status != RunStatus::Running {
            return;
        }
        let cause = "its coordinator stopped";
        self.run.pausing = Some(cause.to_owned());
        for lease in self.held_leases() {
            self.on_lease_over(lease, Outcome::Stopped { cause: cause.to_owned(), work: None });
        }
    }

    /// Ends a run that can't succeed. What its agents have done is kept.
    pub(super) fn abort(&mut self, reason: &str) {
        for task in 0..self.run.tasks.len() {
            if !self.run.tasks[task].status.has_ended() {
                self.emit(Event::TaskMoved {
                    task,
                    status: TaskStatus::Cancelled,
                    reason: Some(reason.to_owned()),
                });
                self.end_job_of(task);
            }
        }
        self.run.train.abandon();
        self.held_leases().into_iter().for_each(|lease| self.perform(Effect::Cancel(lease)));
    }

    pub(super) fn stop_if_idle(&mut self) {
        if self.run.pausing.is_none() && self.run.awaits_base_verdict() {
            self.check_base();
        }
        let has_ended = self.run.is_over();
        if !has_ended && self.run.pausing.is_none() && !self.run.waits_for_resume() {
            return;
        }
        let leases = self.held_leases();
        // The base's check is still worth waiting for, unless no task got as far as the train.
        let fell_early = |task: usize| {
            matches!(self.run.tasks[task].status, TaskStatus::Failed | TaskStatus::Skipped)
        };
        if has_ended && self.run.counted().all(fell_early) {
            leases.iter().for_each(|&lease| self.perform(Effect::Cancel(lease)));
        }
        if self.run.train.is_merging()
            || !self.run.starting.is_empty()
            || !leases.is_empty()
            || self.run.ledger.has_calls_in_flight()
        {
            return;
        }
        let pausing =
            self.run.pausing.take().or(self.run.ledger.halt.take()).or_else(|| self.first_stall());
        self.run.ledger = Ledger::default();
        self.run.train = Train::default();
        let (status, reason) = if has_ended { self.ending() } else { (RunStatus::Paused, pausing) };
        self.run.unchecked = None;
        self.emit(Event::RunMoved { status, reason });
    }

    /// Why the first task that is paused by itself is so.
    fn first_stall(&self) -> Option<String> {
        let task = *self.run.ledger.stalled.first()?;
        Some(format!(
            "`{}` is paused: {}",
            self.run.planned(task).id,
            self.run.tasks[task].reason.as_ref()?
        ))
    }

    fn ending(&self) -> (RunStatus, Option<String>) {
        let run = &self.run;
        if run.cancelling.is_some() {
            return (RunStatus::Cancelled, run.cancelling.clone());
        }
        let missing: Vec<_> =
            run.counted().filter(|&task| !run.tasks[task].status.has_succeeded()).collect();
        if let (None, Some(supervisor)) = (run.counted().next(), run.supervision.supervisor)
            && let Some(reason) = &run.tasks[supervisor].reason
        {
            return (RunStatus::Failed, Some(format!("the supervisor made no plan: {reason}")));
        }
        if missing.is_empty() {
            let fault = run.fault_of_head();
            return (if fault.is_some() { RunStatus::Failed } else { RunStatus::Succeeded }, fault);
        }
        let status =
            if run.count(TaskStatus::Merged) > 0 { RunStatus::Partial } else { RunStatus::Failed };
        if let Some(cancelled) =
            run.with_status(TaskStatus::Cancelled).find(|&task| !run.is_helper(task))
        {
            return (status, run.tasks[cancelled].reason.clone());
        }
        let names = text::list(missing.iter().map(|&task| run.planned(task).id.as_str()));
        let reason = format!(
            "{} of {} did not land: {names}",
            missing.len(),
            text::count(run.counted().count(), "task")
        );
        (status, Some(reason))
    }

    pub(super) fn held_leases(&self) -> Vec<Lease> {
        let held = self.run.jobs.iter().filter(|(_, job)| job.leased.is_some());
        held.map(|(&id, job)| Lease { job: id, epoch: job.epoch }).collect()
    }
}
