//! What the user can do to one task: send its agent a message, or have it tried again.

use std::time::SystemTime;

use super::step::Step;
use super::{Effect, Event, Fault, Remedy, Run, RunStatus, SentBack, TaskStatus, Verdict};

const MAX_MESSAGE_CHARS: usize = 4000;
const MAX_MESSAGES: usize = 50;

/// Why the user's wish for a task is refused, and what to do instead.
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
    #[error("`{0}` is a command, with no agent to tell: change its `run` in the plan")]
    Command(String),
    #[error("`{task}` has ended as {status}: put what is left to do in a new plan")]
    Succeeded { task: String, status: TaskStatus },
    #[error("`{task}` has ended as {status}: `withy retry {run} {task}` starts it again")]
    Ended { run: String, task: String, status: TaskStatus },
    #[error("`{task}` has not ended: `withy resume {run}` goes on with it")]
    NotEnded { run: String, task: String },
    #[error("`{task}` comes after `{need}`, which did not land: use `withy retry {run} {need}`")]
    Needs { run: String, task: String, need: String },
    #[error("`{0}` is a helper, and has no work of its own: name a task, or start a new run")]
    Helper(String),
    #[error("the supervisor has put `{by}` in the place of `{task}`: name that one")]
    Replaced { task: String, by: String },
    #[error("run {0} has no plan that waits to be accepted")]
    NoDraft(String),
    #[error("{0}")]
    BadDraft(String),
    #[error("run {0} is still running: wait for it to end, or use `withy pause {0}` first")]
    Running(String),
}

impl Step<'_> {
    pub(super) fn steer(&mut self, task: usize, text: String) {
        if self.run.may_steer(task, &text).is_ok() {
            self.emit(Event::Steered { task, text });
            self.perform(Effect::ShareMessages(task));
        }
    }

    /// Leaves the run paused, so that it goes on the way that any other does.
    pub(super) fn retry(&mut self, task: usize) {
        if self.run.may_retry(task).is_err() {
            return;
        }
        self.emit(Event::Retried(task));
        self.revive_skipped();
        let reason = format!("`{}` is to be tried again", self.run.planned(task).id);
        self.emit(Event::RunMoved { status: RunStatus::Paused, reason: Some(reason) });
    }

    /// Makes the skipped tasks pending that no longer come after a lost one.
    pub(super) fn revive_skipped(&mut self) {
        let run = &self.run;
        let mut skipped: Vec<_> = run
            .with_status(TaskStatus::Skipped)
            .filter(|&task| run.tasks[task].replaced_by.is_empty())
            .collect();
        // A task needs more than any that it needs, so each is decided after those.
        skipped.sort_by_cached_key(|&later| run.needs(later).len());
        for later in skipped {
            if self.run.lost_need(later).is_none() {
                self.emit(Event::Retried(later));
            }
        }
    }
}

impl Run {
    pub fn may_steer(&self, task: usize, text: &str) -> Result<(), Refusal> {
        let (state, length) = (&self.tasks[task], text.chars().count());
        let (run, id) = (self.spec.id.to_string(), self.planned(task).id.to_string());
        Err(match state.status {
            _ if !self.is_agent(task) => Refusal::Command(id),
            status if status.has_ended() && self.is_helper(task) => Refusal::Helper(id),
            status if status.has_succeeded() => Refusal::Succeeded { task: id, status },
            status if status.has_ended() => Refusal::Ended { run, task: id, status },
            _ if text.trim().is_empty() => Refusal::Empty,
            _ if length > MAX_MESSAGE_CHARS => Refusal::TooLong(length),
            _ if state.user_messages.len() >= MAX_MESSAGES => Refusal::TooMany(id),
            _ => return Ok(()),
        })
    }

    pub fn may_retry(&self, task: usize) -> Result<(), Refusal> {
        let (run, id) = (self.spec.id.to_string(), self.planned(task).id.to_string());
        if let Some(&by) = self.tasks[task].replaced_by.first() {
            return Err(Refusal::Replaced { task: id, by: self.planned(by).id.to_string() });
        }
        Err(match (self.tasks[task].status, self.lost_need(task)) {
            _ if self.is_helper(task) => Refusal::Helper(id),
            (status, _) if status.has_succeeded() => Refusal::Succeeded { task: id, status },
            _ if self.status == RunStatus::Running => Refusal::Running(run),
            (status, _) if !status.has_ended() => Refusal::NotEnded { run, task: id },
            (_, Some(need)) => {
                Refusal::Needs { run, task: id, need: self.planned(need).id.to_string() }
            }
            (_, None) => return Ok(()),
        })
    }

    /// The earliest task that `task` can't land without, and that has ended without landing.
    pub(super) fn lost_need(&self, task: usize) -> Option<usize> {
        let lost = self.needs(task).into_iter().filter(|&need| self.tasks[need].status.has_ended());
        lost.min_by_key(|&need| self.needs(need).len())
    }

    pub(super) fn reopen(&mut self, task: usize, at: SystemTime) {
        let sent_back = self.has_begun(task).then(|| SentBack {
            fault: self.final_fault(task),
            remedy: Remedy::Rebase,
            beside: Vec::new(),
            work: self.tasks[task].work.clone(),
        });
        self.move_task(task, TaskStatus::Pending, None, at);
        let state = self.change(task);
        (state.sent_back, state.check_output, state.resolved_on) = (sent_back, None, None);
        (state.repairs, state.retries, state.is_raised) = (0, state.retries + 1, false);
        // The user may have mended whatever made the check red, outside the tree.
        self.verdicts.retain(|_, verdict| matches!(verdict, Verdict::Green { .. }));
    }

    /// Whether a task has an agent that has had its brief. One that has not starts with that alone.
    fn has_begun(&self, task: usize) -> bool {
        let state = &self.tasks[task];
        self.is_agent(task)
            && (state.turns > 0 || state.work.is_some() || !state.report.summary().is_empty())
    }

    fn final_fault(&self, task: usize) -> Fault {
        let state = &self.tasks[task];
        let reason = state.reason.as_deref().unwrap_or("it was stopped");
        let (cause, end) = reason.split_once('\n').unwrap_or((reason, ""));
        // The reason has only the end of a check's output.
        let is_whole = |output: &&str| end.lines().last().is_some_and(|last| output.contains(last));
        let output = state.check_output.as_deref().filter(is_whole).unwrap_or(end).to_owned();
        Fault { output, ..Fault::new(state.status, cause.to_owned()) }
    }
}
