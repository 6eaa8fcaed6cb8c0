//! A tool call or a question that waits for a person, and their answer.

use jiff::Timestamp;
use serde_json::{Value, json};

/// The longest answer that the coordinator passes on.
const MAX_REPLY_CHARS: usize = 2000;

#[derive(Clone, Debug)]
pub struct Request {
    pub id: String,
    pub run: String,
    pub task: String,
    pub tool: String,
    pub input: Value,
    pub why: String,
    /// `None` if it never expires.
    pub expires: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub is_approved: bool,
    /// Whether the answer also covers the same call by any task of the run.
    pub for_run: bool,
    pub reason: String,
    /// Whether this is a text answer to a question, which must not approve a tool call.
    pub is_to_question: bool,
}

impl Answer {
    pub fn to_question(words: &str) -> Result<Self, String> {
        if !(1..=MAX_REPLY_CHARS).contains(&words.trim().chars().count()) {
            return Err(format!("an answer must have 1 to {MAX_REPLY_CHARS} characters"));
        }
        Ok(Self {
            is_approved: true,
            for_run: false,
            reason: words.to_owned(),
            is_to_question: true,
        })
    }
}

impl Request {
    pub fn is_question(&self) -> bool {
        self.tool == withy_policy::ToolName::AskUser.as_str()
    }

    pub fn is_about_tests(&self) -> bool {
        self.tool == withy_run::proof::CHANGE_TESTS
    }

    /// What the task is asking, as a phrase to follow its name, such as "has a question".
    pub fn subject(&self) -> String {
        match self {
            _ if self.is_question() => "has a question".to_owned(),
            _ if self.is_about_tests() => {
                "removes or silences tests, or alters the check".to_owned()
            }
            Self { tool, .. } => format!("asks to use {tool}"),
        }
    }

    pub fn to_json(&self) -> Value {
        let Self { id, run, task, tool, input, why, expires } = self;
        json!({
            "id": id, "run": run, "task": task, "tool": tool, "input": input, "why": why,
            "expires": expires.unwrap_or(Timestamp::MAX).to_string(),
        })
    }
}
