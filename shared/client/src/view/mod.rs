//! Runs and tasks as clients know them.

pub mod background;
pub mod detail;
pub mod fleet;
pub mod inbox;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use withy_git::ObjectId;
use withy_policy::Rule;
use withy_proto::v1::{self, WorkTime};
pub use withy_run::job::Red;
use withy_run::proof::Proof;
use withy_run::{Amount, Budget, Pause};
pub use withy_run::{Duty, RunStatus, TaskStatus, Usage};

#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub repository: String,
    pub goal: Option<String>,
    pub status: RunStatus,
    pub reason: Option<String>,
    /// The structured form of `reason`, if that is a pause.
    pub pause: Option<Pause>,
    pub check: Check,
    pub proof: Proof,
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
    /// The requests that wait for an answer, oldest first.
    pub requests: Vec<inbox::Request>,
    pub added_rules: Vec<Rule>,
    /// Includes the helpers. Empty in a list of runs. In an update, only those that changed.
    pub tasks: Vec<Task>,
    pub task_count: usize,
    pub merged_count: usize,
    /// The supervisor's tasks as TOML, while they await approval, or if the run was only to plan.
    pub draft: Option<String>,
    /// The id of the run that it continues.
    pub continues: Option<String>,
    /// The base of the first run in its chain of continuations, which is where the whole change begins.
    pub origin: ObjectId,
    pub is_origin_dirty: bool,
    pub change: withy_run::Change,
    pub is_dismissed: bool,
    pub round: Option<withy_run::Round>,
    /// The id of the contest that it is part of. `tries` has that contest's ended tries.
    pub contest: Option<String>,
    pub tries: Vec<v1::Try>,
    pub check_count: u32,
    pub repair_count: u32,
    /// How its loop ended, if it was the last round.
    pub conclusion: Option<String>,
    /// The status of its series, while that is running or paused.
    pub series_status: Option<RunStatus>,
    pub series_budget: Option<Budget>,
    /// On a team's server, the name of its repository.
    pub repository_name: Option<String>,
    pub started: Timestamp,
    pub stopped: Option<Timestamp>,
    /// `None` if the coordinator is of an earlier build, which does not send it.
    pub work_time: Option<WorkTime>,
}

const PAST_GOAL_CHARS: usize = 200;

/// The check's verdict on a run's head.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    /// The plan has no check.
    Unchecked,
    /// The plan has a check, which has not passed on the head.
    NotPassed {
        command: String,
    },
    Passed {
        command: String,
    },
    /// Work has landed though the check fails, in tests that fail on the base too.
    KnownFailures {
        command: String,
    },
}

/// How a command went on a run's base.
pub struct Trial {
    pub red: Option<Red>,
    pub tests: withy_run::proof::Tests,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub id: String,
    pub status: TaskStatus,
    pub reason: Option<String>,
    pub pause: Option<Pause>,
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
    pub work_time: Option<WorkTime>,
    pub check_output: Option<String>,
    /// The names of the pictures that its agent attached.
    pub pictures: Vec<String>,
    pub duty: Duty,
    /// The task that a reviewer or a sub-agent serves, or whose agent it has called back.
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

impl Check {
    pub fn command(&self) -> Option<&str> {
        match self {
            Self::Unchecked => None,
            Self::NotPassed { command }
            | Self::Passed { command }
            | Self::KnownFailures { command } => Some(command),
        }
    }

    /// The verdict's name in JSON output.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Passed { .. } => "passed",
            Self::KnownFailures { .. } => "known_failures",
            Self::Unchecked | Self::NotPassed { .. } => "none",
        }
    }
}

impl Run {
    pub fn series_id(&self) -> Option<&String> {
        self.round.as_ref().map(|round| &round.loop_id).or(self.contest.as_ref())
    }

    /// On a team's server, who started the run: a token, and the forge user that it acted for, if any.
    pub fn starter(&self) -> Option<String> {
        let owner = self.owner.as_ref()?;
        Some(
            self.change
                .asker
                .as_ref()
                .map_or(owner.clone(), |asker| format!("{owner} for {asker}")),
        )
    }

    /// The tasks that the result is judged by.
    pub fn counted(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.is_counted())
    }

    /// Whether the dollar limit must be raised for the run, or a paused task, to continue.
    pub fn is_out_of_usd(&self) -> bool {
        self.spent_limits().any(Amount::is_usd)
    }

    pub fn is_out_of_tokens(&self) -> bool {
        self.spent_limits().any(|limit| !limit.is_usd())
    }

    fn spent_limits(&self) -> impl Iterator<Item = Amount> {
        let paused = self.tasks.iter().filter(|task| task.status == TaskStatus::Paused);
        paused.flat_map(|task| &task.pause).chain(&self.pause).filter_map(Pause::limit)
    }

    /// The name of the `[[loop]]` whose result this is, while that waits to be applied or dismissed.
    pub fn result_of(&self) -> Option<&str> {
        self.round
            .as_ref()?
            .schedule
            .as_deref()
            .filter(|_| self.conclusion.is_some() && !self.is_dismissed)
    }

    /// The run's status, or, once it has ended, that of its series if that has not.
    pub fn overall_status(&self) -> RunStatus {
        self.series_status.filter(|_| self.status.has_ended()).unwrap_or(self.status)
    }

    /// The budget that a resume changes: that of its series while that has not ended, or else its own.
    pub fn overall_budget(&self) -> Budget {
        self.series_budget.unwrap_or(self.budget)
    }

    /// What the tests show, if a check has run on the head.
    pub fn findings(&self) -> Vec<String> {
        let is_checked = matches!(self.check, Check::Passed { .. } | Check::KnownFailures { .. });
        if self.proof.tests.is_some() || is_checked && self.head != self.base {
            self.proof.findings()
        } else {
            Vec::new()
        }
    }

    /// Whether all the failures of a failed check are known failures that this run has accepted.
    pub fn has_accepted(&self, tests: &withy_run::proof::Tests) -> bool {
        matches!(self.check, Check::KnownFailures { .. })
            && tests.failed().next().is_some()
            && tests
                .failed()
                .all(|name| self.proof.known_failures.iter().any(|known| known == name))
    }

    /// Whether only the base's own failures keep its work from landing.
    pub fn awaits_acceptance(&self) -> bool {
        matches!(self.pause, Some(Pause::KnownFailures { .. }))
    }

    pub fn awaits_approval(&self) -> bool {
        self.status == RunStatus::Paused && self.draft.is_some()
    }

    /// How long the run has worked.
    pub fn elapsed(&self, now: Timestamp) -> Duration {
        let stopped = self.stopped.filter(|_| self.status != RunStatus::Running);
        self.work_time.map_or(between(self.started, stopped.unwrap_or(now)), |it| worked(it, now))
    }

    /// The `Change` for a feedback run that continues this one.
    pub fn next_change(&self) -> withy_run::Change {
        let withy_run::Change {
            goal,
            title,
            issue,
            pull_request,
            mut runs,
            mut undone,
            is_strangers,
            ..
        } = self.change.clone();
        undone.retain(|id| self.counted().all(|task| task.id != *id));
        undone.extend(
            self.counted().filter(|task| !task.status.has_succeeded()).map(|task| task.id.clone()),
        );
        runs.push(v1::PastRun {
            id: self.id.clone(),
            goal: withy_run::words::headline(
                self.goal.as_deref().unwrap_or_default(),
                PAST_GOAL_CHARS,
            ),
            status: self.status.into(),
            usage: Some(self.usage.into()),
        });
        let proof = Proof {
            new: self.proof.new.clone(),
            changes: self.proof.changes.clone(),
            ..Proof::default()
        };
        withy_run::Change {
            goal: goal.or(self.goal.clone().filter(|_| self.change.answers.is_empty())),
            undone,
            is_strangers,
            title,
            issue,
            pull_request,
            runs,
            proof: Some(proof.into()),
            branch: self.change.branch.clone().or(Some(self.branch.clone())),
            ..Default::default()
        }
    }

    /// What the supervisor of a feedback run is told about this one.
    pub fn as_earlier(&self) -> withy_run::EarlierRun {
        withy_run::EarlierRun {
            run: self.id.clone(),
            report: self.description.clone(),
            origin: self.origin.to_string(),
            is_origin_dirty: self.is_origin_dirty,
        }
    }

    /// Whether its check has passed on work of its own, and not on the base alone.
    pub fn has_passed(&self) -> bool {
        matches!(self.check, Check::Passed { .. }) && self.head != self.base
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
        match self.status {
            _ if self.waits_for_a_worker() => "waiting",
            status if self.is_helper() && status.has_succeeded() => "done",
            status => status.as_str(),
        }
    }

    pub fn waits_for_a_worker(&self) -> bool {
        self.status == TaskStatus::Running
            && self.activity.as_deref() == Some(withy_run::WAITING_FOR_A_WORKER)
    }

    /// How long the task has worked, if it has begun.
    pub fn elapsed(&self, now: Timestamp) -> Option<Duration> {
        let stopped = if self.status == TaskStatus::Running { now } else { self.stopped? };
        Some(self.work_time.map_or(between(self.started?, stopped), |it| worked(it, now)))
    }
}

fn worked(WorkTime { ended_ms, since_ms }: WorkTime, now: Timestamp) -> Duration {
    let open =
        since_ms.map_or(0, |since| now.as_millisecond().unsigned_abs().saturating_sub(since));
    Duration::from_millis(ended_ms.saturating_add(open))
}

/// The time from `start` to `end`, or zero if the clock was set back.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}
