//! One lease's requests, on their way between its worker and the machine.

use tokio::sync::mpsc;

use crate::machine::{Approval, Ask, RequestId};

/// How many requests one lease may have open. Its queue of answers holds as many, so none is ever dropped.
const MAX_OPEN: usize = 64;

/// A longer call is denied, since a person must be shown the whole call.
const MAX_INPUT_BYTES: usize = 256 << 10;

/// Leaves out characters that are easily misread.
const ID_ALPHABET: &[u8] = b"23456789abcdefghjkmnpqrstuvwxyz";
const ID_LENGTH: usize = 6;

pub struct Requests {
    answers: mpsc::Receiver<Approval>,
    open: usize,
}

impl Requests {
    pub fn new() -> (mpsc::Sender<Approval>, Self) {
        let (sender, answers) = mpsc::channel(MAX_OPEN);
        (sender, Self { answers, open: 0 })
    }

    /// Returns a new id for the request, or a denial if it can't be shown to anybody.
    pub fn open(&mut self, ask: &Ask) -> Result<RequestId, Approval> {
        if ask.input.len() > MAX_INPUT_BYTES {
            return Err(Approval::unanswered(ask.number, "it is too long to show for approval"));
        }
        if self.open == MAX_OPEN {
            return Err(Approval::unanswered(ask.number, "too many requests are open"));
        }
        self.open += 1;
        let letter = |_| char::from(ID_ALPHABET[fastrand::usize(..ID_ALPHABET.len())]);
        Ok(RequestId((0..ID_LENGTH).map(letter).collect()))
    }

    /// Safe to cancel.
    pub async fn next_answer(&mut self) -> Option<Approval> {
        let answer = self.answers.recv().await?;
        self.open = self.open.saturating_sub(1);
        Some(answer)
    }
}
