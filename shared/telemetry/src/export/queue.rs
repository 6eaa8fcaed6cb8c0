//! The spans that wait for export, and the count of what became of the others.

use std::collections::VecDeque;

use prost::Message;
use tokio::sync::watch;
use tokio::time::timeout;

use super::failure::ExportError;
use crate::Spans;
use crate::settings::Batching;
use crate::spans::Record;

/// Room for the spans of the largest plan, even if they all come at once.
const QUEUE_BYTES: usize = 32 * 1024 * 1024;
/// Measured as protobuf. JSON can be six times the size, and collectors take 4 MiB.
const BATCH_BYTES: usize = 512 * 1024;

#[derive(Clone, Debug)]
pub(super) struct Queue {
    batching: Batching,
    state: watch::Sender<State>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub offered: usize,
    pub delivered: usize,
    /// The last error of the batch in flight, which a retry may still deliver.
    trouble: Option<ExportError>,
    /// Why spans were last lost.
    loss: Option<ExportError>,
}

#[derive(Debug, Default)]
struct State {
    waiting: VecDeque<(Record, usize)>,
    bytes: usize,
    closed: bool,
    tally: Tally,
}

impl Queue {
    pub fn new(batching: Batching) -> Queue {
        Queue { batching, state: watch::Sender::default() }
    }

    pub fn push(&self, spans: Spans) {
        self.state.send_modify(|state| {
            state.tally.offered += spans.len();
            for record in spans.records {
                let size = record.span.encoded_len();
                if state.bytes + size > QUEUE_BYTES
                    || state.waiting.len() >= self.batching.queue_spans
                {
                    // Keep an earlier collector failure as the cause, since it explains the loss better.
                    state.tally.loss.get_or_insert(ExportError::QueueFull);
                } else {
                    state.bytes += size;
                    state.waiting.push_back((record, size));
                }
            }
        });
    }

    /// Says that no more will come, so what is waiting need not wait for a full batch.
    pub fn close(&self) {
        self.state.send_modify(|state| state.closed = true);
    }

    /// Waits until a batch is full or due. Gives nothing once the queue is closed and empty.
    pub async fn next_batch(&self) -> Option<Spans> {
        let Batching { delay, batch_spans, .. } = self.batching;
        let is_full =
            |state: &State| state.waiting.len() >= batch_spans || state.bytes >= BATCH_BYTES;
        self.until(|state| state.closed || !state.waiting.is_empty()).await;
        let _ = timeout(delay, self.until(|state| state.closed || is_full(state))).await;
        let mut batch = Spans::default();
        self.state.send_modify(|state| batch = state.take(batch_spans));
        Some(batch).filter(|batch| !batch.is_empty())
    }

    /// Records how many spans of a batch arrived in the end.
    pub fn settle(&self, batch: &Spans, arrived: usize) {
        self.state.send_modify(|State { tally, .. }| {
            tally.delivered += arrived;
            let trouble = tally.trouble.take();
            if arrived < batch.len() {
                tally.loss = trouble;
            }
        });
    }

    pub fn note(&self, failure: ExportError) {
        self.state.send_modify(|state| state.tally.trouble = Some(failure));
    }

    pub fn tally(&self) -> Tally {
        self.state.borrow().tally.clone()
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        self.state.subscribe().wait_for(condition).await.expect("the queue holds the sender");
    }
}

impl Tally {
    /// Why some spans have not arrived.
    pub fn cause(&self) -> &ExportError {
        self.trouble.as_ref().or(self.loss.as_ref()).unwrap_or(&ExportError::Silent)
    }
}

impl State {
    fn take(&mut self, most: usize) -> Spans {
        let mut records = Vec::new();
        let mut bytes = 0;
        // A span that is larger than a batch goes alone.
        while let Some((record, size)) = self.waiting.pop_front_if(|(_, size)| {
            records.is_empty() || (records.len() < most && bytes + *size <= BATCH_BYTES)
        }) {
            bytes += size;
            records.push(record);
        }
        self.bytes -= bytes;
        Spans { records }
    }
}
