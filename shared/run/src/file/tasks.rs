//! Reads a `[[task]]`.

use super::casting::Casting;
use super::keys::{RUNS_LIMITS, Section};
use super::layers::{NamedModel, apply_limits, command, label};
use super::table::{Table, Value};
use super::{gateway, staff};
use crate::graph::Fault;
use crate::{Action, ModelName, PlanError, Role, Task, TaskId, outside, plan};

/// The keys that mean something only to an agent.
const AGENTS_KEYS: [&str; 6] = ["model", "agent", "role", "acceptance", "plan_first", "review"];
const EITHER: &str = "give it either `prompt`, for an agent, or `run`, for a command";

pub(super) fn read(entry: &Value<'_>, casting: &mut Casting<'_>) -> Result<Task, PlanError> {
    let (table, layers) = (entry.table(Section::Task)?, casting.layers);
    let id = id(&table)?;
    let mut limits = layers.settings.limits;
    let (role, outside) = match table.get("run") {
        Some(_) => (None, None),
        None => doer(&table, casting)?,
    };
    limits.max_turns = role.as_ref().and_then(|role| role.max_turns).unwrap_or(limits.max_turns);
    apply_task_limits(&table, &mut limits)?;

    let (mut after, mut writes, mut check, mut acceptance, mut plan_first) =
        (Vec::new(), None, None, None, false);
    let (mut worker, mut review) = (layers.settings.worker.clone(), layers.staff.review.clone());
    table.set("after", &mut after, ids)?;
    table.set("writes", &mut writes, |list| list.scope().map(Some))?;
    table.set("check", &mut check, command)?;
    table.set("worker", &mut worker, label)?;
    table.set("acceptance", &mut acceptance, optional_text)?;
    table.set("plan_first", &mut plan_first, Value::boolean)?;
    review.apply(&table)?;

    let (action, review) = match (table.get("prompt"), table.get("run")) {
        (Some(text), None) => {
            let prompt = text.text(plan::prompt)?;
            let own = table.get("model").as_ref().map(NamedModel::read).transpose()?;
            let no_model = || text.blame(no_model(&format!("task `{id}` has a prompt")));
            let model = casting
                .model(own.as_ref(), role.as_ref(), outside.as_ref())?
                .ok_or_else(no_model)?;
            check_fit(&table, &model, outside.as_ref(), plan_first)?;
            let review = casting.reviewer(&review, &model)?;
            (Action::Prompt { prompt, model }, review)
        }
        (None, Some(run)) => (self::run(&table, &id, &run)?, None),
        (Some(_), Some(run)) => {
            return Err(run.blame(PlanError::new(
                format!("task `{id}` has both `prompt` and `run`"),
                EITHER,
            )));
        }
        (None, None) => {
            return Err(
                table.blame(PlanError::new(format!("task `{id}` has nothing to do"), EITHER))
            );
        }
    };
    let (budget, agent) = (gateway::budget(&table)?, role.map(|role| role.name));
    if let Action::Prompt { model, .. } = &action
        && budget != crate::Budget::default()
        && layers.settings.agent_of(model).is_some_and(|agent| agent.login)
    {
        return Err(table.blame(PlanError::new(
            format!("task `{id}` has a budget, but an agent with its own sign-in tells its spend only at the end"),
            "bound the task with `timeout`, or give the agent a key or a subscription's token",
        )));
    }
    Ok(Task {
        id,
        action,
        after,
        writes,
        limits,
        check,
        budget,
        worker,
        agent,
        acceptance,
        plan_first,
        review,
        bounds: Vec::new(),
    })
}

/// The task's role and its outside agent. `agent` can name either, and what it does not name is as usual.
fn doer(
    table: &Table<'_>,
    casting: &mut Casting<'_>,
) -> Result<(Option<Role>, Option<ModelName>), PlanError> {
    let layers = casting.layers;
    let (mut role, mut outside) = (layers.usual_role().cloned(), layers.usual_agent());
    match table.get("agent").as_ref().map(staff::agent).transpose()? {
        Some(Some(named)) if layers.is_role(&named.0) => role = Some(named),
        Some(Some((name, _))) => {
            outside = (name != outside::BUILT_IN).then(|| layers.outside(&name))
        }
        Some(None) => (role, outside) = (None, None),
        None => {}
    }
    table.set("role", &mut role, staff::agent)?;
    Ok((role.map(|role| casting.role(&role)).transpose()?, outside))
}

/// Refuses what the task asks of an outside agent that it can't do.
fn check_fit(
    table: &Table<'_>,
    model: &ModelName,
    outside: Option<&ModelName>,
    plan_first: bool,
) -> Result<(), PlanError> {
    let Some(agent) = outside.and_then(ModelName::agent).filter(|_| !model.is_script()) else {
        return Ok(());
    };
    let own = table
        .get("agent")
        .filter(|value| value.text(|name| Ok(name.trim() == agent)).unwrap_or(false));
    match (model.agent(), own, table.get("plan_first")) {
        (None, Some(own), _) => Err(own.blame(outside::unsuited(agent, model))),
        (Some(_), _, Some(value)) if plan_first => Err(value.blame(PlanError::new(
            format!("the agent `{agent}` can't be held to `plan_first`"),
            "remove it, or give the task `agent = \"withy\"`",
        ))),
        _ => Ok(()),
    }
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

pub(super) fn id(table: &Table<'_>) -> Result<TaskId, PlanError> {
    let no_id = || {
        table.blame(PlanError::new("this task has no `id`", "add one, such as `id = \"backend\"`"))
    };
    table.get("id").ok_or_else(no_id)?.text(str::parse)
}

pub(super) fn ids(list: &Value<'_>) -> Result<Vec<TaskId>, PlanError> {
    list.items()?.iter().map(|id| id.text(str::parse)).collect()
}

pub(super) fn optional_text(value: &Value<'_>) -> Result<Option<String>, PlanError> {
    value.text(|text| Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())))
}

/// `need` says who needs one.
pub(super) fn no_model(need: &str) -> PlanError {
    PlanError::new(
        format!("{need}, but no model is named and no API key is set"),
        "set ANTHROPIC_API_KEY or OPENAI_API_KEY, name a model with `--model` or `model = \"PROVIDER/ID\"`, or use \
         `--agent claude` or `--agent codex`",
    )
}

fn apply_task_limits(table: &Table<'_>, limits: &mut crate::Limits) -> Result<(), PlanError> {
    let own = table.group("limits", Section::Limits)?;
    match RUNS_LIMITS.into_iter().find_map(|key| Some((key, own.as_ref()?.get(key)?))) {
        Some((key, value)) => Err(value.blame(PlanError::new(
            format!("`{key}` is a limit of the whole run"),
            "move it under a `[limits]` line",
        ))),
        None => apply_limits(table, limits),
    }
}

fn run(table: &Table<'_>, id: &TaskId, run: &Value<'_>) -> Result<Action, PlanError> {
    match AGENTS_KEYS.into_iter().find_map(|key| Some((key, table.get(key)?))) {
        Some((key, value)) => Err(value.blame(PlanError::new(
            format!("task `{id}` runs a command, so it has no use for `{key}`"),
            match Section::Plan.has(key) {
                true => "remove it, or move it above the first `[[task]]` if it is meant for the whole plan",
                false => "remove it",
            },
        ))),
        None => Ok(Action::Command { run: run.text(plan::command)? }),
    }
}
