//! The agent's whole transcript as a text file, in which it can find what has left its context.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use withy_model::Message;
use withy_run::transcript::{Reply, ToolCall};

const NAME: &str = "transcript.txt";

pub(crate) struct Archive {
    pub(crate) path: String,
    /// `None` after a write error, such as a full disk. The agent carries on, but can't look up old turns.
    file: Option<File>,
    lines: usize,
}

impl Archive {
    pub(crate) fn create(folder: &Path) -> Archive {
        let path = folder.join(NAME);
        Archive { file: File::create(&path).ok(), path: path.display().to_string(), lines: 0 }
    }

    /// Gives the line on which each of the message's parts begins.
    pub(crate) fn append(&mut self, message: &Message) -> Vec<usize> {
        let mut append = |part: String| {
            self.file.take_if(|file| file.write_all(part.as_bytes()).is_err());
            let first = self.lines + 1;
            self.lines += part.matches('\n').count();
            first
        };
        parts(message).into_iter().map(&mut append).collect()
    }
}

/// A message as text, with a part for each result.
pub(crate) fn parts(message: &Message) -> Vec<String> {
    let part = |heading: &str, text: &str| format!("=== {heading} ===\n{text}\n");
    match message {
        Message::User(text) => vec![part("Message", text)],
        Message::Summary(summary) => vec![part("Summary", &summary.text)],
        Message::Assistant(reply) => vec![part("Agent", &said(reply))],
        Message::Results(results) => results
            .iter()
            .map(|it| {
                part(
                    &format!("{} of {}", if it.is_error { "Error" } else { "Result" }, it.call_id),
                    &it.output,
                )
            })
            .collect(),
    }
}

fn said(reply: &Reply) -> String {
    let calls = reply
        .calls()
        .map(ToolCall::resolved)
        .map(|call| format!("{}: {} {}", call.id, call.name, call.arguments));
    let lines: Vec<_> =
        std::iter::once(reply.text()).chain(calls).filter(|it| !it.is_empty()).collect();
    lines.join("\n")
}
