//! The tools' one way to reach the run, and the people who watch it.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use withy_policy::Rules;

/// What the tools need from the run. Its methods may be called concurrently.
pub trait RunLink: Send + Sync {
    /// The rules as they stand now.
    fn rules(&self) -> Arc<Rules>;

    /// Waits, for a bounded time, for a person's answer. Dropping the future ends the wait.
    fn ask(&self, question: Question) -> BoxFuture<'_, Approval>;

    /// Has the coordinator answer a call of one of the supervisor's tools. An error is for the agent to read.
    fn consult(&self, tool: &'static str, input: String) -> BoxFuture<'_, Result<String, String>>;

    fn audit(&self, record: Record) -> BoxFuture<'_, ()>;

    /// Tells the user something, unless they have been told the same already.
    fn warn(&self, warning: String) -> BoxFuture<'_, ()>;
}

/// A call that needs a person's approval.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub tool: String,
    /// JSON, exactly as the call would be made.
    pub input: String,
    pub why: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Approval {
    pub is_approved: bool,
    /// `None` if nobody answered.
    pub by: Option<String>,
    /// The reason for a refusal, or the answer to an `AskUser` question.
    pub reason: String,
}

/// What the audit keeps of one call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub tool: String,
    /// Valid JSON, with long texts shortened.
    pub input: String,
    pub files: Vec<String>,
    pub verdict: Verdict,
    /// The rule, hook or default that decided.
    pub rule: String,
    pub answered_by: Option<String>,
    pub duration: Duration,
    /// About how many tokens the result is.
    pub tokens: u64,
    pub is_error: bool,
}

/// Whether a call was let through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    /// Approved by a person.
    Approved,
    Denied,
    /// Blocked by a hook.
    Blocked,
    /// The call failed or was skipped before any decision.
    #[default]
    Invalid,
}
