//! The numbers that bound a run: their defaults, and the values that each may take.

use std::fmt::Display;
use std::time::Duration;

use crate::error::{PlanError, quote};

/// Bounds on one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How many times an agent may call its model in one attempt.
    pub max_turns: u32,
    /// How long one attempt may take, in whole milliseconds.
    pub timeout: Duration,
    /// How many times the task is sent back after a conflict or a red check.
    pub repairs: u32,
    /// The longest summary that crosses the firewall, in characters.
    pub summary_chars: usize,
    /// The largest file that the task may add, in MiB.
    pub max_file_mib: u32,
    /// How many files the task may add.
    pub max_new_files: u32,
    /// How many sub-agents the task may have in all, at any depth.
    pub max_subagents: u32,
    /// How deep they may be nested. The task's own are at depth 1.
    pub subagent_depth: u32,
    /// The agent's context window. `None` is its model's.
    pub context_tokens: Option<u32>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_turns: 90,
            timeout: Duration::from_mins(30),
            repairs: 2,
            summary_chars: 2000,
            max_file_mib: 50,
            max_new_files: 2000,
            max_subagents: 10,
            subagent_depth: 2,
            context_tokens: None,
        }
    }
}

pub(crate) fn parallel(number: i64) -> Result<usize, PlanError> {
    within("parallel", number, 1, 1000)
}

pub(crate) fn max_turns(number: i64) -> Result<u32, PlanError> {
    within("max_turns", number, 1, 10_000)
}

pub(crate) fn summary_chars(number: i64) -> Result<usize, PlanError> {
    within("summary_chars", number, 100, 100_000)
}

pub(crate) fn repairs(number: i64) -> Result<u32, PlanError> {
    within("repairs", number, 0, 20)
}

pub(crate) fn max_file_mib(number: i64) -> Result<u32, PlanError> {
    within("max_file_mib", number, 1, 100_000)
}

pub(crate) fn max_new_files(number: i64) -> Result<u32, PlanError> {
    within("max_new_files", number, 0, 1_000_000)
}

pub(crate) fn max_subagents(number: i64) -> Result<u32, PlanError> {
    within("max_subagents", number, 0, 100)
}

pub(crate) fn subagent_depth(number: i64) -> Result<u32, PlanError> {
    within("subagent_depth", number, 0, 5)
}

pub(crate) fn context_tokens(number: i64) -> Result<u32, PlanError> {
    within("context_tokens", number, 4_000, 100_000_000)
}

pub(crate) fn replans(number: i64) -> Result<u32, PlanError> {
    within("replans", number, 0, 20)
}

pub(crate) fn check_retries(number: i64) -> Result<u32, PlanError> {
    within("check_retries", number, 0, 10)
}

pub(crate) fn timeout(duration: Duration) -> Result<Duration, PlanError> {
    time_limit("timeout", duration)
}

pub(crate) fn check_timeout(duration: Duration) -> Result<Duration, PlanError> {
    time_limit("check_timeout", duration)
}

pub(crate) fn time_limit(key: &str, duration: Duration) -> Result<Duration, PlanError> {
    // The wire carries milliseconds, and a plan must be the same on both sides of it.
    let duration = Duration::new(duration.as_secs(), duration.subsec_millis() * 1_000_000);
    if duration.is_zero() || duration > Duration::from_hours(7 * 24) {
        return Err(PlanError::new(
            format!("`{key}` is out of range"),
            "give a time from \"1ms\" to \"7d\", such as \"30m\"",
        ));
    }
    Ok(duration)
}

/// Reads a length of time such as `1h 30m`.
pub(crate) fn duration(text: &str) -> Result<Duration, PlanError> {
    // humantime panics on a total at the very top of its range, which short text with short numbers cannot reach.
    let is_modest =
        text.len() <= 64 && text.split(char::is_alphabetic).all(|number| number.len() <= 10);
    let fault = match is_modest.then(|| humantime::parse_duration(text)) {
        Some(Ok(duration)) => return Ok(duration),
        _ if text.trim().parse::<f64>().is_ok_and(f64::is_finite) => "needs a unit",
        _ => "cannot be read",
    };
    Err(PlanError::new(
        format!("the duration {} {fault}", quote(text)),
        "write a number and a unit in quotes: \"90s\", \"30m\" or \"1h 30m\"",
    ))
}

pub(crate) fn within<T: TryFrom<i64> + PartialOrd + Display>(
    key: &str,
    number: i64,
    min: T,
    max: T,
) -> Result<T, PlanError> {
    T::try_from(number).ok().filter(|number| (&min..=&max).contains(&number)).ok_or_else(|| {
        PlanError::new(
            format!("`{key}` is out of range"),
            format!("give a number from {min} to {max}"),
        )
    })
}
