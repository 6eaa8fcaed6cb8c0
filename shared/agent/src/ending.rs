//! How an agent's work ends.

use withy_run::transcript::{Asked, Finish};

/// Why the agent stopped. `last_text` is the last thing that it said since its latest opening, and
/// is empty if it said nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// It called `Finish`. The summary may still be over the limit.
    Finished(Finish),
    /// It stopped calling tools, and two reminders did not bring a `Finish`.
    Unfinished {
        last_text: String,
    },
    MaxTurns {
        last_text: String,
    },
    TimedOut {
        last_text: String,
    },
    /// The transcript is whole, and a later run can go on from it.
    Cancelled,
    /// The agent asked sub-agents `questions` in reply number `turn`, and a later run resumes with their reports. If `questions`
    /// is empty, a call of that reply is waiting for a person, and a later run makes the reply's calls.
    Waiting {
        turn: u64,
        questions: Vec<Asked>,
    },
    /// No model can be reached for now, or model calls are paused or blocked. A later run can resume from the transcript.
    Halted {
        cause: String,
    },
    /// The model failed or refused, or the transcript can't be resumed.
    Fatal {
        error: String,
        last_text: String,
    },
}

/// What stops an agent that has no accepted `Finish`.
#[derive(Debug, PartialEq)]
pub(crate) enum Abort {
    Silent,
    MaxTurns,
    TimedOut,
    Cancelled,
    Halted(String),
    Fatal(String),
}

impl Abort {
    /// `sent_back` is a `Finish` that was returned only for a shorter summary, or to ask whose fault a failure is.
    pub(crate) fn into_ending(self, sent_back: Option<Finish>, last_text: String) -> Ending {
        match (self, sent_back) {
            (Abort::Cancelled, _) => Ending::Cancelled,
            // Asking for a shorter summary must not turn finished work into a failure.
            (_, Some(finish)) => Ending::Finished(finish),
            (Abort::Silent, None) => Ending::Unfinished { last_text },
            (Abort::MaxTurns, None) => Ending::MaxTurns { last_text },
            (Abort::TimedOut, None) => Ending::TimedOut { last_text },
            (Abort::Halted(cause), None) => Ending::Halted { cause },
            (Abort::Fatal(error), None) => Ending::Fatal { error, last_text },
        }
    }
}
