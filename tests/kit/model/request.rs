use std::collections::HashSet;
use std::time::Instant;

use axum::http::HeaderMap;
use serde_json::Value;

use crate::kit::{items, string};

pub const SUPERVISOR: &str = "supervisor";
pub const TEST_REVIEWER: &str = "reviewer of tests";
pub const LAST_REVIEWER: &str = "last reviewer";
const MARKER: [&str; 2] = ["[script ", "]"];

/// One request, in any wire format.
#[derive(Clone)]
pub struct Request {
    /// The name of the script that its first message asks for.
    pub agent: String,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub raw: String,
    pub received: Instant,
    history: Vec<Item>,
}

/// One piece of a history, without the system text.
#[derive(Clone)]
pub(super) enum Item {
    User(String),
    Result {
        call: String,
        output: String,
    },
    /// A block of a reply as it was sent back, and its id if it is a tool call.
    Model {
        block: Value,
        call: Option<String>,
    },
}

pub(super) fn marker(name: &str) -> String {
    MARKER.join(name)
}

/// The text of a message's content, which every format gives as a string or as a list of parts.
pub(super) fn text(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().map(|part| string(&part["text"])).collect(),
        other => string(other),
    }
}

impl Request {
    pub(super) fn new(
        path: &str,
        headers: HeaderMap,
        raw: String,
        history: Vec<Item>,
        body: Value,
    ) -> Request {
        let brief = history.first().and_then(Item::text).unwrap_or_default();
        let marked = brief.split_once(MARKER[0]).and_then(|(_, rest)| rest.split_once(MARKER[1]));
        let agent = marked.map(|(name, _)| name.to_owned()).unwrap_or_default();
        // These are shown the prompts of others, markers and all.
        let agent = match body["tools"].to_string() {
            tools if tools.contains("SubmitPlan") => SUPERVISOR.to_owned(),
            tools if tools.contains("SubmitReview") && tools.contains("Bash") => {
                LAST_REVIEWER.to_owned()
            }
            tools if tools.contains("SubmitReview") => TEST_REVIEWER.to_owned(),
            tools if tools.contains("your verdict") => format!("reviewer of {agent}"),
            _ => agent,
        };
        let received = Instant::now();
        Request { agent, path: path.to_owned(), headers, body, raw, received, history }
    }

    /// How many replies its history holds.
    pub fn turn(&self) -> usize {
        let sides = self.history.chunk_by(|a, b| a.text().is_some() == b.text().is_some());
        sides.filter(|side| side[0].text().is_none()).count()
    }

    /// The text that follows the last reply: the brief, or tool results and notices.
    pub fn news(&self) -> String {
        let newest = self.history.rsplit(|item| item.text().is_none()).next().unwrap_or_default();
        newest.iter().filter_map(Item::text).collect::<Vec<_>>().join("\n")
    }

    /// The blocks of earlier replies, as they were sent back.
    pub fn replayed(&self) -> Vec<Value> {
        let blocks = self.history.iter().filter_map(|item| match item {
            Item::Model { block, .. } => Some(block.clone()),
            _ => None,
        });
        blocks.collect()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<String> {
        let name = |tool: &Value| string(&tool.get("function").unwrap_or(tool)["name"]);
        items(&self.body["tools"]).iter().map(name).collect()
    }

    /// Says why a provider would refuse it.
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        let is_complete =
            self.headers.contains_key("anthropic-version") && self.body["max_tokens"].is_u64();
        if self.path.ends_with("/messages") && !is_complete {
            return Err("anthropic-version and max_tokens are required");
        }
        if self.body["stream"] != true {
            return Err("the request is not for a stream");
        }
        if self.history.last().and_then(Item::text).is_none() {
            return Err("the history does not end on the user's turn");
        }
        let (mut unanswered, mut is_answering) = (HashSet::new(), false);
        for item in &self.history {
            match item {
                Item::Result { call, .. } if unanswered.remove(call) => {}
                Item::Result { .. } => return Err("a tool result has no call"),
                Item::User(_) if !unanswered.is_empty() => return Err("text precedes a result"),
                Item::User(text) if text.trim().is_empty() => return Err("a message is empty"),
                Item::User(_) => {}
                Item::Model { .. } if is_answering && !unanswered.is_empty() => break,
                Item::Model { call, .. } => unanswered.extend(call),
            }
            is_answering = item.text().is_some();
        }
        if unanswered.is_empty() { Ok(()) } else { Err("a tool call has no result") }
    }
}

impl Item {
    /// `None` on the model's side.
    fn text(&self) -> Option<&str> {
        match self {
            Item::User(text) | Item::Result { output: text, .. } => Some(text),
            Item::Model { .. } => None,
        }
    }
}
