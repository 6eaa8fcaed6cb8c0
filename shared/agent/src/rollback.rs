//! What an agent is told when its files have gone back to an earlier point of its transcript.

use withy_run::transcript::{Entry, ToolCall, ToolResult};

use crate::call;

const MAX_LISTED: usize = 100;

const CALL_LOST: &str = "The agent was interrupted during this turn, and its worktree was lost. \
    This call may have run, but nothing that it did to your files is there.";

/// The entries to append when the restored files reflect only the first `kept` entries. Empty if no later call may have written.
pub fn roll_back(entries: &[Entry], kept: usize) -> Vec<Entry> {
    // Look no further back than the last opening, which began from stored files, or rollback, which reported earlier losses.
    let is_start = |entry: &Entry| {
        matches!(entry, Entry::Brief { .. } | Entry::Opening { .. } | Entry::Rollback { .. })
    };
    let from = kept.max(entries.iter().rposition(is_start).unwrap_or(0));
    let lost: Vec<_> = (entries.iter().skip(from).flat_map(calls))
        .map(ToolCall::resolved)
        .filter(call::may_write)
        .collect();
    if lost.is_empty() {
        return Vec::new();
    }

    let last = entries.iter().rfind(|entry| !matches!(entry, Entry::Command { .. }));
    let answer = |call: &ToolCall| ToolResult {
        call_id: call.id.clone(),
        output: CALL_LOST.to_owned(),
        is_error: true,
        images: Vec::new(),
    };
    let results: Vec<_> = last.into_iter().flat_map(calls).map(answer).collect();
    let results = (!results.is_empty()).then_some(Entry::results(results));
    results.into_iter().chain([Entry::Rollback { text: message(&lost) }]).collect()
}

fn calls(entry: &Entry) -> Vec<&ToolCall> {
    match entry {
        Entry::Reply(reply) => reply.calls().collect(),
        _ => Vec::new(),
    }
}

fn message(lost: &[ToolCall]) -> String {
    let line = |it: &ToolCall| format!("- {} ({}): {}\n", it.name, it.id, call::outline(it));
    let mut list: String = lost.iter().take(MAX_LISTED).map(line).collect();
    if lost.len() > MAX_LISTED {
        list += "- and every call after these\n";
    }
    format!(
        "Your worktree was lost in a crash, and has been restored from its last snapshot. Whatever these \
         calls did to your files is missing, whatever their results said:\n{list}\
         The changes of earlier calls are there, uncommitted, but for files that git ignores. Do \
         again what is still needed. If you had called Finish, it does not stand: call it again."
    )
}
