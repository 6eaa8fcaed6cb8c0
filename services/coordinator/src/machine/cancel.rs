//! Ending a run because a person says so.

use super::step::Step;
use super::{Effect, Event, Ruling, RunStatus, ToolCall, Work};
use crate::text;

/// A person's order to end a run.
#[derive(Clone, Debug)]
pub struct Cancellation {
    by: String,
    /// Whether workers are killed, and not asked to store their work.
    is_kill: bool,
}

impl Cancellation {
    pub fn gentle(by: &str) -> Self {
        Self { by: text::one_line(by, 64), is_kill: false }
    }

    pub fn kill(by: &str) -> Self {
        Self { is_kill: true, ..Self::gentle(by) }
    }

    fn reason(&self) -> String {
        let verb = if self.is_kill { "killed" } else { "cancelled" };
        match self.by.as_str() {
            "" => format!("it was {verb}"),
            by => format!("it was {verb} by {by}"),
        }
    }

    fn record(self) -> ToolCall {
        let command = if self.is_kill { "withy kill" } else { "withy cancel" };
        let tool = if self.is_kill { "Kill" } else { "Cancel" };
        ToolCall::order(tool, serde_json::json!({ "command": command }), self.by)
    }
}

impl ToolCall {
    /// What the audit records of something that a person, or a token, has done to a run.
    pub fn order(tool: &str, input: serde_json::Value, by: String) -> Self {
        Self {
            tool: tool.to_owned(),
            input: input.to_string(),
            files: Vec::new(),
            ruling: Ruling::Approved,
            rule: String::new(),
            answered_by: Some(by).filter(|by| !by.is_empty()),
            duration_ms: 0,
            tokens: 0,
            is_error: false,
        }
    }
}

impl Step<'_> {
    /// A kill may follow a cancellation whose workers are slow to stop.
    pub(super) fn cancel(&mut self, order: Cancellation) {
        let is_repeat = self.run.is_killed || self.run.cancelling.is_some() && !order.is_kill;
        if self.run.status.has_ended() || is_repeat {
            return;
        }
        if self.run.cancelling.is_some() || !self.run.have_all_tasks_ended() {
            self.emit(Event::Cancelling(order.reason()));
        }
        self.abort(&order.reason());
        if order.is_kill {
            self.run.is_killed = true;
            self.held_leases().into_iter().for_each(|lease| self.perform(Effect::Kill(lease)));
        }
        self.perform(Effect::Audit { task: None, call: order.record() });
        if self.run.status == RunStatus::Paused {
            self.stop_if_idle();
        }
    }

    /// Keeps what a job had done when its task ended, unless that is half a merge of the task's earlier work, which
    /// may have conflict markers where the earlier work has none.
    pub(super) fn salvage(&mut self, task: usize, work: Work) {
        if self.run.tasks[task].work.as_ref().is_none_or(|earlier| earlier.start == work.start) {
            self.keep_work(task, Some(work));
        }
    }
}
