//! Giving jobs to workers, and what becomes of a job when its lease ends.

use withy_git::ObjectId;
use withy_run::{Cause, Reason, TaskStatus, Warning};

use super::Step;
use crate::machine::{
    Attempt, Candidate, Effect, Event, Fault, JobId, Lease, LeaseEnd, Outcome, Purpose, Question,
    TaskIndex, Work,
};
use crate::report::Report;

/// A job is given up when this many of its workers have gone away.
const MAX_LEASES_LOST: u32 = 3;
/// A worker that hands a job back costs it no attempt, until the job has had this many leases.
const MAX_LEASES: u32 = 50;

impl Step<'_> {
    pub(super) fn open_job(
        &mut self,
        start: ObjectId,
        purpose: Purpose,
        beside: Vec<TaskIndex>,
        snapshot: Option<ObjectId>,
    ) {
        let job = self.run.leases.next_job();
        let task = purpose.task();
        self.emit(Event::JobOpened { job, start, purpose, beside, snapshot });
        match task {
            Some(task) if self.is_pausing() => self.move_task(task, TaskStatus::Paused),
            _ => self.lease(job),
        }
    }

    pub(super) fn lease(&mut self, job: JobId) {
        self.emit(Event::Leased(job));
        let Some(job) = self.run.leases.job(job) else { return };
        let lease = job.lease;
        if let Some(task) = job.purpose.task()
            && self.run.tasks[task].status != TaskStatus::Running
        {
            // A task that was sent back keeps the reason while it is being repaired.
            let reason = self.run.tasks[task].sent_back.as_ref().map(|it| it.fault.reason());
            self.emit(Event::TaskMoved { task, status: TaskStatus::Running, reason });
        }
        self.perform(Effect::Launch(lease));
    }

    pub(super) fn on_lease_over(&mut self, lease: Lease, outcome: Outcome) {
        let Some(held) = self.run.leases.held_job(lease) else { return };
        let job = lease.job;
        let start = held.start.clone();
        let leases_lost = held.leases_lost;
        let was_asked = self.is_pausing() || self.is_over();
        let end =
            |has_succeeded| if has_succeeded { LeaseEnd::Succeeded } else { LeaseEnd::Failed };
        match (outcome, held.purpose.clone()) {
            (outcome, Purpose::Attempt(task) | Purpose::Resolve(task))
                if self.run.tasks[task].status.has_ended() =>
            {
                self.close(job, LeaseEnd::Stopped);
                if let Some(work) = outcome.into_work() {
                    self.salvage(task, work);
                }
            }
            (Outcome::Attempted(attempt), Purpose::Attempt(task)) => {
                match self.files_to_ask_for(task, &attempt) {
                    files if files.is_empty() => self.end_attempt(job, task, attempt),
                    _ if was_asked => self.pause_task(job, task, attempt.work, None),
                    files => self.ask_for_files(lease, task, &files, attempt),
                }
            }
            (Outcome::Attempted(attempt), Purpose::Resolve(task)) => {
                self.close(job, end(attempt.unresolved.is_empty()));
                self.on_resolved(task, attempt);
            }
            (Outcome::Checked(verdict), Purpose::Check(candidate)) => {
                self.close(job, end(verdict.red().is_none()));
                self.on_checked(start, candidate, verdict);
            }
            (Outcome::Guarded(findings), Purpose::Guard(Candidate { tree, .. })) => {
                self.close(job, LeaseEnd::Succeeded);
                self.emit(Event::Guarded { tree, findings });
            }
            (Outcome::Proved(tests), Purpose::Prove) => {
                self.close(job, LeaseEnd::Succeeded);
                self.on_proved(tests);
            }
            (outcome @ (Outcome::Stopped { .. } | Outcome::HandedBack { .. }), purpose)
                if was_asked =>
            {
                match purpose.task() {
                    Some(task) => self.pause_task(job, task, outcome.into_work(), None),
                    // A resumed run makes its candidates anew.
                    None => self.close(job, LeaseEnd::Stopped),
                }
            }
            (Outcome::Stopped { .. } | Outcome::HandedBack { .. }, Purpose::Check(candidate))
                if !candidate.tasks.is_empty() && !self.run.train.awaits(&start) =>
            {
                self.close(job, LeaseEnd::Stopped);
            }
            (Outcome::HandedBack { .. }, _) if lease.epoch < MAX_LEASES => {
                self.emit(Event::LeaseEnded { job, end: LeaseEnd::Stopped });
                self.lease(job);
            }
            (Outcome::Stopped { .. } | Outcome::HandedBack { .. }, _)
                if leases_lost + 1 < MAX_LEASES_LOST =>
            {
                self.emit(Event::LeaseEnded { job, end: LeaseEnd::Lost });
                self.lease(job);
            }
            (Outcome::Stopped { cause, work }, _) => self.on_lost(job, cause, work),
            (Outcome::HandedBack { work }, _) => {
                self.on_lost(job, "it handed the job back".to_owned(), work);
            }
            (Outcome::Waiting { turn, questions, work }, Purpose::Attempt(task)) => {
                match questions.iter().any(Question::is_for_work) {
                    true => self.on_integrate(job, task, turn, work),
                    false => self.on_waiting(job, task, turn, questions, work),
                }
            }
            (Outcome::Halted { cause, work }, Purpose::Attempt(task)) => {
                let pause = self.run.budgets.stall(&self.run.tasks, task, cause);
                self.pause_task(job, task, work, pause.map(Reason::from));
            }
            (Outcome::Broken { cause, work } | Outcome::Halted { cause, work }, _) => {
                self.on_broken(job, LeaseEnd::Failed, Reason::said(&cause, Cause::Said), work);
            }
            (
                Outcome::Attempted(_)
                | Outcome::Checked(_)
                | Outcome::Guarded(_)
                | Outcome::Proved(_)
                | Outcome::Waiting { .. },
                _,
            ) => {
                self.on_broken(job, LeaseEnd::Failed, Cause::WrongResult.into(), None);
            }
        }
        self.expire_calls(lease);
        if !self.run.leases.job(job).is_some_and(|job| job.is_suspended) {
            self.withdraw_requests(lease);
        }
    }

    /// The job's lease may have ended already, if its work has waited for an answer.
    pub(super) fn end_attempt(&mut self, job: JobId, task: TaskIndex, attempt: Attempt) {
        let Some(open) = self.run.leases.job(job) else { return };
        let (start, entries) = (open.start.clone(), open.snapshot_entries);
        let is_verdict = attempt.is_refusal
            && (self.run.tasks[task].is_helper() || self.run.tasks[task].is_mending());
        let is_done = attempt.report.failure().is_none() && attempt.own_check.is_none();
        self.close(job, if is_done || is_verdict { LeaseEnd::Succeeded } else { LeaseEnd::Failed });
        self.on_attempted(task, (start, entries), attempt);
    }

    /// Ends a lease whose job stays open, to be leased again.
    pub(super) fn suspend(&mut self, job: JobId, task: TaskIndex, work: Option<Work>) {
        self.emit(Event::LeaseEnded { job, end: LeaseEnd::Stopped });
        if self.run.tasks[task].sent_back.is_none() {
            self.keep_work(task, work);
        }
    }

    fn pause_task(
        &mut self,
        job: JobId,
        task: TaskIndex,
        work: Option<Work>,
        reason: Option<Reason>,
    ) {
        self.suspend(job, task, work);
        self.emit(Event::TaskMoved { task, status: TaskStatus::Paused, reason });
    }

    fn on_lost(&mut self, job: JobId, last: String, work: Option<Work>) {
        let reason =
            Reason::said(&last, |last| Cause::WorkersLost { count: MAX_LEASES_LOST, last });
        self.on_broken(job, LeaseEnd::Lost, reason, work);
    }

    fn on_broken(&mut self, job: JobId, end: LeaseEnd, reason: Reason, work: Option<Work>) {
        let Some(open) = self.run.leases.job(job) else { return };
        let purpose = open.purpose.clone();
        let start = open.start.clone();
        self.close(job, end);
        match purpose {
            Purpose::Attempt(helper) if self.run.tasks[helper].is_helper() => {
                let report = Report::of_failure(reason.to_string());
                self.on_attempted(helper, (start, 0), Attempt { report, ..Attempt::default() });
            }
            Purpose::Attempt(task) => {
                self.keep_work(task, work);
                self.give_up(task, &Fault::failed(reason));
            }
            Purpose::Resolve(task) => {
                self.warn(Some(task), Warning::NotResolved { error: reason.to_string() });
                self.on_unresolved(task, Vec::new());
            }
            Purpose::Check(candidate) | Purpose::Guard(candidate) => {
                self.on_unchecked(&candidate, &reason.to_string())
            }
            Purpose::Prove => {
                self.warn(None, Warning::NotProved { error: reason.cause.to_string() });
                self.on_proved(Vec::new());
            }
        }
    }

    pub(super) fn close(&mut self, job: JobId, end: LeaseEnd) {
        if self.run.leases.job(job).is_some_and(|job| job.leased.is_some()) {
            self.emit(Event::LeaseEnded { job, end });
        }
        self.emit(Event::JobClosed(job));
    }
}
