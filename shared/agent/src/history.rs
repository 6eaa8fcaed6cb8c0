//! What the model is sent.

use withy_model::{Message, Reply, Request, ToolResult, ToolSpec};
use withy_tools::{Delegation, Spec, Toolbox};

use crate::{Entry, Instruction, prompt};

/// The next request. It only ever grows at its end, so a turn copies nothing that came before and
/// the provider's cache keeps matching.
pub(crate) struct History {
    request: Request,
}

impl History {
    pub(crate) fn new(role: &str, tools: &Toolbox) -> History {
        let system = prompt::system(tools.duty(), role);
        let tools = tools
            .specs()
            .into_iter()
            .map(|Spec { name, description, schema }| ToolSpec { name, description, schema })
            .collect();
        History { request: Request { system, tools, messages: Vec::new() } }
    }

    pub(crate) fn push(&mut self, entry: Entry) {
        let message = match entry {
            Entry::Brief { text }
            | Entry::Opening { text }
            | Entry::Notice { text }
            | Entry::Rollback { text } => Message::User(text),
            Entry::Steer { text } => Message::User(prompt::from_user(&text)),
            Entry::Reply(reply) => Message::Assistant(reply),
            Entry::Results { results, .. } => Message::Results(results),
            Entry::Reports { reports } => return self.fill_in(reports),
            Entry::Instructions { files } => return self.instruct(files),
            Entry::Command { .. } => return,
        };
        self.request.messages.push(message);
    }

    /// No request has been made since these results, so the cache is none the wiser.
    fn fill_in(&mut self, reports: Vec<ToolResult>) {
        let mut last = self.request.messages.iter_mut().filter_map(|message| match message {
            Message::Results(results) => Some(results),
            _ => None,
        });
        for result in last.next_back().into_iter().flatten() {
            if let Some(report) = reports.iter().find(|report| report.call_id == result.call_id) {
                // A hook may have added a remark.
                result.output = result.output.replacen(Delegation::NO_REPORT, &report.output, 1);
                result.is_error |= report.is_error;
            }
        }
    }

    /// The system prompt can grow only until the first reply, whose thinking is bound to it.
    fn instruct(&mut self, files: Vec<Instruction>) {
        let is_early = self.news().len() == self.request.messages.len();
        let (standing, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.is_standing && is_early);
        if !standing.is_empty() {
            self.request.system.extend(["\n\n", &prompt::instructions(&standing)]);
        }
        if !others.is_empty() {
            self.request.messages.push(Message::User(prompt::instructions(&others)));
        }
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
