//! Finds where a replay diverges from the recorded run.

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;
use withy_policy::Redactor;
use withy_run::transcript::{Entry, ToolResult};

use super::noise::Noise;
use crate::view::{Run, Task};

const SHOWN_CHARS: usize = 300;

/// Where two runs differ, and the first differing line there. A side that has no such line is `None`.
#[derive(Serialize)]
pub struct Difference {
    #[serde(flatten)]
    place: Place,
    recorded: Option<String>,
    replayed: Option<String>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Place {
    /// `call` counts the task's tool calls from 1.
    Call {
        task: String,
        call: usize,
        tool: String,
    },
    Status {
        task: String,
    },
    Files {
        task: String,
    },
    Tree {
        file: String,
    },
}

/// Compares only the calls that both runs made: a task that stopped early shows up as a difference in status.
pub fn in_calls(
    task: &str,
    recorded: &[Entry],
    replayed: &[Entry],
    noise: &Noise,
) -> Option<Difference> {
    let text = |result: &ToolResult| {
        noise.mask(&result.output) + if result.is_error { "\n(an error)" } else { "" }
    };
    (1..).zip(results(recorded).zip(results(replayed))).find_map(
        |(call, ((tool, old), (_, new)))| {
            let place = Place::Call { task: task.to_owned(), call, tool: shown(tool) };
            Difference::between(place, &text(old), &text(new))
        },
    )
}

pub fn in_statuses(run: &Run, replay: &Run) -> Option<Difference> {
    // A supervisor may have given the two runs different tasks.
    let [recorded, replayed] = [run, replay].map(|run| {
        HashMap::<_, _>::from_iter(run.counted().map(|task| (&task.id, task.status.as_str())))
    });
    run.counted().chain(replay.counted()).find_map(|Task { id, .. }| {
        let [old, new] = [&recorded, &replayed].map(|all| all.get(id).copied().unwrap_or_default());
        Difference::between(Place::Status { task: id.clone() }, old, new)
    })
}

pub fn in_files(run: &Run, replay: &Run) -> Option<Difference> {
    let list = |task: &Task| -> String {
        task.files.iter().map(|it| format!("{} +{} -{}\n", it.path, it.added, it.removed)).collect()
    };
    let replayed = HashMap::<_, _>::from_iter(replay.counted().map(|task| (&task.id, task)));
    run.counted().find_map(|old| {
        let new = replayed.get(&old.id)?;
        Difference::between(Place::Files { task: old.id.clone() }, &list(old), &list(new))
    })
}

/// Compares the final trees by their patches: from one base, equal patches mean equal trees.
pub fn in_trees(recorded: &[u8], replayed: &[u8]) -> Option<Difference> {
    if recorded == replayed {
        return None;
    }
    let patches = [recorded, replayed].map(|patch| format!("\n{}", String::from_utf8_lossy(patch)));
    let [old, new] = patches.each_ref().map(|it| it.split("\ndiff --git ").collect::<Vec<_>>());
    let unmatched = |of: &[&str], other: &[&str]| {
        of.iter().find(|part| !other.contains(part)).map(|part| file_of(part).to_owned())
    };
    let file = unmatched(&old, &new).or_else(|| unmatched(&new, &old)).unwrap_or_default();
    let [old, new] = [old, new].map(|parts| {
        let part = parts.into_iter().find(|part| file_of(part) == file).unwrap_or_default();
        // Skip the patch's header: a differing line says more than a differing blob hash.
        part.split_once("\n@@ ").map_or(part.to_owned(), |(_, hunks)| format!("@@ {hunks}"))
    });
    let place = || Place::Tree { file: shown(&file) };
    let unshown = Difference { place: place(), recorded: None, replayed: None };
    Some(Difference::between(place(), &old, &new).unwrap_or(unshown))
}

impl Difference {
    fn between(place: Place, recorded: &str, replayed: &str) -> Option<Self> {
        if recorded == replayed {
            return None;
        }
        let alike = recorded.lines().zip(replayed.lines()).take_while(|(old, new)| old == new);
        let line = alike.count();
        // The whole text is redacted, since one line of a private key would not be recognised.
        let [recorded, replayed] = [recorded, replayed].map(|text| {
            let found = text.lines().nth(line)?;
            let is_plain = redact(text).lines().any(|kept| kept == found);
            Some(if is_plain { shown(found) } else { "(a line with a secret)".to_owned() })
        });
        Some(Self { place, recorded, replayed })
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Call { task, call, tool } => {
                write!(f, "tool call {call} ({tool}) of task {task}")
            }
            Place::Status { task } => write!(f, "the status of task {task}"),
            Place::Files { task } => write!(f, "the files of task {task}"),
            Place::Tree { file } => write!(f, "the final tree, at {file}"),
        }?;
        let [recorded, replayed] =
            [&self.recorded, &self.replayed].map(|line| line.as_deref().unwrap_or("(nothing)"));
        write!(f, ":\n  recorded: {recorded}\n  replayed: {replayed}")
    }
}

/// Each result, with the name of its tool.
fn results(entries: &[Entry]) -> impl Iterator<Item = (&str, &ToolResult)> {
    let mut tools = Vec::new();
    entries.iter().flat_map(move |entry| match entry {
        Entry::Reply(reply) => {
            tools = reply.calls().map(|call| call.name.as_str()).collect();
            Vec::new()
        }
        Entry::Results { results, .. } => tools.iter().copied().zip(results).collect(),
        _ => Vec::new(),
    })
}

/// The path in the `a/PATH b/PATH` that a file's part of a patch begins with.
fn file_of(part: &str) -> &str {
    let header = part.lines().next().unwrap_or_default();
    header.rsplit_once(" b/").map_or(header, |(_, path)| path)
}

fn redact(text: &str) -> String {
    Redactor::new(Vec::new()).redact(text).into_owned()
}

fn shown(line: &str) -> String {
    redact(line).chars().take(SHOWN_CHARS).collect()
}
