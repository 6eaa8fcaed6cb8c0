//! Why a model gave no reply.

/// A failed call. Its text names the cause and the remedy, is short, and never holds the key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    cause: Cause,
    message: String,
}

/// The class of a failure, which decides what can be done about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The key is missing or wrong, or may not use this model.
    BadKey,
    /// The account's credit or spending limit is used up. Waiting will not help.
    Quota,
    /// The history does not fit the model's context window.
    Overflow,
    /// A fault that may clear by itself: overload, a rate limit, a broken or silent connection.
    Passing,
    /// The provider has no model of that name.
    UnknownModel,
    /// The server refused the request for another reason.
    BadRequest,
    /// The provider's safety system stopped the conversation. No model may continue it until a person has looked.
    Blocked,
    /// What the server sent is not a model's reply, or is too large.
    BadReply,
    /// The configuration allows no call, as when a model has no price and the run has a dollar limit.
    Setup,
    /// The gateway refused the call: a budget is spent, or the run is pausing.
    Paused,
    /// A script has no reply for this turn.
    ScriptEnded,
}

impl ModelError {
    pub(crate) fn new(cause: Cause, message: String) -> ModelError {
        ModelError { cause, message }
    }

    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// A fixed word for the cause, fit for a span's `error.type`.
    pub fn kind(&self) -> &'static str {
        match self.cause {
            Cause::BadKey => "bad_key",
            Cause::Quota => "quota",
            Cause::Overflow => "overflow",
            Cause::Passing => "passing_fault",
            Cause::UnknownModel => "unknown_model",
            Cause::BadRequest => "bad_request",
            Cause::BadReply => "bad_reply",
            Cause::Blocked => "blocked",
            Cause::Setup => "setup",
            Cause::Paused => "paused",
            Cause::ScriptEnded => "script_ended",
        }
    }
}

/// Makes outside text fit to show: one line, with no control characters, cut after `max_chars`.
pub(crate) fn excerpt(text: &str, max_chars: usize) -> String {
    let words =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut chars = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(max_chars).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    line
}
