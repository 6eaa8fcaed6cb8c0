//! The supervisor's plan, for the person who is to accept it. Nothing of it is left out.

use withy_config::Draft;
use withy_run::Proposal;

use super::words;
use crate::terminal::{Page, Tone};
use crate::view::Run;

const NAMED_TESTS: usize = 30;

pub fn render(page: &mut Page, run: &Run, toml: &str) {
    page.gap();
    // Show a plan that does not parse as it is: a server may be newer than its client.
    let Ok(draft) = Draft::parse(toml) else { return page.lines(0, Tone::Plain, toml) };
    let tasks = words::count(draft.tasks().len(), "task");
    page.line(Tone::Strong, &format!("The plan has {tasks}."));
    draft.tasks().iter().for_each(|proposal| task(page, proposal));
    page.gap();
    match run.check.command() {
        Some(check) => page.put(Tone::Faint, "Check: ").line(Tone::Plain, check.trim()),
        None => page.line(Tone::Warning, "There is no check, so the result will be unchecked."),
    }
    if !draft.must_pass().is_empty() {
        page.put(Tone::Faint, "Must pass: ").line(Tone::Plain, &draft.must_pass().join(", "));
    }
    if !run.proof.known_failures.is_empty() {
        page.put(Tone::Warning, "These tests fail on the base: ");
        page.line(Tone::Plain, &words::list(&run.proof.known_failures, NAMED_TESTS));
    }
}

fn task(page: &mut Page, task: &Proposal) {
    let after: Vec<_> = task.after.iter().map(|id| id.as_str()).collect();
    let facts = [
        task.agent.as_ref().map(|agent| format!("as {agent}")),
        Some(format!("writes {}", words::writes(task.writes.as_ref()))),
        (!after.is_empty()).then(|| format!("after {}", after.join(", "))),
        task.plan_first.then(|| "plans first".to_owned()),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    page.gap();
    page.put(Tone::Accent, task.id.as_str()).line(Tone::Faint, &format!("  {}", facts.join(" · ")));
    page.lines(2, Tone::Plain, &task.prompt);
    if let Some(acceptance) = &task.acceptance {
        page.lines(2, Tone::Good, &format!("Done when: {acceptance}"));
    }
}
