//! What the audit and the report record of tool calls.

use serde_json::{Value, json};
use withy_run::wire_enum;

wire_enum!(
    /// What became of a tool call.
    Ruling {
        Allowed = "allowed",
        Approved = "approved",
        Denied = "denied",
        /// By a hook.
        Blocked = "blocked",
        Invalid = "invalid",
    }
);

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

impl ToolCall {
    /// Something that a person, or a token, has done to a run.
    pub fn order(tool: &str, input: Value, by: String) -> Self {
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

    pub(super) fn refused_connection(target: &str, rule: String) -> Self {
        let call = Self::order("Network", json!({ "target": target }), String::new());
        Self { ruling: Ruling::Denied, rule, is_error: true, ..call }
    }
}
