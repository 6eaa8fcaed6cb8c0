//! What goes into one step of the machine.

use std::path::PathBuf;

use withy_git::ObjectId;
use withy_policy::Rule;
use withy_run::job::{Question, Red};
use withy_run::proof::NewTest;
use withy_run::{Budget, Pause, Usage, Warning, words};

use super::budgets::Call;
use super::effect::StackFor;
use super::event::Draft;
use super::guard::Findings;
use super::ids::{CallId, Lease, RequestId, TaskIndex};
use super::request::{Answer, Ask};
use super::tool_call::ToolCall;
use super::work::{Stack, Verdict, Work};
use crate::report::Report;

#[derive(Debug)]
pub enum Input {
    /// Begin a new run, or go on with a paused one.
    Go,
    /// Change the limits that this budget sets, and leave the others.
    Rebudget(Budget),
    Pause(Pause),
    Cancel(Cancellation),
    /// The last snapshot of a job that has no worker, as its task's work.
    Salvaged {
        task: TaskIndex,
        work: Work,
    },
    /// The coordinator that was driving the run is gone, and its workers with it.
    Interrupted,
    Warn(Warning),
    Activity {
        lease: Lease,
        activity: String,
    },
    Replied(Lease),
    /// A lease begins to wait for a worker, or has got one.
    Placement {
        lease: Lease,
        is_placed: bool,
    },
    /// An agent was given a brief of about this many tokens.
    Briefed(Lease, u64),
    /// What an outside agent with its own sign-in says that it has spent.
    Spent {
        lease: Lease,
        model: String,
        usage: Usage,
    },
    /// The gateway asks whether a model call may be made.
    Call(Call),
    /// `usage` is `None` if the call cost nothing.
    Settled {
        call: CallId,
        usage: Option<Usage>,
    },
    /// Answers `Effect::Expire`.
    Expired(CallId),
    /// A job's own commands have reached a host.
    Fetched(Lease),
    /// The gateway refused a job a connection.
    Refused {
        lease: Lease,
        target: String,
        reason: String,
    },
    Ask {
        id: RequestId,
        lease: Lease,
        ask: Ask,
    },
    Answered {
        id: RequestId,
        answer: Answer,
        for_run: bool,
    },
    /// Answers `Effect::AwaitAnswer`.
    Unanswered(RequestId),
    AddRule(Rule),
    /// The user has a message for an agent.
    Steer {
        task: TaskIndex,
        text: String,
    },
    Retry(TaskIndex),
    AcceptKnownFailures,
    /// A person has dealt with a run that has stopped.
    Dismiss,
    Publish(withy_run::PullRequest),
    /// The loop whose last round this is has ended.
    Conclude(String),
    /// An agent proposes a note, which has been bounded and redacted.
    Note(Lease, String),
    /// The supervisor has submitted a valid plan.
    Drafted {
        lease: Lease,
        draft: Draft,
    },
    /// The user accepts the supervisor's plan, with their edits.
    Accept(Draft),
    ToolCall(Lease, ToolCall),
    /// `paths` are those that differ from the job's start.
    Snapshotted {
        lease: Lease,
        commit: ObjectId,
        entries: u64,
        paths: Vec<PathBuf>,
    },
    LeaseOver {
        lease: Lease,
        outcome: Outcome,
    },
    /// Answers `Effect::Stack`, or says why the store could not.
    Stacked(StackFor, Result<Stack, String>),
    /// Answers `Effect::TryMerge`, if some of the files conflict.
    Foreseen {
        task: TaskIndex,
        rival: TaskIndex,
        files: Vec<PathBuf>,
    },
}

/// How a lease went.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a lease has only one")]
pub enum Outcome {
    Attempted(Attempt),
    Checked(Verdict),
    Guarded(Findings),
    Proved(Vec<NewTest>),
    /// The worker stopped before the job was done; `work` is what it had stored by then.
    Stopped {
        cause: String,
        work: Option<Work>,
    },
    /// The worker was told to stop, or is shutting down, and has stored its work.
    HandedBack {
        work: Option<Work>,
    },
    /// The agent's reply number `turn` has questions for sub-agents, or asks for other tasks' work. With no questions,
    /// it waits for the answer to a request.
    Waiting {
        turn: u64,
        questions: Vec<Question>,
        work: Option<Work>,
    },
    /// No model can be reached for now, or no call is allowed.
    Halted {
        cause: String,
        work: Option<Work>,
    },
    /// The job can't be done, by this worker or another.
    Broken {
        cause: String,
        work: Option<Work>,
    },
}

#[derive(Debug, Default)]
pub struct Attempt {
    pub report: Report,
    pub work: Option<Work>,
    /// The files whose conflicts are still there.
    pub unresolved: Vec<PathBuf>,
    /// The task's own check, if it failed.
    pub own_check: Option<Red>,
    /// The files that it adds a secret to.
    pub leaks: Vec<PathBuf>,
    /// The files that it makes, or lets grow, beyond the limit.
    pub oversized: Vec<PathBuf>,
    /// The tasks whose changes its conflict resolution discarded completely.
    pub undone: Vec<TaskIndex>,
    /// Whether its agent says that it changed files.
    pub names_files: bool,
    /// Whether it is a repair that has left the work as it was.
    pub is_unchanged: bool,
    /// Whether the agent itself reported the failure.
    pub is_refusal: bool,
}

/// A person's order to end a run.
#[derive(Clone, Debug)]
pub struct Cancellation {
    pub(super) by: String,
    /// Whether workers are killed, and not asked to store their work.
    pub(super) is_kill: bool,
}

impl Cancellation {
    pub fn graceful(by: &str) -> Self {
        Self { by: words::one_line(by, 64), is_kill: false }
    }

    pub fn kill(by: &str) -> Self {
        Self { is_kill: true, ..Self::graceful(by) }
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
            Self::Checked(_) | Self::Guarded(_) | Self::Proved(_) => None,
        }
    }
}
