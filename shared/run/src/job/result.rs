//! A job's result, as its worker reports it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use withy_proto::v1;
use withy_proto::v1::job_result::Result as Wire;
pub use withy_proto::v1::{FailedTest, Picture};

use crate::Names;
use crate::message::{Invalid, read_path, required, write_path};
use crate::proof::Tests;

pub enum JobResult {
    Attempted(Claim),
    Checked(Checked),
    /// The result of each variant that was checked, by its position.
    Compared(BTreeMap<u32, Checked>),
    /// The worker was told to stop, or is shutting down.
    Stopped,
    /// The agent's reply number `turn` has questions for sub-agents.
    Waiting {
        turn: u64,
        questions: Vec<Question>,
    },
    /// No model can be reached for now.
    Halted(String),
    KeeperLost(String),
    WorktreeLost,
    GitKilled(String),
    Broken(String),
}

/// What an attempt reports about itself. None of it is trusted.
#[derive(Debug, Default)]
pub struct Claim {
    pub summary: String,
    /// The files that the agent says it changed, if it said.
    pub files: Option<Vec<String>>,
    /// The subject line for its commit.
    pub subject: Option<String>,
    /// The last reviewer's description of the whole change.
    pub description: Option<String>,
    /// Why the task was not done.
    pub failure: Option<String>,
    pub warnings: Vec<String>,
    /// The files whose conflicts are still there.
    pub unresolved: Vec<PathBuf>,
    /// The files that are too large for its snapshot.
    pub oversized: Vec<PathBuf>,
    pub own_check: Option<Red>,
    pub pictures: Vec<Picture>,
    /// Whether the agent itself reported `failure`.
    pub is_refusal: bool,
}

/// How a check ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checked {
    /// `None` if its exit code was 0.
    pub red: Option<Red>,
    pub tests: Tests,
}

/// A command that failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Red {
    /// What failed and how, such as "the check exited with code 1".
    pub failure: String,
    pub output: String,
    /// `setup` failed, or the shell could not find or run the check.
    pub never_began: bool,
    /// The first of the tests that failed, each with its own output.
    pub failures: Vec<FailedTest>,
    /// How many such checks its worker's machine could run side by side.
    pub room: u32,
    /// Whether it was killed from outside or ran out of memory. Only the worker knows: this is not sent.
    pub was_killed: bool,
    /// Whether it ran out of time. Only the worker knows.
    pub has_timed_out: bool,
}

/// What an agent asks of a sub-agent.
#[derive(Debug)]
pub struct Question {
    pub role: String,
    pub prompt: String,
}

impl Question {
    /// The `role` of a question that stands for a call of `Integrate`. No real role has this name.
    pub const FOR_WORK: &str = "";

    pub fn is_for_work(&self) -> bool {
        self.role == Self::FOR_WORK
    }
}

impl Red {
    pub fn new(failure: impl Into<String>, output: String) -> Self {
        Self { failure: failure.into(), output, ..Self::default() }
    }

    /// Returns `None` for a green verdict.
    pub fn of(
        v1::Verdict { failure, output, never_began, failures, room, .. }: v1::Verdict,
    ) -> Option<Self> {
        Some(Self { failure: failure?, output, never_began, failures, room, ..Self::default() })
    }
}

impl Checked {
    /// Why the check is red, if it is: its exit code, or tests that fail now and did not in `earlier`.
    pub fn failure(&self, earlier: &Tests) -> Option<Red> {
        // If the suite was already green with failures (as a test runner's own suite is), new tests may fail too.
        let is_tolerant = earlier.failed().next().is_some();
        let failed = self.tests.newly_failed(earlier);
        let failed = Names::of(failed.filter(|name| !is_tolerant || earlier.get(name).is_some()));
        let failure = format!("the check exited with code 0, but these tests failed: {failed}");
        self.red.clone().or_else(|| (!failed.is_empty()).then(|| Red::new(failure, String::new())))
    }
}

impl From<Option<Red>> for Checked {
    fn from(red: Option<Red>) -> Self {
        Self { red, tests: Tests::default() }
    }
}

impl From<Checked> for v1::Verdict {
    fn from(Checked { red, tests }: Checked) -> Self {
        Self { tests: tests.encode(), ..red.map(Into::into).unwrap_or_default() }
    }
}

impl TryFrom<v1::Verdict> for Checked {
    type Error = Invalid;

    fn try_from(wire: v1::Verdict) -> Result<Self, Invalid> {
        Ok(Self { tests: Tests::decode(&wire.tests)?, red: Red::of(wire) })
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

impl From<Red> for v1::Verdict {
    fn from(Red { failure, output, never_began, failures, room, .. }: Red) -> Self {
        Self { failure: Some(failure), output, never_began, failures, room, ..Self::default() }
    }
}

impl From<JobResult> for v1::JobResult {
    fn from(result: JobResult) -> Self {
        let result = match result {
            JobResult::Attempted(claim) => Wire::Attempted(v1::Claim {
                summary: claim.summary,
                files: claim.files.map(|paths| v1::ClaimedFiles { paths }),
                subject: claim.subject,
                description: claim.description,
                failure: claim.failure,
                warnings: claim.warnings,
                unresolved: claim.unresolved.iter().map(write_path).collect(),
                oversized: claim.oversized.iter().map(write_path).collect(),
                own_check: claim.own_check.map(Into::into),
                is_refusal: claim.is_refusal,
                pictures: claim.pictures,
            }),
            JobResult::Checked(checked) => Wire::Checked(checked.into()),
            JobResult::Compared(all) => {
                let verdicts =
                    all.into_iter().map(|(position, it)| (position, it.into())).collect();
                Wire::Compared(v1::Compared { verdicts })
            }
            JobResult::Stopped => Wire::Stopped(v1::Cancel {}),
            JobResult::Waiting { turn, questions } => {
                let write = |Question { role, prompt }| v1::Question { agent: role, prompt };
                let questions = questions.into_iter().map(write).collect();
                Wire::Waiting(v1::Questions { turn, questions })
            }
            JobResult::Halted(cause) => Wire::Halted(cause),
            JobResult::KeeperLost(cause) => Wire::KeeperLost(cause),
            JobResult::WorktreeLost => Wire::WorktreeLost(v1::Cancel {}),
            JobResult::GitKilled(cause) => Wire::GitKilled(cause),
            JobResult::Broken(cause) => Wire::Broken(cause),
        };
        Self { result: Some(result) }
    }
}

impl TryFrom<v1::JobResult> for JobResult {
    type Error = Invalid;

    fn try_from(wire: v1::JobResult) -> Result<Self, Invalid> {
        Ok(match required(wire.result, "result")? {
            Wire::Attempted(claim) => Self::Attempted(Claim {
                summary: claim.summary,
                files: claim.files.map(|files| files.paths),
                subject: claim.subject,
                description: claim.description,
                failure: claim.failure,
                warnings: claim.warnings,
                unresolved: claim.unresolved.into_iter().map(read_path).collect(),
                oversized: claim.oversized.into_iter().map(read_path).collect(),
                own_check: claim.own_check.and_then(Red::of),
                is_refusal: claim.is_refusal,
                pictures: claim.pictures,
            }),
            Wire::Checked(verdict) => Self::Checked(verdict.try_into()?),
            Wire::Compared(v1::Compared { verdicts }) => {
                let all = verdicts.into_iter().map(|(position, it)| Ok((position, it.try_into()?)));
                Self::Compared(all.collect::<Result<_, Invalid>>()?)
            }
            Wire::Stopped(_) => Self::Stopped,
            Wire::Waiting(v1::Questions { turn, questions }) => {
                let read = |v1::Question { agent, prompt }| Question { role: agent, prompt };
                Self::Waiting { turn, questions: questions.into_iter().map(read).collect() }
            }
            Wire::Halted(cause) => Self::Halted(cause),
            Wire::KeeperLost(cause) => Self::KeeperLost(cause),
            Wire::WorktreeLost(_) => Self::WorktreeLost,
            Wire::GitKilled(cause) => Self::GitKilled(cause),
            Wire::Broken(cause) => Self::Broken(cause),
        })
    }
}
