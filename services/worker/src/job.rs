//! A job and its result, in the worker's own types.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use withy_agent::Report;
use withy_git::{Changes, IncludedFile, ObjectId, Profile};
use withy_model::Model;
use withy_outside::Route;
use withy_policy::Places;
use withy_run::transcript::{Asked, Transcript};
use withy_run::{Settings, Task};
use withy_telemetry::TraceParent;
use withy_tools::Kit;

pub struct Job {
    /// The run's id, which is safe in a path.
    pub run: String,
    pub number: u32,
    pub repository: Profile,
    pub settings: Settings,
    /// The result branch.
    pub branch: String,
    /// For the commit of its work or of `fix`, unless an agent gives one.
    pub subject: String,
    /// The coordinator's store, unless that is on another machine.
    pub store: Option<PathBuf>,
    pub base: ObjectId,
    pub start: ObjectId,
    /// The files to go on from, if they are not those of `start`.
    pub snapshot: Option<ObjectId>,
    /// How much of the transcript `snapshot` reflects.
    pub snapshot_entries: usize,
    pub environment: Vec<(OsString, OsString)>,
    pub included: Vec<IncludedFile>,
    /// The hooks' scripts, as the user has them.
    pub hook_files: Vec<IncludedFile>,
    pub setup_secrets: Vec<(String, String)>,
    pub gateway: Gateway,
    pub trace: TraceParent,
    pub capture_content: bool,
    pub work: Work,
}

pub enum Work {
    Attempt(Box<Attempt>),
    Resolve { task: Box<Task>, work: Changes },
    Check(Check),
}

pub enum Check {
    /// One of the run's own, after `fix` or without it.
    Own { with_fix: bool },
    /// One that a client has asked for, of a commit that no other job may see.
    Lone,
    /// Only whether these git filters run.
    Filters(Vec<String>),
}

pub struct Attempt {
    pub task: Task,
    pub brief: String,
    /// An agent's own model, and then the fallbacks.
    pub models: Vec<Model>,
    /// The providers that an outside agent may call.
    pub routes: Vec<Route>,
    /// What the task's agent has said and done so far.
    pub transcript: Transcript,
    pub repair: Option<Repair>,
    pub has_unlanded_work: bool,
    /// All that the user had said to the agent when the job began.
    pub user_messages: Vec<String>,
    /// What its role adds to the system prompt.
    pub role: String,
    pub kit: Kit,
    /// The sub-agents' reports, and the number of the reply that asked for them.
    pub answers: Option<(u64, Vec<Report>)>,
}

/// What an agent asked of sub-agents in its reply number `turn`.
#[derive(Debug)]
pub struct Questions {
    pub turn: u64,
    pub questions: Vec<Asked>,
}

/// Why a task has come back to its agent.
pub struct Repair {
    /// Its first line is a heading that no other message to the task has.
    pub message: String,
    pub work: Option<Changes>,
    /// Held work that merges only on top of the task's own.
    pub later: Vec<Changes>,
}

/// The job's only way out.
pub struct Gateway {
    pub url: String,
    pub token: String,
    /// Also opens the package registries.
    pub setup_token: String,
    /// For the worker's own requests to the web. No command is given it.
    pub web_token: String,
}

pub enum JobResult {
    Attempted(Claim),
    /// `None` if the check passed.
    Checked(Option<Red>),
    Stopped,
    Waiting(Questions),
    Halted(String),
    KeeperLost(String),
    WorktreeLost,
    Broken(String),
}

/// A command that failed.
pub struct Red {
    /// What failed and how, such as "the check exited with code 1".
    pub failure: String,
    pub output: String,
    pub never_began: bool,
}

/// What an attempt says of itself.
#[derive(Default)]
pub struct Claim {
    pub summary: String,
    pub files: Option<Vec<String>>,
    pub subject: Option<String>,
    pub failure: Option<String>,
    pub warnings: Vec<String>,
    /// The files whose conflicts are still there.
    pub unresolved: Vec<PathBuf>,
    /// The files that are too large for its snapshot.
    pub oversized: Vec<PathBuf>,
    pub own_check: Option<Red>,
    /// Whether `failure` is the agent's own word.
    pub is_refusal: bool,
}

impl Job {
    /// Whether it is a job of a team's server, and so shares no disk or environment with its client.
    pub fn is_on_server(&self) -> bool {
        self.repository.borrowed.objects.is_none()
    }

    /// Names the job among those of all runs.
    pub fn name(&self) -> String {
        format!("{}-{}", self.run, self.number)
    }

    /// Names whichever job goes on with this one's task in the tree that it leaves.
    pub fn name_of_repair(&self) -> Option<String> {
        Some(format!("{}-{}-{}", self.run, self.attempt()?.task.id, self.start))
    }

    /// Whether it is a repair that goes on in the tree that its task left.
    pub fn goes_on_in_place(&self) -> bool {
        self.attempt().and_then(|it| it.repair.as_ref()).is_some_and(|it| it.work.is_none())
    }

    pub fn task(&self) -> Option<&Task> {
        match &self.work {
            Work::Attempt(attempt) => Some(&attempt.task),
            Work::Resolve { task, .. } => Some(task),
            Work::Check(_) => None,
        }
    }

    /// What the paths in permission rules mean for this job.
    pub fn places(&self, worktree: &Path) -> Places {
        let home =
            self.environment.iter().find(|(name, _)| name == "HOME").map(|(_, home)| home.into());
        Places {
            worktree: worktree.to_owned(),
            checkout: self.repository.root.clone(),
            home,
            is_sandboxed: !self.settings.sandbox.is_off,
        }
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        match &self.work {
            Work::Attempt(attempt) => Some(attempt),
            Work::Resolve { .. } | Work::Check(_) => None,
        }
    }

    /// Whether its agent only reads, and so has no work to store.
    pub fn is_helpers(&self) -> bool {
        self.attempt().is_some_and(|attempt| attempt.kit.duty != withy_tools::Duty::Work)
    }

    pub fn later_work(&self) -> &[Changes] {
        self.attempt()
            .and_then(|attempt| attempt.repair.as_ref())
            .map_or(&[], |repair| &repair.later)
    }

    /// The task's earlier work, if the job is to merge it into its start.
    pub fn work_to_merge(&self) -> Option<&Changes> {
        match &self.work {
            Work::Resolve { work, .. } => Some(work),
            _ => self.attempt()?.repair.as_ref()?.work.as_ref(),
        }
    }
}

impl Gateway {
    pub fn host_and_port(&self) -> Option<(&str, u16)> {
        let (host, port) = self.url.split_once("://")?.1.rsplit_once(':')?;
        Some((host, port.parse().ok()?))
    }
}

impl Red {
    pub fn new(failure: impl Into<String>, output: String) -> Self {
        Self { failure: failure.into(), output, never_began: false }
    }
}

impl Claim {
    /// Whether nothing is known to be wrong with the work so far.
    pub fn is_sound(&self) -> bool {
        self.failure.is_none()
            && self.unresolved.is_empty()
            && self.oversized.is_empty()
            && self.own_check.is_none()
    }

    pub fn failed(summary: String, failure: String) -> Self {
        Self { summary, failure: Some(failure), ..Self::default() }
    }
}
