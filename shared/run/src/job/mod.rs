//! A job, as the coordinator makes it and a worker does it, and its result.

mod inputs;
mod keys;
mod result;
mod wire;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use inputs::JobInputs;
pub use keys::{Keys, key_variables};
pub use result::{Checked, Claim, FailedTest, JobResult, Picture, Question, Red};
pub use wire::{read_advice, write_advice};
use withy_git::{Changes, ObjectId, Profile};
use withy_policy::Places;
pub use withy_proto::v1::{Gateway, Model, Route};
use withy_telemetry::TraceParent;

use crate::id::RunId;
use crate::plan::Task;
use crate::settings::Settings;
use crate::status::Duty;
use crate::transcript::Transcript;

pub struct Job {
    pub run: RunId,
    /// It stays the same from one lease to the next.
    pub number: u32,
    pub repository: Profile,
    pub settings: Settings,
    /// The result branch.
    pub branch: String,
    /// The subject line for the commit of the job's work or of `fix`, unless an agent gives one.
    pub subject: String,
    /// The coordinator's store, unless that is on another machine.
    pub store: Option<PathBuf>,
    pub base: ObjectId,
    pub start: ObjectId,
    /// The snapshot to resume from, if the files differ from those of `start`.
    pub snapshot: Option<ObjectId>,
    /// How many transcript entries `snapshot` reflects.
    pub snapshot_entries: usize,
    pub inputs: JobInputs,
    pub gateway: Gateway,
    pub trace: TraceParent,
    pub capture_content: bool,
    pub kind: JobKind,
}

pub enum JobKind {
    Attempt(Box<Attempt>),
    /// Merges a task's work, resolving the conflicts that need no agent.
    Resolve {
        task: Box<Task>,
        work: Changes,
    },
    Check(Check),
}

pub enum Check {
    /// Checks the base as it is, without `fix`, whose changes would not land.
    Base,
    /// Checks tasks' work on top of the head, after running `fix`.
    Candidate,
    /// A check that a client asked for, of a commit that no other job may see.
    Lone,
    /// Checks only that these git filters run.
    Filters(Vec<String>),
    /// Checks these variants in order, instead of the job's start.
    Variants(Vec<Variant>),
}

/// A commit on the job's start that is checked only for comparison.
#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub commit: ObjectId,
    pub script: String,
    /// If not empty, this variant is checked only if one of the variants at these positions was red.
    pub if_red: Vec<u32>,
}

pub struct Attempt {
    pub task: Task,
    pub duty: Duty,
    /// Empty for a command task.
    pub brief: String,
    /// A built-in agent's own model, and then the fallbacks.
    pub models: Vec<Model>,
    /// The providers that an outside agent may call, by name.
    pub routes: BTreeMap<String, Route>,
    /// What the task's agent has said and done so far. It may be long, so it is sent separately from the job.
    pub transcript: Transcript,
    pub repair: Option<Repair>,
    /// The task's work so far, if that is to be merged into the job's start.
    pub work: Option<Changes>,
    /// Whether the run has other tasks, whose work the agent may ask for.
    pub can_integrate: bool,
    /// Whether the calls of the transcript's last reply are known not to have been made.
    pub is_suspended: bool,
    pub has_unlanded_work: bool,
    /// All that the user had said to the agent when the job began.
    pub user_messages: Vec<String>,
    /// What its role adds to the system prompt.
    pub instructions: String,
    /// The tools that its role lists, if it has a role.
    pub tools: Option<Vec<String>>,
    /// The name and the description of each role that it may ask.
    pub delegates: Vec<(String, String)>,
    pub subagents_left: u32,
    /// The number of the reply that asked sub-agents, and their reports.
    pub answers: Option<(u64, Vec<Result<String, String>>)>,
}

/// Why a task has come back to its agent.
pub struct Repair {
    /// Its first line is a heading that no other message to the task has.
    pub message: String,
    /// The whole output of what failed.
    pub log: String,
    /// Held work that merges only on top of the task's own.
    pub later: Vec<Changes>,
}

impl Job {
    /// Whether it is a job of a team's server, and so shares no disk or environment with its client.
    pub fn is_on_server(&self) -> bool {
        self.repository.borrowed.objects.is_none()
    }

    /// A name that is unique among the jobs of all runs.
    pub fn name(&self) -> String {
        format!("{}-{}", self.run, self.number)
    }

    /// The name for a repair that continues this job's task in the worktree that this job leaves behind.
    pub fn name_of_repair(&self) -> Option<String> {
        Some(format!("{}-{}-{}", self.run, self.attempt()?.task.id, self.start))
    }

    /// Whether this is a repair that continues in the worktree that its task left behind.
    pub fn goes_on_in_place(&self) -> bool {
        self.attempt().is_some_and(|it| it.repair.is_some() && it.work.is_none())
    }

    pub fn task(&self) -> Option<&Task> {
        match &self.kind {
            JobKind::Attempt(attempt) => Some(&attempt.task),
            JobKind::Resolve { task, .. } => Some(task),
            JobKind::Check(_) => None,
        }
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        match &self.kind {
            JobKind::Attempt(attempt) => Some(attempt),
            JobKind::Resolve { .. } | JobKind::Check(_) => None,
        }
    }

    pub fn variants(&self) -> &[Variant] {
        if let JobKind::Check(Check::Variants(variants)) = &self.kind { variants } else { &[] }
    }

    /// Whether the job is a helper's, and so has no work to store.
    pub fn is_for_helper(&self) -> bool {
        self.attempt().is_some_and(|attempt| attempt.duty != Duty::Work)
    }

    pub fn later_work(&self) -> &[Changes] {
        self.attempt()
            .and_then(|attempt| attempt.repair.as_ref())
            .map_or(&[], |repair| &repair.later)
    }

    /// The task's earlier work, if the job is to merge it into its start.
    pub fn work_to_merge(&self) -> Option<&Changes> {
        match &self.kind {
            JobKind::Resolve { work, .. } => Some(work),
            _ => self.attempt()?.work.as_ref(),
        }
    }

    /// Whether an agent does the job, so that it can resume where an earlier lease stopped.
    pub fn has_agent(&self) -> bool {
        self.attempt().is_some_and(|attempt| attempt.task.model().is_some())
    }

    /// What the paths in permission rules mean for this job.
    pub fn places(&self, worktree: &Path) -> Places {
        Places {
            worktree: worktree.to_owned(),
            checkout: self.repository.root.clone(),
            home: self.inputs.value("HOME").map(PathBuf::from),
            is_sandboxed: !self.settings.sandbox.is_off,
        }
    }

    pub fn gateway_address(&self) -> Option<(&str, u16)> {
        let (host, port) = self.gateway.url.split_once("://")?.1.rsplit_once(':')?;
        Some((host, port.parse().ok()?))
    }
}
