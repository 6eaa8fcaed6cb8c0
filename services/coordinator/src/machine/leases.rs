//! Giving jobs to workers, and what they say back.

use std::path::PathBuf;

use withy_git::ObjectId;

use super::step::Step;
use super::{
    Attempt, Changes, Effect, Event, Fault, JobId, Lease, LeaseEnd, Outcome, Purpose, TaskStatus,
    ToolCall, Verdict, Work,
};

use crate::firewall::Report;

/// A job is given up when this many of its workers have gone away.
const MAX_LEASES_LOST: u32 = 3;
/// A worker that hands a job back costs it no attempt, until the job has had this many leases.
const MAX_LEASES: u32 = 50;

impl Step<'_> {
    pub(super) fn open_job(
        &mut self,
        start: ObjectId,
        purpose: Purpose,
        beside: Vec<usize>,
        snapshot: Option<ObjectId>,
    ) {
        let (job, task) = (self.run.next_job, purpose.task());
        let is_attempt = matches!(purpose, Purpose::Attempt(_));
        self.emit(Event::JobOpened { job, start, purpose, beside, snapshot });
        if let Some(task) = task.filter(|_| is_attempt) {
            self.begin_attempt(task);
        }
        match task {
            Some(task) if self.run.pausing.is_some() => self.move_task(task, TaskStatus::Paused),
            _ => self.lease(job),
        }
    }

    pub(super) fn lease(&mut self, job: JobId) {
        self.emit(Event::Leased(job));
        if let Some(task) = self.run.jobs[&job].purpose.task()
            && self.run.tasks[task].status != TaskStatus::Running
        {
            // A task that was sent back keeps the reason while it is being mended.
            let reason =
                self.run.tasks[task].sent_back.as_ref().map(|sent_back| sent_back.fault.reason());
            self.emit(Event::TaskMoved { task, status: TaskStatus::Running, reason });
        }
        self.perform(Effect::Launch(Lease { job, epoch: self.run.jobs[&job].epoch }));
    }

    pub(super) fn on_activity(&mut self, lease: Lease, activity: String) {
        let tasks = match self.purpose(lease) {
            Some(Purpose::Attempt(task) | Purpose::Resolve(task)) => vec![task],
            Some(Purpose::Check(candidate)) => candidate.tasks,
            None => return,
        };
        tasks.into_iter().for_each(|task| self.run.change(task).activity = Some(activity.clone()));
    }

    pub(super) fn on_reply(&mut self, lease: Lease) {
        if let Some(task) = self.attempted(lease) {
            self.emit(Event::Replied(task));
        }
    }

    pub(super) fn on_refusal(&mut self, lease: Lease, target: &str, reason: String) {
        let task = self.purpose(lease).and_then(|purpose| purpose.task());
        self.warn(task, format!("a connection to {target} was refused: {reason}"));
        self.perform(Effect::Audit { task, call: ToolCall::refused_connection(target, reason) });
    }

    /// The task that a lease is attempting, if it is still held.
    pub(super) fn attempted(&self, lease: Lease) -> Option<usize> {
        match self.purpose(lease)? {
            Purpose::Attempt(task) => Some(task),
            Purpose::Resolve(_) | Purpose::Check(_) => None,
        }
    }

    pub(super) fn on_snapshot(
        &mut self,
        lease: Lease,
        commit: ObjectId,
        entries: u64,
        paths: Vec<PathBuf>,
    ) {
        let Some(purpose) = self.purpose(lease) else { return };
        self.emit(Event::Snapshotted { job: lease.job, commit: commit.clone(), entries });
        if let Purpose::Attempt(task) = purpose
            && !self.run.is_helper(task)
        {
            self.look_ahead(
                lease.job,
                task,
                Changes { start: self.run.jobs[&lease.job].start.clone(), commit },
                paths,
            );
        }
    }

    pub(super) fn on_lease_over(&mut self, lease: Lease, outcome: Outcome) {
        let Some(purpose) = self.purpose(lease) else { return };
        let (job, start) = (lease.job, self.run.jobs[&lease.job].start.clone());
        let end =
            |has_succeeded| if has_succeeded { LeaseEnd::Succeeded } else { LeaseEnd::Failed };
        match (outcome, purpose) {
            (outcome, Purpose::Attempt(task) | Purpose::Resolve(task))
                if self.run.tasks[task].status.has_ended() =>
            {
                self.close(job, LeaseEnd::Stopped);
                if let Some(work) = outcome.into_work() {
                    self.salvage(task, work);
                }
            }
            (Outcome::Attempted(attempt), Purpose::Attempt(task)) => {
                let is_verdict = attempt.is_refusal && self.run.is_helper(task);
                let is_done = attempt.report.failure().is_none() && attempt.own_check.is_none();
                self.close(job, end(is_done || is_verdict));
                self.on_attempted(task, start, attempt);
            }
            (Outcome::Attempted(attempt), Purpose::Resolve(task)) => {
                self.close(job, end(attempt.unresolved.is_empty()));
                self.on_resolved(task, attempt);
            }
            (Outcome::Checked(verdict), Purpose::Check(candidate)) => {
                self.close(job, end(matches!(verdict, Verdict::Green { .. })));
                self.on_checked(start, candidate, verdict);
            }
            (Outcome::Stopped { cause, work }, purpose) => {
                self.on_stopped(job, purpose, Some(cause), work)
            }
            (Outcome::HandedBack { work }, purpose) => self.on_stopped(job, purpose, None, work),
            (Outcome::Waiting { turn, questions, work }, Purpose::Attempt(task)) => {
                self.on_waiting(job, task, turn, questions, work)
            }
            (Outcome::Halted { cause, work }, Purpose::Attempt(task)) => {
                let reason = self.on_halted(task, cause);
                self.pause_task(job, task, work, reason);
            }
            (Outcome::Broken { cause, work } | Outcome::Halted { cause, work }, _) => {
                self.on_broken(job, LeaseEnd::Failed, cause, work);
            }
            (Outcome::Attempted(_) | Outcome::Checked(_) | Outcome::Waiting { .. }, _) => {
                let cause = "the worker sent the result of another kind of job".to_owned();
                self.on_broken(job, LeaseEnd::Failed, cause, None);
            }
        }
        self.expire_calls(lease);
        self.withdraw_requests(lease);
    }

    /// A job with no `cause` was handed back.
    fn on_stopped(
        &mut self,
        job: JobId,
        purpose: Purpose,
        cause: Option<String>,
        work: Option<Work>,
    ) {
        let was_asked = self.run.pausing.is_some() || self.run.is_over();
        match purpose {
            // A resumed run makes its candidates anew.
            Purpose::Check(_) if was_asked => self.close(job, LeaseEnd::Stopped),
            Purpose::Attempt(task) | Purpose::Resolve(task) if was_asked => {
                self.pause_task(job, task, work, None)
            }
            _ if cause.is_none() && self.run.jobs[&job].epoch < MAX_LEASES => {
                self.emit(Event::LeaseEnded { job, end: LeaseEnd::Stopped });
                self.lease(job);
            }
            _ if self.run.jobs[&job].leases_lost + 1 < MAX_LEASES_LOST => {
                self.emit(Event::LeaseEnded { job, end: LeaseEnd::Lost });
                self.lease(job);
            }
            _ => {
                let cause = cause.as_deref().unwrap_or("it handed the job back");
                self.on_broken(
                    job,
                    LeaseEnd::Lost,
                    format!("{MAX_LEASES_LOST} workers were lost; of the last: {cause}"),
                    work,
                );
            }
        }
    }

    /// The job stays open, to be leased again when the run goes on.
    fn pause_task(&mut self, job: JobId, task: usize, work: Option<Work>, reason: Option<String>) {
        self.emit(Event::LeaseEnded { job, end: LeaseEnd::Stopped });
        if self.run.tasks[task].sent_back.is_none() {
            self.keep_work(task, work);
        }
        self.emit(Event::TaskMoved { task, status: TaskStatus::Paused, reason });
    }

    fn on_broken(&mut self, job: JobId, end: LeaseEnd, cause: String, work: Option<Work>) {
        let (purpose, start) =
            (self.run.jobs[&job].purpose.clone(), self.run.jobs[&job].start.clone());
        self.close(job, end);
        match purpose {
            Purpose::Attempt(helper) if self.run.is_helper(helper) => {
                self.on_attempted(
                    helper,
                    start,
                    Attempt { report: Report::of_failure(cause), ..Attempt::default() },
                );
            }
            Purpose::Attempt(task) => {
                self.keep_work(task, work);
                self.give_up(task, &Fault::new(TaskStatus::Failed, cause));
            }
            Purpose::Resolve(task) => {
                self.warn(
                    Some(task),
                    format!("its conflicts could not be tried without an agent: {cause}"),
                );
                self.on_unresolved(task, Vec::new());
            }
            Purpose::Check(candidate) => self.on_unchecked(&candidate, &cause),
        }
    }

    fn close(&mut self, job: JobId, end: LeaseEnd) {
        self.emit(Event::LeaseEnded { job, end });
        self.emit(Event::JobClosed(job));
    }

    /// What a lease is for, if it is still held. A worker that was given up on may still speak.
    fn purpose(&self, lease: Lease) -> Option<Purpose> {
        let job = self.run.jobs.get(&lease.job)?;
        (job.epoch == lease.epoch && job.leased.is_some()).then(|| job.purpose.clone())
    }
}

impl Outcome {
    pub fn into_work(self) -> Option<Work> {
        match self {
            Self::Attempted(attempt) => attempt.work,
            Self::Stopped { work, .. }
            | Self::HandedBack { work }
            | Self::Waiting { work, .. }
            | Self::Halted { work, .. }
            | Self::Broken { work, .. } => work,
            Self::Checked(_) => None,
        }
    }
}
