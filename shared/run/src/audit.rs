//! One line of a run's audit, as it is stored and as `withy audit --json` prints it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const VERSION: u32 = 1;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Entry {
    pub version: u32,
    pub time: String,
    pub run: String,
    /// `None` for a check.
    pub task: Option<String>,
    pub tool: String,
    pub input: Value,
    pub files: Vec<String>,
    pub decision: String,
    pub rule: String,
    pub answered_by: Option<String>,
    pub duration_ms: u64,
    pub tokens: u64,
    pub is_error: bool,
}

impl Entry {
    pub fn was_refused(&self) -> bool {
        matches!(self.decision.as_str(), "denied" | "blocked")
    }
}
