//! What a list shows of a run, stored so that listing replays nothing.

use prost::Message;
use withy_proto::{PROTOCOL, v1};
use withy_run::RunId;

use super::{Journal, JournalError, Log, record_key, storage};
use crate::machine::{Run, RunStatus};
use crate::wire::view;

pub fn summarize(run: &Run) -> v1::RunSummary {
    v1::RunSummary {
        records: 0,
        protocol: PROTOCOL,
        run: Some(view::outline(run)),
        is_side_run: (run.spec.is_trial || run.is_only_planning()) && run.status.has_ended(),
    }
}

impl Journal {
    /// Returns `None` if the run has no summary, or has new records since its summary was made.
    pub async fn summary(&self, id: &RunId) -> Result<Option<v1::RunSummary>, JournalError> {
        let id = id.clone();
        self.read(move |journal| {
            let bytes = journal.database.get(key(&id)).map_err(storage)?;
            let summary = bytes.and_then(|bytes| v1::RunSummary::decode(&*bytes).ok());
            let Some(summary) = summary.filter(|it| it.protocol == PROTOCOL) else {
                return Ok(None);
            };
            let has_gone_on = journal.database.contains_key(record_key(&id, summary.records));
            Ok((!has_gone_on.map_err(storage)?).then_some(summary))
        })
        .await
    }

    /// Drops the summary, so that the next list replays the run and reports what is wrong with it.
    pub(super) async fn forget_summary(&self, id: &RunId) -> Result<(), JournalError> {
        if self.summary(id).await?.is_none() {
            return Ok(());
        }
        let mut batch = sled::Batch::default();
        remove(&mut batch, id);
        self.write(batch).await
    }
}

impl Log {
    /// Stores a summary for a run that has none: its records are of format 1, or its coordinator died.
    pub async fn store_summary(&self, run: &Run) -> Result<(), JournalError> {
        let mut batch = sled::Batch::default();
        add(&mut batch, run, self.length);
        self.journal.write_as(batch, false).await
    }
}

/// Adds the run's summary to `batch`. A running run needs none, since its driver has it in memory.
pub(super) fn add(batch: &mut sled::Batch, run: &Run, records: u64) {
    if run.status != RunStatus::Running {
        let summary = v1::RunSummary { records, ..summarize(run) };
        batch.insert(key(&run.spec.id), summary.encode_to_vec());
    }
}

pub(super) fn remove(batch: &mut sled::Batch, id: &RunId) {
    batch.remove(key(id));
}

fn key(id: &RunId) -> Vec<u8> {
    format!("o/{id}").into_bytes()
}
