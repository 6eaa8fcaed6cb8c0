//! What the user can do to a task or a plan: send an agent a message, have a task tried again, or accept the plan.

use withy_run::{Pause, RunStatus, TaskStatus};

use super::Step;
use crate::machine::{Draft, Effect, Event, Run, TaskIndex};

const MAX_MESSAGE_CHARS: usize = 4000;
const MAX_MESSAGES: usize = 50;

/// Why the user's order for a task is refused, and what to do instead.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the message is empty")]
    Empty,
    #[error("the message has {0} characters, and the limit is {MAX_MESSAGE_CHARS}: shorten it")]
    TooLong(usize),
    #[error(
        "`{0}` has had {MAX_MESSAGES} messages, which is the limit: put the rest in a new plan"
    )]
    TooMany(String),
    #[error(
        "`{0}` is a command, so it has no agent to send a message to: change its `run` in the plan"
    )]
    Command(String),
    #[error("`{task}` has ended as {status}: put what is left to do in a new plan")]
    Succeeded { task: String, status: TaskStatus },
    #[error("`{task}` has ended as {status}: `withy retry {run} {task}` starts it again")]
    Ended { run: String, task: String, status: TaskStatus },
    #[error("`{task}` has not ended: `withy resume {run}` continues it")]
    NotEnded { run: String, task: String },
    #[error("`{task}` comes after `{need}`, which did not land: use `withy retry {run} {need}`")]
    Needs { run: String, task: String, need: String },
    #[error("`{0}` is a helper, and has no work of its own: name a task, or start a new run")]
    Helper(String),
    #[error("the supervisor has replaced `{task}` with `{by}`: use that task instead")]
    Replaced { task: String, by: String },
    #[error("run {0} has no plan waiting to be accepted")]
    NoDraft(String),
    #[error("{0}")]
    BadDraft(String),
    #[error("run {0} is still running: wait for it to end, or use `withy pause {0}` first")]
    Running(String),
}

impl Step<'_> {
    pub(super) fn steer(&mut self, task: TaskIndex, text: String) {
        if self.run.may_steer(task, &text).is_ok() {
            self.emit(Event::Steered { task, text });
            self.perform(Effect::ShareMessages(task));
            if self.run.awaits_approval() && self.run.supervision.supervisor() == Some(task) {
                self.plan_again();
            }
        }
    }

    /// Leaves the run paused, so that it is resumed like any other paused run.
    pub(super) fn retry(&mut self, task: TaskIndex) {
        if self.run.may_retry(task).is_err() {
            return;
        }
        self.emit(Event::Retried(task));
        self.revive_skipped();
        let pause = Pause::Retried { task: self.run.tasks.id(task).to_owned() };
        self.emit(Event::RunMoved { status: RunStatus::Paused, reason: Some(pause.into()) });
    }

    /// Makes skipped tasks pending again if they no longer come after a task that failed to land.
    pub(super) fn revive_skipped(&mut self) {
        let run = &self.run;
        let mut skipped: Vec<_> = run
            .tasks
            .with_status(TaskStatus::Skipped)
            .filter(|&task| run.tasks[task].replaced_by.is_empty())
            .collect();
        // Sorting by the number of needs decides each task after those that it needs.
        skipped.sort_by_cached_key(|&later| run.tasks.needs(later).len());
        for later in skipped {
            if self.run.tasks.lost_need(later).is_none() {
                self.emit(Event::Retried(later));
            }
        }
    }
}

impl Run {
    pub fn may_steer(&self, task: TaskIndex, text: &str) -> Result<(), Refusal> {
        let state = &self.tasks[task];
        let length = text.chars().count();
        let run = self.spec.id.to_string();
        let id = self.tasks.id(task).to_owned();
        Err(match state.status {
            _ if !self.tasks[task].is_agent() => Refusal::Command(id),
            status if status.has_ended() && self.tasks[task].is_helper() => Refusal::Helper(id),
            status if status.has_succeeded() => Refusal::Succeeded { task: id, status },
            status if status.has_ended() => Refusal::Ended { run, task: id, status },
            _ if text.trim().is_empty() => Refusal::Empty,
            _ if length > MAX_MESSAGE_CHARS => Refusal::TooLong(length),
            _ if state.user_messages.len() >= MAX_MESSAGES => Refusal::TooMany(id),
            _ => return Ok(()),
        })
    }

    pub fn may_retry(&self, task: TaskIndex) -> Result<(), Refusal> {
        let run = self.spec.id.to_string();
        let id = self.tasks.id(task).to_owned();
        if let Some(&by) = self.tasks[task].replaced_by.first() {
            return Err(Refusal::Replaced { task: id, by: self.planned(by).id.to_string() });
        }
        Err(match (self.tasks[task].status, self.tasks.lost_need(task)) {
            _ if self.tasks[task].is_helper() => Refusal::Helper(id),
            (status, _) if status.has_succeeded() => Refusal::Succeeded { task: id, status },
            _ if self.status == RunStatus::Running => Refusal::Running(run),
            (status, _) if !status.has_ended() => Refusal::NotEnded { run, task: id },
            (_, Some(need)) => {
                Refusal::Needs { run, task: id, need: self.planned(need).id.to_string() }
            }
            (_, None) => return Ok(()),
        })
    }

    pub fn may_accept(&self, draft: &Draft) -> Result<(), Refusal> {
        if !self.awaits_approval() {
            return Err(Refusal::NoDraft(self.spec.id.to_string()));
        }
        self.planner().amendment(draft).map(drop).map_err(Refusal::BadDraft)
    }
}
