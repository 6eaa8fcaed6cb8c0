//! A run's audit log, and the anomalies in it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use withy_run::audit::{Entry, VERSION};

use super::Task;
use crate::error::{Error, Result};

/// A burst is this many refusals among `BURST_CALLS` of one task's calls in a row.
const BURST_DENIALS: usize = 5;
const BURST_CALLS: usize = 10;

/// A jump is a result of at least this many tokens, and `JUMP_FACTOR` times the mean of the task's earlier ones.
const JUMP_TOKENS: u64 = 4000;
const JUMP_FACTOR: u64 = 10;

const MASS_DELETION_FILES: usize = 20;

#[derive(Debug, Serialize)]
pub struct Anomaly {
    pub task: Option<String>,
    pub kind: &'static str,
    pub detail: String,
}

/// Returns the entries, and the number of unreadable lines, such as one that a crash cut short.
pub fn parse(lines: &[u8]) -> Result<(Vec<Entry>, usize)> {
    let mut entries = Vec::new();
    let mut unreadable = 0;
    for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        let line: Value = serde_json::from_slice(line).unwrap_or_default();
        if line["version"].as_u64() > Some(VERSION.into()) {
            return Err(Error::new("a later version of withy wrote this audit").hint("upgrade"));
        }
        match serde_json::from_value(line) {
            Ok(entry) => entries.push(entry),
            Err(_) => unreadable += 1,
        }
    }
    Ok((entries, unreadable))
}

/// Finds anomalies: at most one of each kind for each task.
pub fn anomalies(entries: &[Entry], tasks: &[Task]) -> Vec<Anomaly> {
    let mut by_task: BTreeMap<_, Vec<_>> = BTreeMap::new();
    entries.iter().for_each(|entry| by_task.entry(&entry.task).or_default().push(entry));
    let of_calls = by_task.into_iter().flat_map(|(task, calls)| {
        let found = [("denial_burst", burst(&calls)), ("token_jump", jump(&calls))];
        found.into_iter().filter_map(|(kind, detail)| {
            Some(Anomaly { task: task.clone(), kind, detail: detail? })
        })
    });
    of_calls.chain(tasks.iter().filter_map(deletion)).collect()
}

fn burst(calls: &[&Entry]) -> Option<String> {
    let refused: Vec<_> = calls.iter().enumerate().filter(|(_, call)| call.was_refused()).collect();
    let burst = refused
        .windows(BURST_DENIALS)
        .find(|burst| burst[BURST_DENIALS - 1].0 - burst[0].0 < BURST_CALLS)?;
    Some(format!("a burst of denials from {}; {} in all", burst[0].1.time, refused.len()))
}

fn jump(calls: &[&Entry]) -> Option<String> {
    let mut sum = 0_u64;
    for (earlier, call) in (0..).zip(calls.iter().filter(|call| !call.was_refused())) {
        if let Some(mean) = sum.checked_div(earlier)
            && call.tokens >= JUMP_TOKENS.max(mean.saturating_mul(JUMP_FACTOR))
        {
            let Entry { tool, tokens, time, .. } = call;
            return Some(format!(
                "a jump in tokens: {tool} gave {tokens} at {time}, after {mean} on average"
            ));
        }
        sum = sum.saturating_add(call.tokens);
    }
    None
}

fn deletion(task: &Task) -> Option<Anomaly> {
    let deleted = task.files.iter().filter(|file| file.is_deleted).count();
    (deleted >= MASS_DELETION_FILES).then(|| Anomaly {
        task: Some(task.id.clone()),
        kind: "mass_deletion",
        detail: format!("mass deletion: its work removes or moves {deleted} files"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(calls: impl IntoIterator<Item = (&'static str, u64)>) -> Vec<&'static str> {
        let entry = |(decision, tokens): (&str, u64)| Entry {
            decision: decision.to_owned(),
            tokens,
            ..Entry::default()
        };
        let entries: Vec<_> = calls.into_iter().map(entry).collect();
        anomalies(&entries, &[]).iter().map(|anomaly| anomaly.kind).collect()
    }

    #[test]
    fn denials_are_a_burst_only_close_together() {
        assert_eq!(kinds([("denied", 1), ("allowed", 1)].repeat(5)), ["denial_burst"]);
        assert!(kinds([("denied", 1), ("allowed", 1), ("allowed", 1)].repeat(20)).is_empty());
    }

    #[test]
    fn a_jump_is_large_both_in_itself_and_for_its_task() {
        assert_eq!(kinds([("allowed", 100), ("allowed", 9000)]), ["token_jump"]);
        assert!(kinds([("allowed", 1), ("allowed", 900)]).is_empty());
        assert!(kinds([("allowed", 5000), ("allowed", 9000)]).is_empty());
    }

    #[test]
    fn a_torn_line_is_counted_and_a_later_format_is_refused() {
        let whole = serde_json::to_string(&Entry::default()).unwrap();
        let (entries, unreadable) = parse(format!("{{\"ver\n{whole}\n").as_bytes()).unwrap();
        assert_eq!((entries.len(), unreadable), (1, 1));
        assert!(parse(b"{\"version\":2}\n").is_err());
    }
}
