//! What happens to a run. Tasks are named by their position in the plan.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use withy_git::{FileChange, ObjectId};
use withy_telemetry::{SpanId, TraceParent};

use crate::firewall::Report;
use crate::spec::Spec;

/// What a run begins with.
#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    pub spec: Arc<Spec>,
    /// The run's own span.
    pub trace: TraceParent,
    /// The caller's span that the run continues.
    pub caller: Option<SpanId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    RunMoved {
        status: RunStatus,
        reason: Option<String>,
    },
    TaskMoved {
        task: usize,
        status: TaskStatus,
        reason: Option<String>,
    },
    JobOpened {
        job: JobId,
        start: ObjectId,
        purpose: Purpose,
    },
    Leased(JobId),
    LeaseEnded {
        job: JobId,
        end: LeaseEnd,
    },
    JobClosed(JobId),
    /// `entries` is how much of the task's transcript the snapshot reflects.
    Snapshotted {
        job: JobId,
        commit: ObjectId,
        entries: u64,
    },
    Charged {
        task: usize,
        usage: Usage,
    },
    Reported {
        task: usize,
        report: Report,
        work: Option<Work>,
    },
    Checked {
        candidate: Candidate,
        verdict: Verdict,
    },
    /// `work` is each landed task's work as it stands on the result branch.
    Landed {
        head: ObjectId,
        passed: bool,
        work: BTreeMap<usize, Work>,
    },
    Warned {
        task: Option<usize>,
        text: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunStatus {
    Running,
    Paused,
    Succeeded,
    Partial,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskStatus {
    Pending,
    Running,
    Queued,
    Paused,
    Merged,
    Unchanged,
    Conflict,
    CheckFailed,
    OutOfScope,
    Failed,
    Skipped,
}

/// A job's number within its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u32);

/// A worker's right to a job. What it says under an earlier epoch does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub job: JobId,
    pub epoch: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeaseEnd {
    Succeeded,
    Failed,
    Stopped,
    Lost,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    Attempt(usize),
    Check(Candidate),
}

/// Tasks' work, merged on top of the head.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub tree: ObjectId,
    pub tasks: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Green,
    /// `failure` says how the command ended, such as "exited with code 1".
    Red {
        failure: String,
        output: String,
    },
}

/// What a task changed: one commit on top of `start`.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub start: ObjectId,
    pub commit: ObjectId,
    pub files: Vec<FileChange>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    pub fn add(&mut self, more: Usage) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

impl RunStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

impl TaskStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Queued | Self::Paused)
    }

    /// Whether the task has ended with nothing of its work missing from the result.
    pub fn has_succeeded(self) -> bool {
        matches!(self, Self::Merged | Self::Unchanged)
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Succeeded => "succeeded",
            Self::Partial => "partial",
            Self::Failed => "failed",
        })
    }
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Queued => "queued",
            Self::Paused => "paused",
            Self::Merged => "merged",
            Self::Unchanged => "unchanged",
            Self::Conflict => "conflict",
            Self::CheckFailed => "check_failed",
            Self::OutOfScope => "out_of_scope",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        })
    }
}
