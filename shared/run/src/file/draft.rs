//! Reads the supervisor's tasks.

use std::path::Path;

use super::keys::Section;
use super::source::Source;
use super::table::Value;
use super::{syntax, tasks};
use crate::error::quote;
use crate::{Draft, PlanError, Proposal, Scope, plan, protected};

const MAX_TASKS: usize = 100;

pub(crate) fn read_draft(text: &str) -> Result<Draft, PlanError> {
    let source = Source::new(Path::new("the plan"), text.to_owned(), None);
    syntax::parse(&source, Section::Draft, |table| {
        let entries =
            table.get("task").map(|tasks| tasks.tables()).transpose()?.unwrap_or_default();
        if !(1..=MAX_TASKS).contains(&entries.len()) {
            let cause = format!("the plan has {} tasks", entries.len());
            return Err(PlanError::new(
                cause,
                "give 1 to 100 tasks, and as few as the work allows",
            ));
        }
        Ok(Draft { tasks: entries.iter().map(proposal).collect::<Result<_, _>>()? })
    })
}

fn proposal(entry: &Value<'_>) -> Result<Proposal, PlanError> {
    let table = entry.table(Section::Proposal)?;
    let id = tasks::id(&table)?;
    let no_prompt =
        || PlanError::new(format!("task `{id}` has no `prompt`"), "say what its agent is to do");
    let mut proposal = Proposal {
        prompt: table.get("prompt").ok_or_else(no_prompt)?.text(plan::prompt)?,
        id,
        agent: None,
        writes: None,
        after: Vec::new(),
        acceptance: None,
        plan_first: false,
        replaces: Vec::new(),
    };
    table.set("agent", &mut proposal.agent, tasks::optional_text)?;
    table.set("writes", &mut proposal.writes, |list| unprivileged(list).map(Some))?;
    table.set("after", &mut proposal.after, tasks::ids)?;
    table.set("acceptance", &mut proposal.acceptance, tasks::optional_text)?;
    table.set("plan_first", &mut proposal.plan_first, Value::boolean)?;
    table.set("replaces", &mut proposal.replaces, tasks::ids)?;
    Ok(proposal)
}

/// Naming withy's settings in `writes` is what unlocks them.
fn unprivileged(list: &Value<'_>) -> Result<Scope, PlanError> {
    let scope = list.scope()?;
    match scope.patterns().iter().find(|pattern| protected::is_unlocked_by(pattern)) {
        Some(pattern) => Err(list.blame(PlanError::new(
            format!(
                "{} names withy's own settings, which only a plan file may let a task change",
                quote(pattern)
            ),
            "leave it out of `writes`",
        ))),
        None => Ok(scope),
    }
}
