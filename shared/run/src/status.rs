//! How far a run or a task has got.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Running,
    Paused,
    Succeeded,
    Partial,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskStatus {
    Pending,
    Running,
    Queued,
    Held,
    Paused,
    Merged,
    Unchanged,
    Conflict,
    CheckFailed,
    OutOfScope,
    Failed,
    Skipped,
    Cancelled,
}

impl RunStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Succeeded => "succeeded",
            Self::Partial => "partial",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

impl TaskStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Queued => "queued",
            Self::Held => "held",
            Self::Paused => "paused",
            Self::Merged => "merged",
            Self::Unchanged => "unchanged",
            Self::Conflict => "conflict",
            Self::CheckFailed => "check_failed",
            Self::OutOfScope => "out_of_scope",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Queued | Self::Held | Self::Paused)
    }

    /// Whether something is being done for the task.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Queued)
    }

    /// Whether the task was tried and did not land. A skipped one was never tried.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Conflict | Self::CheckFailed | Self::OutOfScope | Self::Failed)
    }

    /// Whether the task's work is finished and waits to land.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Queued | Self::Held)
    }

    /// Whether the task has ended with nothing of its work missing from the result.
    pub fn has_succeeded(self) -> bool {
        matches!(self, Self::Merged | Self::Unchanged)
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl fmt::Display for TaskStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// What a person can type about a task that has not landed.
pub fn way_on(run: &str, task: &crate::TaskId) -> String {
    format!(
        "`withy diff {run} {task}` shows its work, and `withy retry {run} {task}` has it try again"
    )
}
