//! What the model is sent.

use withy_model::{Message, Reply, Request, ToolSpec};
use withy_tools::{Spec, Toolbox};

use crate::{Entry, prompt};

/// The next request. It only ever grows at its end, so a turn copies nothing that came before and
/// the provider's cache keeps matching.
pub(crate) struct History {
    request: Request,
}

impl History {
    pub(crate) fn new(role: &str, tools: &Toolbox) -> History {
        let tools = tools
            .specs()
            .into_iter()
            .map(|Spec { name, description, schema }| ToolSpec { name, description, schema })
            .collect();
        History { request: Request { system: prompt::system(role), tools, messages: Vec::new() } }
    }

    pub(crate) fn push(&mut self, entry: Entry) {
        self.request.messages.push(match entry {
            Entry::Brief { text }
            | Entry::Opening { text }
            | Entry::Notice { text }
            | Entry::Rollback { text } => Message::User(text),
            Entry::Steer { text } => Message::User(prompt::from_user(&text)),
            Entry::Reply(reply) => Message::Assistant(reply),
            Entry::Results { results, .. } => Message::Results(results),
            Entry::Command { .. } => return,
        });
    }

    pub(crate) fn request(&self) -> &Request {
        &self.request
    }

    /// The reply that the history ends on, if it ends on one.
    pub(crate) fn last_reply(&self) -> Option<&Reply> {
        match self.request.messages.last()? {
            Message::Assistant(reply) => Some(reply),
            Message::User(_) | Message::Results(_) => None,
        }
    }

    /// The messages that the model has not replied to yet.
    pub(crate) fn news(&self) -> &[Message] {
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        self.request.messages.rsplit(is_reply).next().unwrap_or_default()
    }

    /// A name that is safe for spans and progress lines: one that no tool has is the model's text.
    pub(crate) fn tool_label<'a>(&self, name: &'a str) -> &'a str {
        if self.request.tools.iter().any(|tool| tool.name == name) { name } else { "unknown" }
    }
}
