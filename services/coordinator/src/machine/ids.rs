//! The ids of a run's tasks, jobs, leases, model calls and requests.

use withy_run::RunId;

/// A task's or a helper's position in its run: the plan's tasks first, and then those that have come since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskIndex(pub u32);

/// A job's number within its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u32);

/// A worker's right to a job. Messages under an earlier epoch are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub job: JobId,
    pub epoch: u32,
}

/// A model call's number, unique across all runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// A request's id, unique across all runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestId(pub String);

impl RequestId {
    /// The id of a request about tests. It outlives the run's driver, so the id names the run that stores it.
    pub fn of_tests(run: &RunId, number: u32) -> Self {
        Self(format!("{run}-{number}"))
    }

    /// The id of a request that a task's finished work is waiting on.
    pub fn of_work(run: &RunId, lease: Lease) -> Self {
        Self(format!("{run}-w{}", lease.job.0))
    }

    /// The run of a request about tests or finished work.
    pub fn run(&self) -> Option<RunId> {
        self.0.split_once('-')?.0.parse().ok()
    }
}
