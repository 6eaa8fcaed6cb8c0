//! A run's jobs, and who holds them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use withy_git::{Changes, ObjectId};

use super::clock::Clock;
use super::event::{Event, LeaseEnd, Purpose};
use super::ids::{JobId, Lease, TaskIndex};

#[derive(Debug, Default)]
pub struct Leases {
    /// The jobs that are not closed.
    jobs: BTreeMap<JobId, OpenJob>,
    /// How many jobs have been opened.
    opened: u32,
    ended: Vec<LeaseRecord>,
    /// Each task's clock, and the whole run's under `None`.
    clocks: BTreeMap<Option<TaskIndex>, Clock>,
    /// The tasks whose start is being merged from held work. It is not stored.
    starting: BTreeSet<TaskIndex>,
    /// The jobs whose agents have been told that there is finished work. It is not stored.
    told: BTreeSet<JobId>,
}

/// How far a job has got.
#[derive(Debug)]
pub struct OpenJob {
    pub start: ObjectId,
    pub purpose: Purpose,
    pub snapshot: Option<ObjectId>,
    /// How much of the transcript its own last snapshot reflects.
    pub snapshot_entries: u64,
    /// Its latest lease.
    pub lease: Lease,
    /// When that lease began, while it is held.
    pub leased: Option<SystemTime>,
    /// When that lease got its worker.
    pub placed: Option<SystemTime>,
    pub leases_lost: u32,
    pub is_briefed: bool,
    /// Whether its last lease ended to wait for an answer, before the calls of its agent's last reply were made.
    pub is_suspended: bool,
}

#[derive(Clone, Debug)]
pub struct LeaseRecord {
    pub lease: Lease,
    pub start: ObjectId,
    pub purpose: Purpose,
    pub began: SystemTime,
    pub placed: Option<SystemTime>,
    pub ended: SystemTime,
    pub end: LeaseEnd,
}

impl Leases {
    /// Oldest first.
    pub fn jobs(&self) -> impl Iterator<Item = &OpenJob> {
        self.jobs.values()
    }

    pub fn job(&self, job: JobId) -> Option<&OpenJob> {
        self.jobs.get(&job)
    }

    pub fn job_of(&self, task: TaskIndex) -> Option<&OpenJob> {
        self.jobs().find(|job| job.purpose.task() == Some(task))
    }

    /// Every lease that has ended, in that order.
    pub fn ended(&self) -> &[LeaseRecord] {
        &self.ended
    }

    /// The clock of a task, or with `None` of the whole run.
    pub fn clock(&self, task: Option<TaskIndex>) -> Clock {
        self.clocks.get(&task).copied().unwrap_or_default()
    }

    pub fn held(&self) -> Vec<Lease> {
        self.jobs().filter(|job| job.leased.is_some()).map(|job| job.lease).collect()
    }

    /// A lease's job, if the lease is still held. A worker that was given up on may still send messages.
    pub fn held_job(&self, lease: Lease) -> Option<&OpenJob> {
        self.job(lease.job).filter(|job| job.lease == lease && job.leased.is_some())
    }

    /// The task that a lease is attempting, if it is still held.
    pub fn attempted(&self, lease: Lease) -> Option<TaskIndex> {
        if let Purpose::Attempt(task) = self.held_job(lease)?.purpose { Some(task) } else { None }
    }

    /// What a task's attempt has stored so far, while that is open.
    pub fn work_so_far(&self, task: TaskIndex) -> Option<Changes> {
        self.job_of(task).filter(|job| job.purpose == Purpose::Attempt(task))?.changes()
    }

    /// Marks the job's agent as told about finished work. Returns whether this is the first time.
    pub(super) fn tell(&mut self, job: JobId) -> bool {
        self.told.insert(job)
    }

    pub(super) fn next_job(&self) -> JobId {
        JobId(self.opened + 1)
    }

    pub(super) fn starting(&self) -> &BTreeSet<TaskIndex> {
        &self.starting
    }

    pub(super) fn begin_start(&mut self, task: TaskIndex) {
        self.starting.insert(task);
    }

    pub(super) fn end_start(&mut self, task: TaskIndex) {
        self.starting.remove(&task);
    }

    pub(super) fn apply(&mut self, event: &Event, at: SystemTime) {
        match event {
            Event::JobOpened { job, start, purpose, snapshot, .. } => {
                let open = OpenJob {
                    start: start.clone(),
                    purpose: purpose.clone(),
                    snapshot: snapshot.clone(),
                    snapshot_entries: 0,
                    lease: Lease { job: *job, epoch: 0 },
                    leased: None,
                    placed: None,
                    leases_lost: 0,
                    is_briefed: false,
                    is_suspended: false,
                };
                self.opened = job.0;
                self.jobs.insert(*job, open);
            }
            Event::Waiting(job) => self.place(*job, false, at),
            Event::Placed(job) => self.place(*job, true, at),
            Event::Leased(job) => {
                self.place(*job, true, at);
                let job = self.change(*job);
                job.lease.epoch += 1;
                job.leased = Some(at);
            }
            Event::LeaseEnded { job, end } => {
                let job = self.change(*job);
                let record = job.record(at, *end);
                job.leases_lost += u32::from(*end == LeaseEnd::Lost);
                job.leased = None;
                job.is_suspended = false;
                self.place(record.lease.job, false, at);
                self.ended.push(record);
            }
            Event::JobClosed(job) => {
                self.place(*job, false, at);
                self.jobs.remove(job);
                self.told.remove(job);
            }
            Event::Suspended(task) => {
                let own = self.jobs.values_mut().filter(|job| job.purpose.task() == Some(*task));
                own.for_each(|job| job.is_suspended = true);
            }
            Event::Snapshotted { job, commit, entries } => {
                let job = self.change(*job);
                job.snapshot = Some(commit.clone());
                job.snapshot_entries = *entries;
            }
            Event::Briefed { task, .. } => {
                let own = self.jobs.values_mut().filter(|job| job.purpose.task() == Some(*task));
                own.for_each(|job| job.is_briefed = true);
            }
            _ => {}
        }
    }

    fn place(&mut self, job: JobId, is_placed: bool, at: SystemTime) {
        let job = self.jobs.get_mut(&job).filter(|job| job.placed.is_some() != is_placed);
        let Some(job) = job else { return };
        job.placed = is_placed.then_some(at);
        for key in [None].into_iter().chain(job.purpose.task().map(Some)) {
            let clock = self.clocks.entry(key).or_default();
            if is_placed { clock.start(at) } else { clock.stop(at) }
        }
    }

    fn change(&mut self, job: JobId) -> &mut OpenJob {
        self.jobs.get_mut(&job).expect("events name only open jobs")
    }
}

impl OpenJob {
    /// The changes from the job's start to its last snapshot, if it has one.
    pub fn changes(&self) -> Option<Changes> {
        Some(Changes { start: self.start.clone(), commit: self.snapshot.clone()? })
    }

    /// The record of the job's lease, as if it ended now.
    pub fn record(&self, now: SystemTime, end: LeaseEnd) -> LeaseRecord {
        LeaseRecord {
            lease: self.lease,
            start: self.start.clone(),
            purpose: self.purpose.clone(),
            began: self.leased.unwrap_or(now),
            placed: self.placed,
            ended: now,
            end,
        }
    }
}
