//! Answers an agent's calls of `Remember` and `Recall`, and gives its brief the memory's index.

use serde::Deserialize;
use withy_memory::{MAX_NOTE_CHARS, is_id};
use withy_run::{Warning, words};

use super::Context;
use crate::firewall::MemoryText;
use crate::machine::{Input, Lease};
use crate::memory;

/// How many notes one task may propose.
const MAX_NOTES: usize = 10;
const MAX_IDS: usize = 30;

#[derive(Deserialize)]
pub struct Proposal {
    note: String,
}

#[derive(Deserialize)]
pub struct Query {
    query: String,
}

impl Context {
    /// The memory's index. If it can't be read, the run gets a warning and continues without it.
    pub(super) async fn index(&self) -> &MemoryText {
        let read = async || match memory::index(&self.services.home, &self.store).await {
            Ok(index) => index,
            Err(error) => {
                self.tell(Input::Warn(Warning::NoMemory { error: error.to_string() })).await;
                MemoryText::default()
            }
        };
        self.index.get_or_init(read).await
    }

    /// `earlier` is what the task has proposed so far.
    pub(super) async fn remember(
        &self,
        lease: Lease,
        Proposal { note }: Proposal,
        earlier: &[String],
    ) -> Result<String, String> {
        let length = note.trim().chars().count();
        if !(1..=MAX_NOTE_CHARS).contains(&length) {
            return Err(format!(
                "A note has 1 to {MAX_NOTE_CHARS} characters, and this has {length}."
            ));
        }
        let note = words::one_line(&self.keys.hidden.redact(&words::plain(&note)), MAX_NOTE_CHARS);
        let alike = earlier.iter().filter(|it| is_id(it) == is_id(&note));
        let limit = if is_id(&note) { MAX_IDS } else { MAX_NOTES };
        if note.is_empty() || alike.count() >= limit && !earlier.contains(&note) {
            return Err(format!(
                "Not kept: a task may propose {limit} of these, and none that is blank."
            ));
        }
        self.tell_and_store(Input::Note(lease, note)).await;
        Ok("It will be kept if your task lands.".to_owned())
    }

    pub(super) async fn recall(
        &self,
        own_report: String,
        Query { query }: Query,
    ) -> Result<String, String> {
        let found = memory::recall(&self.services.home, &self.store, own_report, query).await;
        Ok(self
            .keys
            .hidden
            .redact(found.map_err(|_| "The memory can't be read.")?.text())
            .into_owned())
    }
}
