//! What the firewall did for each agent: the briefs that went in, and what became of its tool calls.

use std::collections::BTreeSet;

use withy_policy::ToolName;
use withy_policy::tool::Access;
use withy_run::Role;

use super::step::Step;
use super::{Effect, Event, Lease, Run};
use crate::firewall::Brief;
use crate::text;

/// What became of a tool call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ruling {
    Allowed,
    Approved,
    Denied,
    /// By a hook.
    Blocked,
    Invalid,
}

/// What the audit records of a tool call, or of a connection that was refused. Its secrets are redacted.
#[derive(Debug, PartialEq)]
pub struct ToolCall {
    pub tool: String,
    /// JSON, unless it had to be cut.
    pub input: String,
    pub files: Vec<String>,
    pub ruling: Ruling,
    pub rule: String,
    pub answered_by: Option<String>,
    pub duration_ms: u64,
    pub tokens: u64,
    pub is_error: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub brief_tokens: u64,
    pub allowed: u64,
    pub approved: u64,
    pub denied: u64,
}

impl Ruling {
    pub const ALL: [Self; 5] =
        [Self::Allowed, Self::Approved, Self::Denied, Self::Blocked, Self::Invalid];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Blocked => "blocked",
            Self::Invalid => "invalid",
        }
    }
}

impl ToolCall {
    pub(super) fn refused_connection(target: &str, reason: String) -> Self {
        Self {
            tool: "Network".to_owned(),
            input: serde_json::json!({ "target": target }).to_string(),
            files: Vec::new(),
            ruling: Ruling::Denied,
            rule: reason,
            answered_by: None,
            duration_ms: 0,
            tokens: 0,
            is_error: true,
        }
    }
}

impl Tally {
    pub(super) fn count(&mut self, ruling: Ruling) {
        match ruling {
            Ruling::Allowed => self.allowed += 1,
            Ruling::Approved => self.approved += 1,
            Ruling::Denied | Ruling::Blocked => self.denied += 1,
            Ruling::Invalid => {}
        }
    }
}

impl Run {
    /// Whether a task has read outside content, or been briefed by an agent that has.
    pub fn is_exposed(&self, task: usize) -> bool {
        if !self.has_exposure || self.spec.is_exposed {
            return self.spec.is_exposed;
        }
        let mut seen = BTreeSet::new();
        let mut unvisited = Vec::from_iter(self.supervision.supervisor.into_iter().chain([task]));
        while let Some(task) = unvisited.pop() {
            if self.tasks[task].has_read_outside {
                return true;
            }
            unvisited.extend(self.after(task).iter().filter(|&&earlier| seen.insert(earlier)));
        }
        false
    }
}

impl Step<'_> {
    pub(super) fn on_tool_call(&mut self, lease: Lease, call: ToolCall) {
        if let Some(task) = self.attempted(lease) {
            self.emit(Event::ToolDecided { task, ruling: call.ruling });
            // With no sandbox, a command can fetch without the gateway's knowing.
            let is_outside = match ToolName::of(&call.tool).map(|tool| tool.facts().access) {
                Some(Access::Fetch | Access::Search) => true,
                Some(Access::Command) => self.run.spec.plan.settings().sandbox.is_off,
                _ => call.tool.starts_with("mcp__"),
            };
            if is_outside && matches!(call.ruling, Ruling::Allowed | Ruling::Approved) {
                self.expose(self.run.root(task));
            }
            self.perform(Effect::Audit { task: Some(task), call });
        }
    }

    pub(super) fn on_fetch(&mut self, lease: Lease) {
        if let Some(task) = self.attempted(lease) {
            self.expose(self.run.root(task));
        }
    }

    pub(super) fn expose(&mut self, task: usize) {
        if !self.run.tasks[task].has_read_outside {
            self.emit(Event::Exposed(task));
        }
    }

    pub(super) fn on_note(&mut self, lease: Lease, text: String) {
        if let Some(task) =
            self.attempted(lease).filter(|&task| !self.run.tasks[task].proposed.contains(&text))
        {
            self.emit(Event::Noted { task, text });
        }
    }

    /// Counts what the attempt that was just opened tells its agent, and says what its role goes without.
    pub(super) fn begin_attempt(&mut self, task: usize) {
        let brief = Brief::later(self.run, task).or_else(|| Brief::first(self.run, task));
        let Some(brief) = brief else { return };
        let role = self.run.spec.plan.role_of(self.run.planned(task));
        for warning in role.into_iter().flat_map(Role::named_warnings).collect::<Vec<_>>() {
            self.warn(None, text::one_line(&warning, 1000));
        }
        self.emit(Event::Briefed { task, tokens: text::tokens(brief.text()) });
    }
}
