//! How far a run or a task has got, and what a task is for.

use crate::wire_enum;

wire_enum!(RunStatus {
    Running = "running",
    Paused = "paused",
    Succeeded = "succeeded",
    Partial = "partial",
    Failed = "failed",
    Cancelled = "cancelled",
});

wire_enum!(TaskStatus {
    Pending = "pending",
    Running = "running",
    Queued = "queued",
    Held = "held",
    Paused = "paused",
    Merged = "merged",
    Unchanged = "unchanged",
    Conflict = "conflict",
    CheckFailed = "check_failed",
    OutOfScope = "out_of_scope",
    Failed = "failed",
    Skipped = "skipped",
    Cancelled = "cancelled",
});

wire_enum!(
    /// Every duty except `Work` is a helper's. A helper's changes are never kept.
    #[derive(Default)]
    Duty {
        #[default]
        Work = "work",
        Supervisor = "supervisor",
        Reviewer = "reviewer",
        Subagent = "subagent",
        TestReviewer = "test_reviewer",
        LastReviewer = "last_reviewer",
    /// Decides, on the supervisor's behalf, whether a task may change more files.
    ScopeReviewer = "scope_reviewer",
    }
);

impl Duty {
    pub fn is_reviewer(self) -> bool {
        self == Self::Reviewer || self.submits_review()
    }

    /// Whether its agent ends with `SubmitReview`, and not with `Finish`.
    pub fn submits_review(self) -> bool {
        matches!(self, Self::TestReviewer | Self::LastReviewer | Self::ScopeReviewer)
    }

    pub fn runs_commands(self) -> bool {
        self.needs_setup() || self == Self::Supervisor
    }

    /// Whether `setup` and the services run before its first turn. Not for a supervisor, which might run no command.
    pub fn needs_setup(self) -> bool {
        matches!(self, Self::Work | Self::LastReviewer)
    }
}

impl RunStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

impl TaskStatus {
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
