//! How much of the model's context window is left, and how it is shared out.
//!
//! Sizes here are estimated from bytes. The provider's real token counts correct the limit, not the sizes.

use withy_model::Model;
use withy_run::words::BYTES_PER_TOKEN;

use crate::history::History;

/// A fifth of the window is kept for the reply, up to this.
const REPLY_TOKENS: usize = 32_000;
/// With less room than this, an agent would only read summaries of results that it never saw.
const LEAST_ROOM: usize = 1_000;
const SUMMARY_TOKENS: std::ops::RangeInclusive<usize> = 100..=3_000;
/// Bounds on `correction`. No text has more tokens than bytes, and a count far below the estimate covers only part of the
/// request.
const CORRECTIONS: (f64, f64) = (0.75, BYTES_PER_TOKEN as f64);
/// No server's window is smaller than this, so a shorter request is never suspected of having been truncated.
const LEAST_CUT: usize = 4_096;

pub(crate) struct Window {
    /// `limits.context_tokens`, if it is set.
    tokens: Option<usize>,
    /// The ratio of the provider's token count to our estimate.
    correction: f64,
    /// What an overflow has shown to be the real limit.
    learnt: Option<usize>,
}

/// The tokens that a request may have, and how many of them no compaction can free.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub limit: usize,
    pub fixed: usize,
}

impl Window {
    pub(crate) fn new(tokens: Option<usize>) -> Window {
        Window { tokens, correction: 1.0, learnt: None }
    }

    pub(crate) fn size(&self, model: &Model) -> usize {
        self.tokens.unwrap_or_else(|| model.window())
    }

    pub(crate) fn budget(&self, model: &Model, history: &History) -> Budget {
        let size = self.size(model);
        let limit = ((size - REPLY_TOKENS.min(size / 5)) as f64 / self.correction) as usize;
        Budget { limit: limit.min(self.learnt.unwrap_or(limit)), fixed: history.fixed_tokens() }
    }

    /// Updates the correction from a request estimated at `sent` tokens. `counted` is 0 if the server does not count.
    pub(crate) fn correct(&mut self, sent: usize, counted: u64) {
        if counted > 0 {
            self.correction = (counted as f64 / sent as f64).clamp(CORRECTIONS.0, CORRECTIONS.1);
        }
    }

    /// What the window has left after a request of about `sent` tokens.
    pub(crate) fn left(&self, model: &Model, sent: usize) -> usize {
        self.size(model).saturating_sub(self.corrected(sent)).max(1)
    }

    /// Converts an estimate to the provider's tokens.
    pub(crate) fn corrected(&self, estimate: usize) -> usize {
        (estimate as f64 * self.correction) as usize
    }

    /// Learns that the history as it stands is too long, and gives the budget for the retry.
    pub(crate) fn overflow(&mut self, history: &History) -> Budget {
        let sent = history.request().tokens();
        let fixed = history.fixed_tokens();
        let limit = fixed + (sent - fixed) * 4 / 5;
        // If even this is too much, the provider will say so again.
        self.learnt = Some(limit.max(fixed + 2 * LEAST_ROOM));
        Budget { limit, fixed }
    }
}

/// Whether a server has silently dropped a part of a request that was estimated at `sent`.
pub(crate) fn was_cut(sent: usize, counted: u64) -> bool {
    sent > LEAST_CUT && counted > 0 && counted.saturating_mul(5) < sent as u64 * 2
}

impl Budget {
    fn room(self) -> usize {
        self.limit.saturating_sub(self.fixed)
    }

    pub(crate) fn has_too_little_room(self) -> bool {
        self.room() < LEAST_ROOM
    }

    /// The bytes that the results of one turn may have.
    pub(crate) fn result_bytes(self) -> usize {
        self.room() / 3 * BYTES_PER_TOKEN
    }

    /// How many of the latest turns stay whole. The last has more room, since the model has not seen its results.
    pub(crate) fn kept(self, turn_tokens: &[usize]) -> usize {
        let mut total = 0;
        let fits = |(back, tokens): &(usize, &usize)| {
            total += *tokens;
            total <= self.room() / if *back == 0 { 2 } else { 4 }
        };
        turn_tokens.iter().enumerate().take_while(fits).count()
    }

    /// The size that compaction aims for. Each one invalidates the cache, so one that leaves more is not worth making.
    pub(crate) fn goal(self) -> usize {
        self.fixed + self.room() * 3 / 5
    }

    pub(crate) fn summary_bytes(self) -> usize {
        (self.room() / 8).clamp(*SUMMARY_TOKENS.start(), *SUMMARY_TOKENS.end()) * BYTES_PER_TOKEN
    }

    /// Summaries that have more than this between them are merged.
    pub(crate) fn summaries_tokens(self) -> usize {
        self.room() / 4
    }

    /// The byte limit of a request for a summary. Its newlines and quotes take more tokens per byte than usual.
    pub(crate) fn record_bytes(self) -> usize {
        self.limit * BYTES_PER_TOKEN * 2 / 3
    }
}
