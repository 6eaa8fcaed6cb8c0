//! Giving jobs to workers, and what they say back.

use withy_git::ObjectId;

use super::step::Step;
use super::{
    Effect, Event, JobId, Lease, LeaseEnd, Outcome, Purpose, TaskStatus, Usage, Verdict, Work,
};

/// A job is given up when this many of its workers have gone away.
const MAX_LEASES_LOST: u32 = 3;

impl Step<'_> {
    pub(super) fn open_job(&mut self, start: ObjectId, purpose: Purpose) {
        let job = self.run.next_job;
        self.emit(Event::JobOpened { job, start, purpose });
        self.lease(job);
    }

    pub(super) fn lease(&mut self, job: JobId) {
        self.emit(Event::Leased(job));
        if let Purpose::Attempt(task) = self.run.jobs[&job].purpose
            && self.run.tasks[task].status != TaskStatus::Running
        {
            self.move_task(task, TaskStatus::Running);
        }
        self.perform(Effect::Launch(Lease { job, epoch: self.run.jobs[&job].epoch }));
    }

    pub(super) fn on_activity(&mut self, lease: Lease, activity: String) {
        let tasks = match self.purpose(lease) {
            Some(Purpose::Attempt(task)) => vec![task],
            Some(Purpose::Check(candidate)) => candidate.tasks,
            None => return,
        };
        tasks.into_iter().for_each(|task| self.run.change(task).activity = Some(activity.clone()));
    }

    pub(super) fn on_charge(&mut self, lease: Lease, usage: Usage) {
        if let Some(Purpose::Attempt(task)) = self.purpose(lease) {
            self.emit(Event::Charged { task, usage });
        }
    }

    pub(super) fn on_snapshot(&mut self, lease: Lease, commit: ObjectId, entries: u64) {
        if self.purpose(lease).is_some() {
            self.emit(Event::Snapshotted { job: lease.job, commit, entries });
        }
    }

    pub(super) fn on_lease_over(&mut self, lease: Lease, outcome: Outcome) {
        let Some(purpose) = self.purpose(lease) else { return };
        let job = lease.job;
        match (outcome, purpose) {
            (Outcome::Attempted(attempt), Purpose::Attempt(task)) => {
                self.close(
                    job,
                    if attempt.report.failure().is_none() {
                        LeaseEnd::Succeeded
                    } else {
                        LeaseEnd::Failed
                    },
                );
                self.on_attempted(task, attempt);
            }
            (Outcome::Checked(verdict), Purpose::Check(candidate)) => {
                self.close(
                    job,
                    if verdict == Verdict::Green { LeaseEnd::Succeeded } else { LeaseEnd::Failed },
                );
                self.on_checked(candidate, verdict);
            }
            (Outcome::Stopped { work, .. }, Purpose::Attempt(task))
                if self.run.pausing.is_some() =>
            {
                self.emit(Event::LeaseEnded { job, end: LeaseEnd::Stopped });
                self.keep_work(task, work);
                self.move_task(task, TaskStatus::Paused);
            }
            // A resumed run makes its candidate anew.
            (Outcome::Stopped { .. }, Purpose::Check(_)) if self.run.pausing.is_some() => {
                self.close(job, LeaseEnd::Stopped);
            }
            (Outcome::Stopped { .. }, _)
                if self.run.jobs[&job].leases_lost + 1 < MAX_LEASES_LOST =>
            {
                self.emit(Event::LeaseEnded { job, end: LeaseEnd::Lost });
                self.lease(job);
            }
            (Outcome::Stopped { cause, work }, purpose) => {
                self.close(job, LeaseEnd::Lost);
                self.on_broken(
                    purpose,
                    format!("{MAX_LEASES_LOST} workers were lost; of the last: {cause}"),
                    work,
                );
            }
            (Outcome::Broken { cause, work }, purpose) => {
                self.close(job, LeaseEnd::Failed);
                self.on_broken(purpose, cause, work);
            }
            (Outcome::Attempted(_) | Outcome::Checked(_), purpose) => {
                self.close(job, LeaseEnd::Failed);
                self.on_broken(
                    purpose,
                    "the worker sent the result of another kind of job".to_owned(),
                    None,
                );
            }
        }
    }

    fn on_broken(&mut self, purpose: Purpose, cause: String, work: Option<Work>) {
        match purpose {
            Purpose::Attempt(task) => {
                self.keep_work(task, work);
                self.give_up(task, TaskStatus::Failed, cause);
            }
            Purpose::Check(_) => self.abandon_trial(&format!("it could not be checked: {cause}")),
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
