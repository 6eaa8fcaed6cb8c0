//! What happens to a run, as its journal stores it.

use std::collections::BTreeMap;
use std::sync::Arc;

use withy_git::ObjectId;
use withy_policy::Rule;
use withy_run::proof::{Allowance, NewTest};
use withy_run::{
    Budget, Duty, Proposal, Reason, RunStatus, Spec, Task, TaskStatus, Usage, Warning, wire_enum,
};
use withy_telemetry::{SpanId, TraceParent};

use super::graph::Integration;
use super::guard::{Findings, TestQuestion};
use super::ids::{JobId, TaskIndex};
use super::request::{Answer, Digest};
use super::tool_call::Ruling;
use super::work::{Candidate, Fault, Remedy, Verdict, Work};
use crate::report::Report;

/// What a run begins with.
#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    pub spec: Arc<Spec>,
    /// The run's root span.
    pub trace: TraceParent,
    /// The caller's span that the run continues.
    pub caller: Option<SpanId>,
    pub base_tree: ObjectId,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    RunMoved {
        status: RunStatus,
        reason: Option<Reason>,
    },
    TaskMoved {
        task: TaskIndex,
        status: TaskStatus,
        reason: Option<Reason>,
    },
    /// `beside` are the held tasks whose work is in `start`, and `snapshot` the files to begin with.
    JobOpened {
        job: JobId,
        start: ObjectId,
        purpose: Purpose,
        beside: Vec<TaskIndex>,
        snapshot: Option<ObjectId>,
    },
    Leased(JobId),
    /// The job's lease is waiting for a worker.
    Waiting(JobId),
    Placed(JobId),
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
    Replied(TaskIndex),
    Charged {
        task: TaskIndex,
        model: String,
        usage: Usage,
    },
    /// With no task, the budget is the run's.
    Budgeted {
        task: Option<TaskIndex>,
        budget: Budget,
    },
    Reported {
        task: TaskIndex,
        report: Report,
        work: Option<Work>,
    },
    SentBack {
        task: TaskIndex,
        fault: Fault,
        remedy: Remedy,
        beside: Vec<TaskIndex>,
    },
    /// An agent has ended a repair. With a `diagnosis`, it blames the failure on something other than its own work.
    Repaired {
        task: TaskIndex,
        is_unchanged: bool,
        diagnosis: Option<String>,
    },
    Integrating {
        task: TaskIndex,
        integration: Integration,
    },
    Checked {
        candidate: Candidate,
        verdict: Verdict,
    },
    /// `work` is each landed task's work as it stands on the result branch.
    Landed {
        head: ObjectId,
        /// The candidate's tree. Early records of format 1 lack it.
        tree: Option<ObjectId>,
        passed: bool,
        work: BTreeMap<TaskIndex, Work>,
    },
    Guarded {
        tree: ObjectId,
        findings: Findings,
    },
    /// A task's changes to tests are put to a reviewer, or with a request to a person.
    Questioned {
        task: TaskIndex,
        question: TestQuestion,
    },
    Allowed {
        task: TaskIndex,
        allowance: Allowance,
    },
    Proved {
        head: ObjectId,
        tests: Vec<NewTest>,
    },
    KnownFailuresAccepted,
    /// More entries of `must_pass`.
    Demanded(Vec<String>),
    Warned {
        task: Option<TaskIndex>,
        warning: Warning,
    },
    /// The run is to end as cancelled, for this reason.
    Cancelling(Reason),
    RuleAdded(Rule),
    Steered {
        task: TaskIndex,
        text: String,
    },
    /// A task that did not land is pending again, with fresh repairs.
    Retried(TaskIndex),
    /// New tasks or a new helper, or new definitions of tasks.
    Enlisted {
        tasks: Vec<Arc<Task>>,
        duty: Duty,
        /// The task that a reviewer or a sub-agent serves.
        parent: Option<TaskIndex>,
    },
    /// The supervisor has submitted a plan, or (`None`) its plan has been dealt with.
    Drafted(Option<Draft>),
    /// The supervisor is woken to deal with these tasks.
    Woken(Vec<TaskIndex>),
    /// As `Retried`, but ordered by the supervisor, with new instructions.
    Reinstructed {
        task: TaskIndex,
        text: String,
    },
    Replaced {
        task: TaskIndex,
        by: Vec<TaskIndex>,
    },
    /// The questions of the agent's reply number `turn` went to these sub-agents. With none, its calls wait for an answer.
    Delegated {
        task: TaskIndex,
        turn: u64,
        children: Vec<TaskIndex>,
    },
    /// An agent has proposed a note for the memory, or named one that was useful.
    Noted {
        task: TaskIndex,
        text: String,
    },
    /// An agent has read outside content.
    Exposed(TaskIndex),
    /// An agent has given up its worker until a request is answered.
    Suspended(TaskIndex),
    /// The loop whose last round this is has ended, for this reason.
    Concluded(String),
    Clashed(Clash),
    /// The run needs no more attention, until it moves again.
    Dismissed,
    Published(withy_run::PullRequest),
    AnsweredForRun {
        digest: Digest,
        answer: Answer,
    },
    Briefed {
        task: TaskIndex,
        tokens: u64,
    },
    ToolDecided {
        task: TaskIndex,
        ruling: Ruling,
    },
}

/// Two tasks whose changes were found not to merge.
#[derive(Clone, Debug, PartialEq)]
pub struct Clash {
    pub tasks: [TaskIndex; 2],
    /// The conflicting files, as a list for people to read.
    pub files: String,
}

/// A plan that the supervisor has submitted.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    /// The plan as it is shown to a person.
    pub text: String,
    /// The tasks parsed from the text, or why it can't be parsed.
    pub tasks: Result<Vec<Proposal>, String>,
    pub must_pass: Vec<String>,
}

wire_enum!(LeaseEnd {
    Succeeded = "succeeded",
    Failed = "failed",
    Stopped = "unfinished",
    Lost = "lost",
});

#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    Attempt(TaskIndex),
    /// A merge of a task's work that resolves only the conflicts that need no agent.
    Resolve(TaskIndex),
    Check(Candidate),
    /// A search of a candidate that has passed, for changes to what the tests demand.
    Guard(Candidate),
    /// A run of the head's new tests against the base's code.
    Prove,
}

impl Purpose {
    /// The task whose files the job works on.
    pub fn task(&self) -> Option<TaskIndex> {
        match self {
            Self::Attempt(task) | Self::Resolve(task) => Some(*task),
            Self::Check(_) | Self::Guard(_) | Self::Prove => None,
        }
    }

    /// The tasks that the job is done for.
    pub fn tasks(&self) -> &[TaskIndex] {
        match self {
            Self::Attempt(task) | Self::Resolve(task) => std::slice::from_ref(task),
            Self::Check(candidate) | Self::Guard(candidate) => &candidate.tasks,
            Self::Prove => &[],
        }
    }
}
