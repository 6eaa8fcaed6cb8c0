//! The types that only a run's or a task's detailed view needs.

use jiff::Timestamp;
pub use withy_proto::v1::{Clash, Excerpt, Tally};

use super::Run;

pub struct RunDetail {
    pub run: Run,
    pub leases: Vec<Lease>,
    pub clashes: Vec<Clash>,
}

/// The time that one worker had a job.
pub struct Lease {
    pub is_check: bool,
    pub tasks: Vec<String>,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    /// `None` while it lasts, or if it was stopped.
    pub has_succeeded: Option<bool>,
}

pub struct TaskDetail {
    pub planned: withy_run::Task,
    /// The latest snapshot of an attempt that is under way.
    pub snapshot: Option<String>,
    /// `None` if the transcript has not changed since the caller last read it.
    pub excerpt: Option<Excerpt>,
}
