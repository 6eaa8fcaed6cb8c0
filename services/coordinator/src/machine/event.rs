//! What happens to a run. Tasks are named by their position in the run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use withy_git::{Changes, FileChange, ObjectId};
use withy_policy::Rule;
use withy_run::{Budget, Task};
use withy_telemetry::{SpanId, TraceParent};

use super::{Answer, Digest, Duty, Ruling, RunStatus, TaskStatus, Usage};
use crate::firewall::Report;
use crate::spec::Spec;
use crate::text;

/// How much of a command's output a task's reason holds.
const REASON_OUTPUT_CHARS: usize = 1000;

/// What a run begins with.
#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    pub spec: Arc<Spec>,
    /// The run's own span.
    pub trace: TraceParent,
    /// The caller's span that the run continues.
    pub caller: Option<SpanId>,
    pub base_tree: ObjectId,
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
    /// `beside` are the held tasks whose work is in `start`, and `snapshot` the files to begin with.
    JobOpened {
        job: JobId,
        start: ObjectId,
        purpose: Purpose,
        beside: Vec<usize>,
        snapshot: Option<ObjectId>,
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
    Replied(usize),
    Charged {
        task: usize,
        model: String,
        usage: Usage,
    },
    /// With no task, the budget is the run's.
    Budgeted {
        task: Option<usize>,
        budget: Budget,
    },
    Reported {
        task: usize,
        report: Report,
        work: Option<Work>,
    },
    SentBack {
        task: usize,
        fault: Fault,
        remedy: Remedy,
        beside: Vec<usize>,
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
    /// The run is to end as cancelled, for this reason.
    Cancelling(String),
    RuleAdded(Rule),
    Steered {
        task: usize,
        text: String,
    },
    /// A task that did not land is pending again, with fresh repairs.
    Retried(usize),
    /// New tasks or a new helper, or new definitions of tasks.
    Enlisted {
        tasks: Vec<Arc<Task>>,
        duty: Duty,
    },
    /// The supervisor has submitted a plan, or its plan has been dealt with.
    Drafted(Option<String>),
    /// The supervisor is woken over these tasks.
    Woken(Vec<usize>),
    /// As `Retried`, at the supervisor's wish.
    Reinstructed {
        task: usize,
        text: String,
    },
    Replaced {
        task: usize,
        by: Vec<usize>,
    },
    /// The questions of the agent's reply number `turn` went to these sub-agents.
    Delegated {
        task: usize,
        turn: u64,
        children: Vec<usize>,
    },
    /// An agent has proposed a note, or named one that was of use.
    Noted {
        task: usize,
        text: String,
    },
    /// An agent has read outside content.
    Exposed(usize),
    /// The loop whose last round this is has ended, for this reason.
    Concluded(String),
    Clashed(Clash),
    /// The run needs no more attention, until it moves again.
    Dismissed,
    AnsweredForRun {
        digest: Digest,
        answer: Answer,
    },
    Briefed {
        task: usize,
        tokens: u64,
    },
    ToolDecided {
        task: usize,
        ruling: Ruling,
    },
}

/// Two tasks whose changes were found not to merge.
#[derive(Clone, Debug, PartialEq)]
pub struct Clash {
    pub tasks: [usize; 2],
    /// As a list for a person.
    pub files: String,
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
    /// A merge of a task's work with whatever needs no agent.
    Resolve(usize),
    Check(Candidate),
}

/// Tasks' work, merged on top of the head. With no tasks, it is the base.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub tree: ObjectId,
    pub tasks: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Green { fix: Option<Fix> },
    Red(Red),
}

/// A commit of what `fix` changed in the candidate `parent`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fix {
    pub parent: ObjectId,
    pub commit: ObjectId,
    pub tree: ObjectId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Red {
    /// What failed and how, such as "the check exited with code 1".
    pub failure: String,
    pub output: String,
    /// `setup` failed, or the shell could not find or run the check.
    pub never_began: bool,
}

/// Why a task's work can't land as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// What the task ends as if this is not mended.
    pub status: TaskStatus,
    pub cause: String,
    pub output: String,
    /// The files that conflict.
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    /// A worker tries to merge the work with no agent. It uses up no repair.
    Resolve,
    /// The agent goes on, or the command is run again, on the present head.
    Rebase,
    /// The agent goes on at once, in the tree that it left.
    Continue,
}

/// What a task changed: one commit on top of `start`.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub start: ObjectId,
    pub commit: ObjectId,
    pub files: Vec<FileChange>,
    /// Whether it holds a secret or is too large, so that it stays out of the user's repository.
    pub is_withheld: bool,
}

impl From<&Work> for Changes {
    fn from(work: &Work) -> Self {
        Self { start: work.start.clone(), commit: work.commit.clone() }
    }
}

impl Purpose {
    /// The task whose files the job works on.
    pub fn task(&self) -> Option<usize> {
        match self {
            Self::Attempt(task) | Self::Resolve(task) => Some(*task),
            Self::Check(_) => None,
        }
    }
}

impl Fault {
    pub fn new(status: TaskStatus, cause: String) -> Self {
        Self { status, cause, output: String::new(), files: Vec::new() }
    }

    pub fn conflict(files: Vec<PathBuf>) -> Self {
        let cause = format!("it conflicts with other work in {}", text::list(&files));
        Self { files, ..Self::new(TaskStatus::Conflict, cause) }
    }

    /// Names the files that work adds a secret to, if there are any, and never the secret.
    pub fn leak(files: &[PathBuf]) -> Option<Self> {
        let cause = format!(
            "it adds one of the user's keys, or a private key, which may never land, to {}",
            text::list(files)
        );
        (!files.is_empty()).then(|| Self::new(TaskStatus::Failed, cause))
    }

    pub fn red(red: &Red) -> Self {
        Self {
            output: red.output.clone(),
            ..Self::new(TaskStatus::CheckFailed, red.failure.clone())
        }
    }

    /// The cause, and under it the end of the output.
    pub fn reason(&self) -> String {
        format!("{}\n{}", self.cause, text::end_of(&self.output, REASON_OUTPUT_CHARS))
            .trim_end()
            .to_owned()
    }
}
