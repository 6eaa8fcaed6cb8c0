//! What names the things in a run.

use withy_run::RunId;

/// A task's or a helper's position in its run: the plan's tasks first, and then those that have come since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskIndex(pub u32);

/// A job's number within its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u32);

/// A worker's right to a job. What it says under an earlier epoch does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub job: JobId,
    pub epoch: u32,
}

/// Numbers a model call among those of all runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// Names a request among those of all runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestId(pub String);

impl RequestId {
    /// Such a request outlasts its run's driver, so its id says where it is stored.
    pub fn of_tests(run: &RunId, number: u32) -> Self {
        Self(format!("{run}-{number}"))
    }

    /// For finished work that waits for an answer.
    pub fn of_work(run: &RunId, lease: Lease) -> Self {
        Self(format!("{run}-w{}", lease.job.0))
    }

    /// The run of a request about tests or finished work.
    pub fn run(&self) -> Option<RunId> {
        self.0.split_once('-')?.0.parse().ok()
    }
}
