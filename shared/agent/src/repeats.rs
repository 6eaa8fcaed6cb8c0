//! Notices an agent that repeats the same call, or whose calls all fail.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;
use withy_policy::ToolName;
use withy_run::transcript::{ToolCall, ToolResult};

use crate::{call, prompt};

const REPEATS: Bounds = Bounds { warning: 3, stop: 5 };
const FAILURES: Bounds = Bounds { warning: 7, stop: 10 };
/// How many different calls are remembered. One that comes back after more is no repeat.
const REMEMBERED: usize = 32;

struct Bounds {
    warning: u32,
    stop: u32,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Warn the agent with this text.
    Warn(String),
    /// Stop the agent, and give the user this reason.
    Stop(String),
}

#[derive(Default)]
pub(crate) struct RepeatDetector {
    /// A digest of each recent call with its result, the latest last.
    recent: VecDeque<(u64, Count)>,
    failures: Count,
}

#[derive(Clone, Copy, Default)]
struct Count {
    times: u32,
    is_warned: bool,
}

impl RepeatDetector {
    /// Takes in a turn's calls and results.
    pub(crate) fn judge(&mut self, calls: &[ToolCall], results: &[ToolResult]) -> Option<Verdict> {
        let mut repeated: Option<(&ToolCall, u64, u32)> = None;
        let made = calls
            .iter()
            .zip(results)
            .filter(|(_, result)| !prompt::NOT_ITS_FAULT.contains(&result.output.as_str()));
        for (call, result) in made {
            self.failures = if result.is_error { self.failures.again() } else { Count::default() };
            let digest = digest(call, result);
            let times = self
                .count(digest, call::may_write(call) || call.name == ToolName::BashOutput.as_str());
            repeated = repeated.filter(|(.., most)| *most > times).or(Some((call, digest, times)));
        }
        let (call, digest, _) = repeated?;
        let repeats = self.recent.iter_mut().find(|(known, _)| *known == digest);
        let repeats =
            repeats.and_then(|(_, count)| Some((count.is_to_stop(&REPEATS)?, count.times)));
        let tool = format!("{:.64}", call.name);
        let failures = self.failures.times;
        Some(match (repeats, self.failures.is_to_stop(&FAILURES)) {
            (Some((true, times)), _) => Verdict::Stop(format!(
                "the agent was stopped, as it made the same `{tool}` call with the same result {times} times"
            )),
            (_, Some(true)) => Verdict::Stop(format!(
                "the agent was stopped, as {failures} of its calls failed in a row"
            )),
            (Some((false, times)), _) => {
                Verdict::Warn(prompt::repeating(&tool, times, REPEATS.stop))
            }
            (None, Some(false)) => Verdict::Warn(prompt::failing(failures, FAILURES.stop)),
            (None, None) => return None,
        })
    }

    /// Counts a call. A new change or new command output resets all counts, so rerunning a test after each edit is no repeat.
    fn count(&mut self, digest: u64, is_progress: bool) -> u32 {
        let place = self.recent.iter().position(|(known, _)| *known == digest);
        let known = place.and_then(|place| self.recent.remove(place));
        if known.is_none() && is_progress {
            self.recent.iter_mut().for_each(|(_, count)| *count = Count::default());
        }
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        let count = known.map(|(_, count)| count).unwrap_or_default().again();
        self.recent.push_back((digest, count));
        count.times
    }
}

impl Count {
    fn again(self) -> Count {
        Count { times: self.times + 1, ..self }
    }

    /// `Some(true)` to stop, `Some(false)` to warn, `None` for neither. A warning always comes first, however many calls a turn
    /// has.
    fn is_to_stop(&mut self, bounds: &Bounds) -> Option<bool> {
        (self.times >= bounds.warning)
            .then(|| std::mem::replace(&mut self.is_warned, true) && self.times >= bounds.stop)
    }
}

fn digest(call: &ToolCall, result: &ToolResult) -> u64 {
    let mut input = serde_json::from_str(&call.arguments)
        .unwrap_or_else(|_| Value::from(call.arguments.as_str()));
    input.sort_all_objects();
    BuildHasherDefault::<DefaultHasher>::new().hash_one((
        &call.name,
        input,
        &result.output,
        &result.images,
    ))
}
