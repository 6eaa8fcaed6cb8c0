//! The stored record of an agent's work: JSON Lines, one entry to a line, only ever appended to.

mod message;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::message::{
    Block, Format, Image, Reply, Stop, Summary, ToolCall, ToolResult, ToolSpec,
};
use crate::Usage;

/// Raise it when an older reader would misread a new line.
const VERSION: u32 = 1;

/// One thing that happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    /// The task, which is the first opening.
    Brief {
        text: String,
    },
    /// A later opening, such as a repair. Turns and reminders are counted afresh from it.
    Opening {
        text: String,
    },
    /// A message between turns, from the job or from the loop itself.
    Notice {
        text: String,
    },
    /// Tells the agent which calls' effects were lost from its files. It voids any earlier `Finish`.
    Rollback {
        text: String,
    },
    /// What the user said to the agent while the run went on.
    Steer {
        text: String,
    },
    Reply(Reply),
    /// One result for each call of the reply before it, in the same order.
    Results {
        results: Vec<ToolResult>,
        /// It shares the results' line so that no crash can store one without the other.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        claim: Option<Claim>,
        /// Why a hook ended the agent's work in this turn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        halt: Option<String>,
        /// The calls whose results are to come from sub-agents.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        asked: Vec<Asked>,
        /// Whether the agent has stated its plan in this turn.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_plan: bool,
        /// The to-do list, if this turn has replaced it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        todos: Option<Vec<Todo>>,
        /// The files that the agent has come to know in this turn.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        seen: Vec<Seen>,
    },
    /// Shortens what the model is sent. The transcript itself stays whole.
    Compaction(Compaction),
    /// What the sub-agents said. Each takes the place of its call's result.
    Reports {
        reports: Vec<ToolResult>,
    },
    /// Files in which the repository instructs its agents.
    Instructions {
        files: Vec<Instruction>,
    },
    /// What the worker ran outside the agent. It is never sent to the model.
    Command {
        label: String,
        command: String,
        end: String,
        output: String,
    },
    /// What an outside agent has done. It keeps its own conversation.
    Outside(OutsideEvent),
}

/// One thing that an outside agent has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "deed", rename_all = "snake_case")]
pub enum OutsideEvent {
    /// The agent has a session that it can resume, and has reported `spent` for it so far, by model.
    Session {
        id: String,
        spent: BTreeMap<String, Usage>,
    },
    Said {
        text: String,
    },
    /// What a plain program has printed since the previous `Printed` event.
    Printed {
        text: String,
    },
    Planned {
        todos: Vec<Todo>,
    },
    /// `input` is JSON.
    Called {
        tool: String,
        input: String,
        output: String,
        is_error: bool,
    },
}

/// One stage of compaction. `kept` is how many of the latest turns stay as they are, and `file` is where the agent is told to
/// find the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
pub enum Compaction {
    /// Long results become references.
    References { kept: usize, file: String },
    /// Turns become a summary. One that the provider made also takes in the summaries before it.
    Summary { kept: usize, file: String, summary: Summary },
    /// The summaries become one.
    Merge { summary: Summary },
    /// Images are dropped, because the provider refused the request.
    Images,
}

/// A question for a sub-agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub call_id: String,
    pub role: String,
    pub prompt: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    pub path: String,
    pub text: String,
    /// Whether it holds for every task, and so belongs in the system prompt.
    pub is_standing: bool,
}

/// A valid `Finish` call, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// False if the agent was asked for a shorter summary.
    pub accepted: bool,
    #[serde(flatten)]
    pub finish: Finish,
}

// This is also the input of the tool `Finish`, so models read the comments on its fields.
/// An agent's claim about its task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finish {
    /// False if you could not do the task.
    pub ok: bool,
    /// What you did, and what a person should know. Keep it short.
    pub summary: String,
    /// The files that you changed.
    pub files: Option<Vec<String>>,
    /// Your commit's subject line, in the style of the repository's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The last reviewer's description of the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

/// A file's content as the agent last knew it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    /// From the worktree's root.
    pub file: String,
    pub digest: u64,
}

/// The entries of one task, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    entries: Vec<Entry>,
}

#[derive(Debug, thiserror::Error)]
pub enum TranscriptError {
    #[error(
        "line {line} of the transcript has format version {version}, and this withy reads up to \
         version {VERSION}: use a newer withy"
    )]
    Newer { line: usize, version: u32 },
    #[error("line {line} of the transcript is damaged")]
    Damaged { line: usize, source: serde_json::Error },
}

impl Entry {
    /// A `Results` entry with every other field empty.
    pub fn results(results: Vec<ToolResult>) -> Entry {
        Entry::Results {
            results,
            claim: None,
            halt: None,
            asked: Vec::new(),
            has_plan: false,
            todos: None,
            seen: Vec::new(),
        }
    }

    /// One JSON object, with no newline in it or after it.
    pub fn to_line(&self) -> String {
        serde_json::to_string(&Line { version: VERSION, entry: self })
            .expect("an entry is plain data with string keys")
    }
}

impl Transcript {
    /// Reads stored lines. A last line that a crash cut short is left out, as it was never
    /// acknowledged; whoever appends to such a file must remove that line first.
    pub fn parse(jsonl: &[u8]) -> Result<Transcript, TranscriptError> {
        let mut entries = Vec::new();
        for (line, bytes) in (1..).zip(jsonl.split_inclusive(|&byte| byte == b'\n')) {
            if bytes.trim_ascii().is_empty() {
                continue;
            }
            let damaged = |source| TranscriptError::Damaged { line, source };
            // The version is read alone, since a newer entry may have a shape that is unknown here.
            let version = match serde_json::from_slice::<Versioned>(bytes) {
                Ok(Versioned { version }) => version,
                Err(_) if !bytes.ends_with(b"\n") => break,
                Err(source) => return Err(damaged(source)),
            };
            if version > VERSION {
                return Err(TranscriptError::Newer { line, version });
            }
            entries.push(serde_json::from_slice(bytes).map_err(damaged)?);
        }
        Ok(Transcript { entries })
    }

    pub fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn into_entries(self) -> Vec<Entry> {
        self.entries
    }
}

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    #[serde(flatten)]
    entry: &'a Entry,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}
