//! The conversation that is sent to the model.

mod compact;

use withy_model::{Message, Request};
use withy_run::transcript::{Entry, Instruction, Reply, Todo, ToolResult};
use withy_tools::{Delegation, Toolbox};

use crate::archive::Archive;
use crate::prompt;

/// The next request. Between compactions it grows only at its end, so the provider's cache keeps matching.
pub(crate) struct History {
    request: Request,
    /// One for each message.
    marks: Vec<Mark>,
    todos: Vec<Todo>,
    /// Set once the model has rejected the first images that it was sent. Later images are then left out.
    is_blind: bool,
    archive: Archive,
}

/// What a compaction may do with a message.
#[derive(PartialEq)]
enum Mark {
    /// It stays word for word: the task, the instructions and what the user said.
    Pinned,
    /// The latest repair prompt, which is pinned until the next one.
    Opening,
    /// The note that follows the summaries. It is rewritten with each new summary.
    Note,
    /// May be compacted away. Holds the archive line at which each of its parts begins.
    Passing(Vec<usize>),
}

impl History {
    pub(crate) fn new(role: &str, tools: &Toolbox) -> History {
        let system = prompt::system(tools.duty(), role);
        let archive = Archive::create(tools.outputs());
        let tools = tools.specs();
        let request = Request { system, tools, ..Request::default() };
        History { request, marks: Vec::new(), todos: Vec::new(), is_blind: false, archive }
    }

    pub(crate) fn push(&mut self, entry: Entry) {
        match entry {
            Entry::Brief { text } => self.add(Message::User(text), |_| Mark::Pinned),
            Entry::Steer { text } => {
                self.add(Message::User(prompt::from_user(&text)), |_| Mark::Pinned)
            }
            Entry::Opening { text } => {
                let earlier = self.marks.iter_mut().filter(|mark| **mark == Mark::Opening);
                earlier.for_each(|mark| *mark = Mark::Passing(Vec::new()));
                self.add(Message::User(text), |_| Mark::Opening);
            }
            Entry::Notice { text } | Entry::Rollback { text } => {
                self.add(Message::User(text), Mark::Passing)
            }
            Entry::Reply(reply) => self.add(Message::Assistant(reply), Mark::Passing),
            Entry::Results { mut results, todos, .. } => {
                if let Some(todos) = todos {
                    self.todos = todos;
                }
                if self.is_blind {
                    results.iter_mut().for_each(compact::drop_images);
                }
                self.add(Message::Results(results), Mark::Passing);
            }
            Entry::Reports { reports } => self.fill_in(reports),
            Entry::Instructions { files } => self.instruct(files),
            Entry::Compaction(compaction) => self.compact(compaction),
            Entry::Command { .. } | Entry::Outside(_) => {}
        }
    }

    fn add(&mut self, message: Message, mark: fn(Vec<usize>) -> Mark) {
        self.marks.push(mark(self.archive.append(&message)));
        self.request.messages.push(message);
    }

    /// Puts sub-agents' reports in place of their placeholders. Those were never sent, so the provider's cache stays valid.
    fn fill_in(&mut self, reports: Vec<ToolResult>) {
        let places = self.archive.append(&Message::Results(reports.clone()));
        let mut marked = self.request.messages.iter_mut().zip(&mut self.marks);
        let last = marked.rfind(|(message, _)| matches!(message, Message::Results(_)));
        let Some((Message::Results(results), Mark::Passing(lines))) = last else { return };
        for (result, line) in results.iter_mut().zip(lines) {
            if let Some((report, place)) =
                reports.iter().zip(&places).find(|(report, _)| report.call_id == result.call_id)
            {
                // A hook may have added a remark.
                result.output = result.output.replacen(Delegation::NO_REPORT, &report.output, 1);
                result.is_error |= report.is_error;
                *line = *place;
            }
        }
    }

    /// Adds instruction files. The system prompt may grow only until the first reply, as the cache and thinking blocks depend on
    /// it.
    fn instruct(&mut self, files: Vec<Instruction>) {
        let is_early =
            self.request.earlier_replies == 0 && self.news().len() == self.request.messages.len();
        let (standing, others): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| file.is_standing && is_early);
        if !standing.is_empty() {
            self.request.system.extend(["\n\n", &prompt::instructions(&standing)]);
        }
        if !others.is_empty() {
            self.add(Message::User(prompt::instructions(&others)), |_| Mark::Pinned);
        }
    }

    pub(crate) fn leave_for_reply(&mut self, tokens: usize) {
        self.request.reply_room = Some(tokens);
    }

    pub(crate) fn request(&self) -> &Request {
        &self.request
    }

    pub(crate) fn todos(&self) -> &[Todo] {
        &self.todos
    }

    /// The path of the whole transcript.
    pub(crate) fn file(&self) -> String {
        self.archive.path.clone()
    }

    /// The reply that the history ends on, if it ends on one.
    pub(crate) fn last_reply(&self) -> Option<&Reply> {
        match self.request.messages.last()? {
            Message::Assistant(reply) => Some(reply),
            _ => None,
        }
    }

    /// The messages that the model has not replied to yet.
    pub(crate) fn news(&self) -> &[Message] {
        self.request.messages.rsplit(is_reply).next().unwrap_or_default()
    }
}

fn is_reply(message: &Message) -> bool {
    matches!(message, Message::Assistant(_))
}
