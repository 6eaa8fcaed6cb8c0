//! Runs and tasks as clients know them.

pub mod detail;
pub mod inbox;
pub mod upkeep;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use withy_git::ObjectId;
use withy_policy::Rule;
use withy_run::Budget;
pub use withy_run::{Duty, RunStatus, TaskStatus};

#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub repository: String,
    pub goal: Option<String>,
    pub status: RunStatus,
    pub reason: Option<String>,
    pub check: Check,

    pub base: ObjectId,
    /// Whether `base` is a commit of the user's uncommitted edits, whose parent was their HEAD.
    pub is_base_dirty: bool,
    pub branch: String,
    pub head: ObjectId,
    pub trace_id: String,
    pub trace_url: Option<String>,
    /// On a team's server, the token that started it.
    pub owner: Option<String>,
    /// The run's report, as one page.
    pub summary: String,
    /// The result as a pull request's description, in Markdown.
    pub description: String,
    pub warnings: Vec<String>,
    pub usage: Usage,
    /// By `PROVIDER/ID`.
    pub usage_by_model: BTreeMap<String, Usage>,
    pub budget: Budget,
    /// All that wait for an answer, oldest first.
    pub requests: Vec<inbox::Request>,
    pub added_rules: Vec<Rule>,
    /// With the helpers. Empty in a list of runs. In an update, only those that changed.
    pub tasks: Vec<Task>,
    pub task_count: usize,
    pub merged_count: usize,
    /// The supervisor's tasks, as TOML, while they wait to be accepted or if they are all that the run was to make.
    pub draft: Option<String>,
    /// The id of the run that it continues.
    pub continues: Option<String>,
    /// The base of the first run in its line, which is where the work that it offers begins.
    pub origin: ObjectId,
    pub is_origin_dirty: bool,
    pub is_dismissed: bool,
    pub round: Option<withy_run::Round>,
    /// How its loop ended, if it was the last round.
    pub conclusion: Option<String>,
    /// On a team's server, the name of its repository.
    pub repository_name: Option<String>,
    pub started: Timestamp,
    pub stopped: Option<Timestamp>,
}

/// What is known of a run's head.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    /// The plan has no check.
    Unchecked,
    /// The plan has one, and there is no pass on the head.
    NotPassed {
        command: String,
    },
    Passed {
        command: String,
    },
}

/// A check that did not pass.
pub struct RedCheck {
    /// What failed and how.
    pub failure: String,
    pub output: String,
}

/// How a command went on a run's base.
pub struct Trial {
    pub red: Option<RedCheck>,
    pub has_begun: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub id: String,
    pub status: TaskStatus,
    pub reason: Option<String>,
    /// The agent's claim, which is not evidence.
    pub summary: String,
    pub files: Vec<FileChange>,
    pub commit: Option<ObjectId>,
    pub attempts: u32,
    pub warnings: Vec<String>,
    pub usage: Usage,
    pub turns: u32,
    pub activity: Option<String>,
    pub started: Option<Timestamp>,
    pub stopped: Option<Timestamp>,
    pub check_output: Option<String>,
    pub duty: Duty,
    /// The task that a reviewer or a sub-agent serves.
    pub parent: Option<String>,
    pub replaced_by: Vec<String>,
    /// The name of its role.
    pub agent: Option<String>,
    /// The name of its outside agent.
    pub program: Option<String>,
    pub after: Vec<String>,
    pub tally: detail::Tally,
    /// Whether it has read outside content, or been briefed by an agent that has.
    pub is_exposed: bool,
}

#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: String,
    pub added: u64,
    pub removed: u64,
    pub is_deleted: bool,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    /// `None` if no model was called, or if the price of one is unknown.
    pub usd: Option<f64>,
    /// Read it with [`Usage::known`]: older coordinators and stored loops leave it out.
    #[serde(default)]
    pub known_usd: f64,
    /// The input and output of the calls that have no price.
    #[serde(default)]
    pub unpriced_tokens: u64,
}

impl Check {
    pub fn command(&self) -> Option<&str> {
        match self {
            Self::Unchecked => None,
            Self::NotPassed { command } | Self::Passed { command } => Some(command),
        }
    }
}

impl Run {
    /// The tasks that the result is judged by.
    pub fn counted(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.is_counted())
    }

    /// Whether its reason, or a paused task's, says to raise the limit on `usd` or on `tokens`.
    pub fn is_out_of(&self, unit: &str) -> bool {
        let paused = self.tasks.iter().filter(|task| task.status == TaskStatus::Paused);
        let advice = format!("withy resume --max-{unit}");
        paused
            .flat_map(|task| &task.reason)
            .chain(&self.reason)
            .any(|reason| reason.contains(&advice))
    }

    /// The name of the `[[loop]]` whose result this is, while that waits to be applied or dismissed.
    pub fn result_of(&self) -> Option<&str> {
        self.round
            .as_ref()?
            .schedule
            .as_deref()
            .filter(|_| self.conclusion.is_some() && !self.is_dismissed)
    }

    pub fn awaits_approval(&self) -> bool {
        self.status == RunStatus::Paused && self.draft.is_some()
    }

    pub fn elapsed(&self, now: Timestamp) -> Duration {
        let stopped = self.stopped.filter(|_| self.status != RunStatus::Running);
        between(self.started, stopped.unwrap_or(now))
    }
}

impl Task {
    pub fn is_helper(&self) -> bool {
        self.duty != Duty::Work
    }

    pub fn is_counted(&self) -> bool {
        !self.is_helper() && self.replaced_by.is_empty()
    }

    /// A helper that has done its job is `done`: it had nothing to merge or to leave unchanged.
    pub fn status_word(&self) -> &'static str {
        if self.is_helper() && self.status.has_succeeded() { "done" } else { self.status.as_str() }
    }

    /// The time from its first attempt's start to its last attempt's end, if both are known.
    pub fn elapsed(&self, now: Timestamp) -> Option<Duration> {
        let stopped = if self.status == TaskStatus::Running { now } else { self.stopped? };
        Some(between(self.started?, stopped))
    }
}

impl Usage {
    /// One that has tokens and no price leaves the sum with none.
    pub fn plus(self, more: Self) -> Self {
        let usd = |it: Self| it.usd.or((it.total() == 0).then_some(0.0));
        Self {
            input_tokens: self.input_tokens.saturating_add(more.input_tokens),
            cached_tokens: self.cached_tokens.saturating_add(more.cached_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(more.cache_write_tokens),
            output_tokens: self.output_tokens.saturating_add(more.output_tokens),
            usd: self
                .usd
                .or(more.usd)
                .and(usd(self).zip(usd(more)))
                .map(|(one, other)| one + other),
            known_usd: self.known() + more.known(),
            unpriced_tokens: self.unpriced_tokens.saturating_add(more.unpriced_tokens),
        }
    }

    /// What the calls that have a price cost, in US dollars.
    pub fn known(self) -> f64 {
        self.usd.unwrap_or(self.known_usd)
    }

    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// A clock that was set back gives zero.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}
