//! What only a close look at a run or a task needs.

use jiff::Timestamp;

use super::Run;

pub struct RunDetail {
    pub run: Run,
    pub stints: Vec<Stint>,
    pub clashes: Vec<Clash>,
}

/// The time that one worker had a job.
pub struct Stint {
    pub is_check: bool,
    pub tasks: Vec<String>,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    /// `None` while it lasts, or if it was stopped.
    pub has_succeeded: Option<bool>,
}

/// Two tasks whose changes were found not to merge.
pub struct Clash {
    pub tasks: Vec<String>,
    pub files: String,
}

/// What crossed an agent's firewall, and what became of its tool calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub brief_tokens: u64,
    pub report_tokens: u64,
    pub allowed: u64,
    pub approved: u64,
    pub denied: u64,
}

pub struct TaskDetail {
    pub planned: withy_run::Task,
    /// The latest snapshot of an attempt that is under way.
    pub snapshot: Option<String>,
    /// `None` if the transcript is as the caller knew it.
    pub excerpt: Option<Excerpt>,
}

/// Part of a transcript, as JSON Lines.
pub struct Excerpt {
    /// The length of the whole.
    pub bytes: u64,
    pub total: u64,
    pub first: u64,
    pub entries: Vec<u8>,
    /// The brief, the latest to-do list and the latest claim.
    pub landmarks: Vec<u8>,
}
