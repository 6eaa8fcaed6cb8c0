//! A tool call that needs a person's approval, and their answer.

use std::path::PathBuf;

use serde_json::json;
use withy_policy::ToolName;
use withy_run::{WHY_WIDEN, WIDEN_WRITES};

/// Identifies one tool with one exact input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub String);

/// What an agent asks permission for.
#[derive(Clone, Debug)]
pub struct Ask {
    /// The worker's own number for it.
    pub number: u32,
    pub tool: String,
    /// JSON, as a person is shown it. It is never stored.
    pub input: String,
    /// The start of the call, with all that looks like a secret redacted.
    pub outline: String,
    /// The digest of the unredacted call, so that two calls that look the same once redacted stay distinct.
    pub digest: Digest,
    pub why: String,
    /// The files to add to the task's `writes`, if that is what it asks for.
    pub files: Vec<PathBuf>,
}

/// What a person says to a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub is_approved: bool,
    pub by: String,
    pub reason: String,
}

/// What a worker is told of its request.
#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub number: u32,
    pub is_approved: bool,
    pub by: Option<String>,
    pub reason: String,
}

impl Ask {
    pub(super) fn for_files(files: &[PathBuf]) -> Self {
        let input =
            json!({ "files": Vec::from_iter(files.iter().map(|file| file.to_string_lossy())) })
                .to_string();
        Self {
            number: 0,
            tool: WIDEN_WRITES.to_owned(),
            outline: String::new(),
            digest: Digest(input.clone()),
            input,
            why: WHY_WIDEN.to_owned(),
            files: files.to_vec(),
        }
    }

    /// Whether this is a question for the user, rather than a request for permission.
    pub fn is_question(&self) -> bool {
        self.tool == ToolName::AskUser.as_str()
    }
}

impl Approval {
    /// A denial that no person gave.
    pub fn unanswered(number: u32, reason: &str) -> Self {
        Self { number, is_approved: false, by: None, reason: reason.to_owned() }
    }

    pub(super) fn answered(number: u32, Answer { is_approved, by, reason }: Answer) -> Self {
        Self { number, is_approved, by: Some(by), reason }
    }
}
