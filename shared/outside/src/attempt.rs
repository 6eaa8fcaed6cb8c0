//! Keeps an outside agent's transcript while it works.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tokio_util::sync::CancellationToken;
use withy_run::transcript::{Entry, OutsideEvent};
use withy_run::words::keep_ends_in_bytes;

use crate::briefing::{Briefing, join};
use crate::{Host, Runner};

const SAID_BYTES: usize = 64_000;
const PRINTED_BYTES: usize = 16_000;

/// An outside agent at work.
pub(crate) struct Attempt<'a, H> {
    pub runner: Runner<'a, H>,
    /// Fires on cancel and on timeout.
    pub stop: CancellationToken,
    pub briefing: Briefing,
}

impl<H: Host> Attempt<'_, H> {
    /// Records the new instructions, notices and user's messages for the agent, and returns them as one text.
    pub async fn hear(&mut self, read: Vec<PathBuf>) -> Result<String, H::Error> {
        let mut texts = Vec::new();
        let files = if self.runner.is_known() {
            self.runner.host.instructions(read).await
        } else {
            Vec::new()
        };
        if !files.is_empty() {
            texts.push(withy_agent::instructions(&files));
            self.record(Entry::Instructions { files }).await?;
        }
        for text in self.runner.host.notices() {
            texts.push(text.clone());
            self.record(Entry::Notice { text }).await?;
        }
        for text in self.runner.host.user_messages().into_iter().skip(self.briefing.steers) {
            texts.push(withy_agent::from_user(&text));
            self.record(Entry::Steer { text }).await?;
        }
        Ok(join(texts))
    }

    pub async fn enter(&mut self, id: String) -> Result<(), H::Error> {
        if self.briefing.session.as_ref().is_some_and(|(known, _)| *known == id) {
            return Ok(());
        }
        self.record(Entry::Outside(OutsideEvent::Session { id, spent: BTreeMap::new() })).await
    }

    pub async fn say(&mut self, text: &str) -> Result<(), H::Error> {
        let text = keep_ends_in_bytes(text.trim().to_owned(), SAID_BYTES);
        if text.is_empty() || text == self.briefing.last_text {
            return Ok(());
        }
        self.record(Entry::Outside(OutsideEvent::Said { text })).await
    }

    pub async fn record(&mut self, entry: Entry) -> Result<(), H::Error> {
        self.runner.host.store(&entry).await?;
        self.briefing.apply(&entry);
        Ok(())
    }

    pub async fn print(&mut self, text: &str) -> Result<(), H::Error> {
        if text.trim().is_empty() {
            return Ok(());
        }
        let text = keep_ends_in_bytes(text.to_owned(), PRINTED_BYTES);
        self.record(Entry::Outside(OutsideEvent::Printed { text })).await
    }
}
