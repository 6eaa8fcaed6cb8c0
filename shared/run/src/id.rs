//! The names of tasks and of runs.

use std::fmt;
use std::str::FromStr;

use crate::error::{PlanError, quote};

const MAX_CHARS: usize = 64;

/// Has no `l`, so no id is a prefix of `last`. `0`, `1`, `i` and `o` are left out because they are easily misread.
const RUN_ID_ALPHABET: &[u8] = b"23456789abcdefghjkmnpqrstuvwxyz";
const RUN_ID_LENGTH: usize = 8;

/// A random id for a run.
pub fn new_id() -> String {
    let letter = |_| char::from(RUN_ID_ALPHABET[fastrand::usize(..RUN_ID_ALPHABET.len())]);
    (0..RUN_ID_LENGTH).map(letter).collect()
}

/// A task's id: 1 to 64 ASCII letters, digits, `-` and `_`, so it is safe in a file name and in a ref.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(String);

impl TaskId {
    /// The id as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for TaskId {
    type Err = PlanError;

    fn from_str(id: &str) -> Result<Self, PlanError> {
        let stray = id.chars().find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_'));
        let cause = match stray {
            Some(stray) => format!("the task id {} cannot contain {stray:?}", quote(id)),
            None if id.is_empty() => "a task id cannot be empty".to_owned(),
            None if id.len() > MAX_CHARS => {
                format!("the task id {} is {} characters long", quote(id), id.len())
            }
            None => return Ok(Self(id.to_owned())),
        };
        Err(PlanError::new(
            cause,
            format!("use 1 to {MAX_CHARS} ASCII letters, digits, `-` and `_`"),
        ))
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Names a run. It is safe in a path and in a ref.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RunId(String);

#[derive(Debug, thiserror::Error)]
#[error("a run's id is 4 to 32 lower-case letters and digits")]
pub struct BadRunId;

impl FromStr for RunId {
    type Err = BadRunId;

    fn from_str(text: &str) -> Result<Self, BadRunId> {
        let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
        (is_plain && (4..=32).contains(&text.len())).then(|| Self(text.to_owned())).ok_or(BadRunId)
    }
}

impl RunId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
