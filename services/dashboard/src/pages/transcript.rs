//! A page of a transcript, with each call and its result folded into one line.

use std::collections::HashMap;

use askama::Template;
use serde_json::{Map, Value};
use withy_client::clean;
use withy_client::view::detail::Excerpt;
use withy_policy::ToolName;
use withy_run::transcript::{Compaction, Entry, Finish, OutsideEvent, Todo, ToolCall};
use withy_run::words::keep_ends_in_bytes;

use super::markdown;

/// How much of one text is shown. `withy logs` has all of it.
const SHOWN_BYTES: usize = 6_000;
const GIST_CHARS: usize = 160;

#[derive(Default, Template)]
#[template(path = "transcript.html")]
pub struct Transcript {
    pub bytes: u64,
    pub brief: Option<String>,
    pub todos: Vec<Todo>,
    pub claim: Option<Finish>,
    first: u64,
    length: u64,
    total: u64,
    blocks: Vec<Block>,
}

struct Block {
    /// Stable as the transcript grows, so that a block that the reader has opened stays open.
    key: String,
    /// Its CSS class: `said` and `user` are shown whole, and the rest folded.
    kind: &'static str,
    title: String,
    gist: String,
    /// Labelled texts.
    parts: Vec<(String, String)>,
    has_failed: bool,
}

impl Transcript {
    pub fn new(excerpt: &Excerpt) -> Self {
        let mut page = Self {
            bytes: excerpt.bytes,
            first: excerpt.first,
            total: excerpt.total,
            ..Self::default()
        };
        for entry in entries(&excerpt.landmarks).flatten() {
            match entry {
                Entry::Brief { text } => page.brief = Some(clean::clean(&text)),
                Entry::Outside(OutsideEvent::Planned { todos }) => page.todos = todos,
                Entry::Results { todos, claim, .. } => {
                    page.todos = todos.unwrap_or(page.todos);
                    page.claim = claim.map(|claim| claim.finish).or(page.claim);
                }
                _ => {}
            }
        }
        let mut open = HashMap::new();
        for entry in entries(&excerpt.entries) {
            match entry {
                Some(entry) => page.add(entry, &mut open),
                None => page.note("An entry that can't be read", ""),
            }
            page.length += 1;
        }
        page
    }

    /// Adds an entry's blocks. `open` maps each call's id to the index of its block.
    fn add(&mut self, entry: Entry, open: &mut HashMap<String, usize>) {
        match entry {
            Entry::Brief { text } => self.note("Brief", &text),
            Entry::Opening { text } => self.note("Sent back", &text),
            Entry::Notice { text } => self.note("Notice", &text),
            Entry::Rollback { text } => self.note("Rolled back", &text),
            Entry::Instructions { files } => files.iter().for_each(|file| {
                self.note(&format!("Instructions from {}", file.path), &file.text)
            }),
            Entry::Compaction(
                Compaction::Summary { summary, .. } | Compaction::Merge { summary },
            ) => self.note("Old turns were summarised", &summary.text),
            Entry::Compaction(_) => self.note("The context was shortened", ""),
            Entry::Steer { text } => self.say("user", "From the user", &text),
            Entry::Outside(OutsideEvent::Said { text }) => self.say("said", "Agent", &text),
            Entry::Outside(OutsideEvent::Printed { text }) => self.note("Output", &text),
            Entry::Outside(OutsideEvent::Session { .. } | OutsideEvent::Planned { .. }) => {}
            Entry::Outside(OutsideEvent::Called { tool, input, output, is_error }) => {
                self.call(&tool, &input).end(&output, is_error)
            }
            Entry::Command { label, command, end, output } => {
                let block = self.push("call", &label, &command);
                block.parts = vec![("command".to_owned(), shown(&command)), (end, shown(&output))];
            }
            Entry::Reply(reply) => {
                self.say("said", "Agent", &reply.text());
                for call in reply.calls().map(ToolCall::resolved) {
                    self.call(&call.name, &call.arguments).kind = "call waiting";
                    open.insert(call.id, self.blocks.len() - 1);
                }
            }
            Entry::Results { results, .. } | Entry::Reports { reports: results } => {
                for result in results {
                    let block = match open.get(&result.call_id) {
                        Some(&place) => &mut self.blocks[place],
                        None => self.push("call", "Result", &result.output),
                    };
                    block.end(&result.output, result.is_error);
                }
            }
        }
    }

    fn note(&mut self, title: &str, text: &str) {
        self.push("note", title, text).parts = vec![(String::new(), shown(text))];
    }

    fn say(&mut self, kind: &'static str, title: &str, text: &str) {
        if !text.trim().is_empty() {
            self.push(kind, title, "").gist = shown(text);
        }
    }

    fn call(&mut self, tool: &str, input: &str) -> &mut Block {
        let fields = serde_json::from_str(input)
            .unwrap_or_else(|_| Map::from_iter([("input".to_owned(), input.into())]));
        let input = Value::Object(fields.clone());
        let block = self.push("call", tool, ToolName::subject(tool, &input).unwrap_or_default());
        let text =
            |value: &Value| value.as_str().map_or_else(|| shown(&format!("{value:#}")), shown);
        block.parts =
            fields.iter().map(|(name, value)| (clean::first_line(name), text(value))).collect();
        block
    }

    fn push(&mut self, kind: &'static str, title: &str, gist: &str) -> &mut Block {
        let entry = format!("entry-{}-", self.first + self.length);
        let part =
            self.blocks.iter().rev().take_while(|block| block.key.starts_with(&entry)).count();
        let [title, gist] =
            [title, gist].map(|text| clean::first_line(text).chars().take(GIST_CHARS).collect());
        self.blocks.push_mut(Block {
            key: format!("{entry}{part}"),
            kind,
            title,
            gist,
            parts: Vec::new(),
            has_failed: false,
        })
    }
}

impl Block {
    fn end(&mut self, output: &str, is_error: bool) {
        (self.kind, self.has_failed) = ("call", is_error);
        self.parts.push((if is_error { "error" } else { "result" }.to_owned(), shown(output)));
    }
}

/// Parses each line alone, so that an unreadable one does not hide the others.
fn entries(lines: &[u8]) -> impl Iterator<Item = Option<Entry>> {
    let lines = lines.split_inclusive(|byte| *byte == b'\n');
    lines
        .map(|line| withy_run::transcript::Transcript::parse(line).ok()?.entries().first().cloned())
}

fn shown(text: &str) -> String {
    clean::clean(&keep_ends_in_bytes(text.trim_end().to_owned(), SHOWN_BYTES))
}
