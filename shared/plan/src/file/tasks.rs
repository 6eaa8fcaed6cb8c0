//! Reads a `[[task]]`.

use super::gateway;
use super::keys::Section;
use super::layers::{Layers, NamedModel, apply_limits, command, label};
use super::scripts::Scripts;
use super::table::{Table, Value};
use crate::graph::Fault;
use crate::{Action, PlanError, Task, TaskId, plan};

pub(super) fn read(
    entry: &Value<'_>,
    layers: &Layers,
    scripts: &mut Scripts,
) -> Result<Task, PlanError> {
    let table = entry.table(Section::Task)?;
    let no_id = || {
        table.blame(PlanError::new("this task has no `id`", "add one, such as `id = \"backend\"`"))
    };
    let id = table.get("id").ok_or_else(no_id)?.text(str::parse)?;

    let (mut after, mut writes, mut limits) = (Vec::new(), None, layers.settings.limits);
    table.set("after", &mut after, |list| {
        list.items()?.iter().map(|id| id.text(str::parse)).collect()
    })?;
    table.set("writes", &mut writes, |list| list.scope().map(Some))?;
    let mut check = None;
    table.set("check", &mut check, command)?;
    let mut worker = layers.settings.worker.clone();
    table.set("worker", &mut worker, label)?;
    apply_limits(&table, &mut limits)?;
    let action = action(&table, &id, layers, scripts)?;
    Ok(Task { id, action, after, writes, limits, check, worker, budget: gateway::budget(&table)? })
}

/// Makes a mistake in the graph show its line.
pub(super) fn locate(fault: Fault, entries: &[Value<'_>]) -> PlanError {
    let culprit = || {
        let table = entries.get(fault.task)?.table(Section::Task).ok()?;
        match fault.after {
            Some(entry) => table.get("after")?.items().ok()?.into_iter().nth(entry),
            None => table.get("id"),
        }
    };
    match culprit() {
        Some(value) => value.blame(fault.error),
        None => fault.error,
    }
}

fn action(
    table: &Table<'_>,
    id: &TaskId,
    layers: &Layers,
    scripts: &mut Scripts,
) -> Result<Action, PlanError> {
    const EITHER: &str = "give it either `prompt`, for an agent, or `run`, for a command";
    match (table.get("prompt"), table.get("run"), table.get("model")) {
        (Some(text), None, own) => {
            let prompt = text.text(plan::prompt)?;
            let own = own.as_ref().map(NamedModel::read).transpose()?;
            let model = layers.model(own.as_ref()).ok_or_else(|| text.blame(no_model(id)))?;
            Ok(Action::Prompt { prompt, model: scripts.resolve(model)? })
        }
        (None, Some(run), None) => Ok(Action::Command { run: run.text(plan::command)? }),
        (None, Some(_), Some(model)) => Err(model.blame(PlanError::new(
            format!("task `{id}` runs a command, so it has no use for a `model`"),
            "remove it, or move it above the first `[[task]]` if it is meant for the whole plan",
        ))),
        (Some(_), Some(run), _) => {
            Err(run
                .blame(PlanError::new(format!("task `{id}` has both `prompt` and `run`"), EITHER)))
        }
        (None, None, _) => {
            Err(table.blame(PlanError::new(format!("task `{id}` has nothing to do"), EITHER)))
        }
    }
}

fn no_model(id: &TaskId) -> PlanError {
    PlanError::new(
        format!("task `{id}` has a prompt, but no model is named and no API key is set"),
        "set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a model with `--model` or `model = \"PROVIDER/ID\"`",
    )
}
