//! A job and its result, in the worker's own types.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use withy_agent::Transcript;
use withy_git::{ObjectId, Profile};
use withy_plan::Task;
use withy_telemetry::TraceParent;

pub struct Job {
    /// The run's id, which is safe in a path.
    pub run: String,
    pub number: u32,
    pub repository: Profile,
    pub base: ObjectId,
    pub start: ObjectId,
    /// The last snapshot of an earlier lease, to go on from.
    pub snapshot: Option<ObjectId>,
    pub environment: Vec<(OsString, OsString)>,
    pub trace: TraceParent,
    pub capture_content: bool,
    pub work: Work,
}

pub enum Work {
    Attempt(Box<Attempt>),
    Check(Check),
}

pub struct Attempt {
    pub task: Task,
    pub brief: String,
    pub model: Option<ModelSource>,
    /// What the task's agent has said and done so far.
    pub transcript: Transcript,
}

pub enum ModelSource {
    Endpoint { provider: String, variables: BTreeMap<String, String> },
    Script(String),
}

pub struct Check {
    pub command: String,
    pub timeout: Duration,
}

pub enum JobResult {
    Attempted(Claim),
    /// `failure` is how the command ended, if it was red.
    Checked {
        failure: Option<String>,
        output: String,
    },
    Stopped,
    Broken(String),
}

/// What an attempt says of itself.
#[derive(Default)]
pub struct Claim {
    pub summary: String,
    pub files: Option<Vec<String>>,
    pub failure: Option<String>,
    pub warnings: Vec<String>,
}

impl Job {
    /// Names the job among those of all runs.
    pub fn name(&self) -> String {
        format!("{}-{}", self.run, self.number)
    }

    pub fn task(&self) -> Option<&Task> {
        match &self.work {
            Work::Attempt(attempt) => Some(&attempt.task),
            Work::Check(_) => None,
        }
    }
}

impl Claim {
    pub fn failed(summary: String, failure: String) -> Self {
        Self { summary, failure: Some(failure), ..Self::default() }
    }
}
