//! How much each agent read, compared with how much crossed its firewall.

use withy_run::words;

use super::MAX_TASKS;
use crate::machine::Run;

const INTRODUCTION: &str = "For each agent: the tokens that it read, the estimated tokens passed to it and from it, and its tool calls.";

/// Returns `None` if no agent has started.
pub fn section(run: &Run) -> Option<String> {
    let agents = run.tasks.all().filter(|&task| run.tasks[task].tally.brief_tokens > 0);
    let agents: Vec<_> = agents.collect();
    let lines = agents.iter().take(MAX_TASKS).map(|&task| {
        let state = &run.tasks[task];
        let tally = run.tasks[task].tally;
        format!(
            "- {}: read {}; {} passed in and {} out; {} allowed, {} approved, {} denied",
            run.planned(task).id,
            state.usage.input_tokens,
            tally.brief_tokens,
            words::tokens(state.report.summary()),
            tally.allowed,
            tally.approved,
            tally.denied
        )
    });
    let more =
        (agents.len() > MAX_TASKS).then(|| format!("\nAnd {} more.", agents.len() - MAX_TASKS));
    let lines = lines.chain(more).collect::<Vec<_>>().join("\n");
    (!agents.is_empty()).then(|| format!("## Firewall\n\n{INTRODUCTION}\n\n{lines}"))
}
