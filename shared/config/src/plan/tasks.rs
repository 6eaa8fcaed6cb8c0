//! Makes a task of each `[[task]]`.

use std::sync::Arc;

use withy_run::plan::{self, GraphError};
use withy_run::settings::outside;
use withy_run::{Action, Budget, ModelName, PlanError, Role, Task, TaskId, command, label};

use super::resolver::{Resolver, no_model};
use crate::file::Source;
use crate::keys::{At, File, Table, TaskKeys};
use crate::layers::{NamedModel, named};
use crate::trust::Gate;

const EITHER: &str = "give it either `prompt`, for an agent, or `run`, for a command";

pub fn read_all(file: &File, resolver: &mut Resolver<'_>) -> Result<Vec<Task>, PlanError> {
    let tasks = file.keys.task.iter().map(|entry| read(&file.source, entry, resolver));
    tasks.collect()
}

fn read(
    source: &Arc<Source>,
    keys: &At<Table<TaskKeys>>,
    resolver: &mut Resolver<'_>,
) -> Result<Task, PlanError> {
    let layers = resolver.layers;
    let id = source.at(keys, |keys| id(source, &keys.id))?;
    let refuse = |cause: &str, remedy: &str| PlanError::new(format!("task `{id}` {cause}"), remedy);
    keys.limits.check_for_task(source)?;
    let budget = keys.limits.budget(source)?;
    let after = source.texts(&keys.after, str::parse)?;
    let writes = keys.writes.as_ref().map(|list| source.scope("writes", list)).transpose()?;

    let (action, role, review) = match (&keys.prompt, &keys.run) {
        (Some(text), None) => {
            let prompt = source.at(text, |text| plan::prompt(text))?;
            let (role, outside) = role_and_agent(source, keys, resolver)?;
            let own = NamedModel::of_key(source, &keys.model)?;
            let no_model = || source.blame(text, no_model(&format!("task `{id}` has a prompt")));
            let model = resolver.model(own.as_ref(), role.as_ref(), outside.as_ref())?;
            let model = model.ok_or_else(no_model)?;
            check_fit(source, keys, &model, outside.as_ref())?;
            if budget != Budget::default()
                && layers.settings.agent_of(&model).is_some_and(|it| it.login)
            {
                return Err(source.blame(keys, refuse(
                    "has a budget, but an agent that uses its own sign-in reports its spending only at the end",
                    "limit the task with `timeout`, or give the agent a key or a subscription's token",
                )));
            }
            let review = layers.models.review.with(source, &keys.review)?;
            let review = resolver.reviewer(&review, &model)?;
            (Action::Prompt { prompt, model }, role, review)
        }
        (None, Some(run)) => {
            refuse_agents_keys(source, keys, &id)?;
            (Action::Command { run: source.at(run, |run| command::required(run))? }, None, None)
        }
        (Some(_), Some(run)) => {
            return Err(source.blame(run, refuse("has both `prompt` and `run`", EITHER)));
        }
        (None, None) => return Err(source.blame(keys, refuse("has nothing to do", EITHER))),
    };

    let mut limits = layers.settings.limits;
    limits.max_turns = role.as_ref().and_then(|role| role.max_turns).unwrap_or(limits.max_turns);
    keys.limits.apply(source, &mut limits, &mut Gate::open())?;
    Ok(Task {
        id,
        action,
        after,
        writes,
        limits,
        check: source.text(&keys.check, command::optional)?.flatten(),
        budget,
        worker: source.text(&keys.worker, label)?.or_else(|| layers.settings.worker.clone()),
        effort: keys
            .effort
            .as_deref()
            .copied()
            .or(role.as_ref().and_then(|role| role.effort))
            .or(layers.settings.effort),
        agent: role.map(|role| role.name),
        acceptance: trimmed(&keys.acceptance),
        plan_first: keys.plan_first.as_deref() == Some(&true),
        review,
        bounds: Vec::new(),
    })
}

/// The task's role and its outside agent. `agent` can name either, and the other keeps the plan's default.
fn role_and_agent(
    source: &Arc<Source>,
    keys: &TaskKeys,
    resolver: &mut Resolver<'_>,
) -> Result<(Option<Role>, Option<ModelName>), PlanError> {
    let layers = resolver.layers;
    let mut role = layers.usual_role().cloned();
    let mut outside = layers.usual_agent();
    match keys.agent.as_ref().map(|key| named(source, key)) {
        Some(Some(named)) if layers.is_role(&named.0) => role = Some(named),
        Some(Some((name, _))) => {
            outside = (name != outside::BUILT_IN).then(|| layers.outside(&name));
        }
        Some(None) => (role, outside) = (None, None),
        None => {}
    }
    if let Some(key) = &keys.role {
        role = named(source, key);
    }
    Ok((role.map(|role| resolver.role(&role)).transpose()?, outside))
}

/// Refuses what the task asks of an outside agent that it can't do.
fn check_fit(
    source: &Source,
    keys: &TaskKeys,
    model: &ModelName,
    outside: Option<&ModelName>,
) -> Result<(), PlanError> {
    let Some(agent) = outside.and_then(ModelName::agent).filter(|_| !model.is_script()) else {
        return Ok(());
    };
    let own = keys.agent.as_ref().filter(|name| name.trim() == agent);
    match (model.agent(), own, &keys.plan_first) {
        (None, Some(own), _) => Err(source.blame(own, outside::unsuited(agent, model))),
        (Some(_), _, Some(plan_first)) if **plan_first => {
            let cause = format!("the agent `{agent}` does not support `plan_first`");
            let remedy = "remove it, or give the task `agent = \"withy\"`";
            Err(source.blame(plan_first, PlanError::new(cause, remedy)))
        }
        _ => Ok(()),
    }
}

/// Refuses the keys that mean something only to an agent.
fn refuse_agents_keys(source: &Source, keys: &TaskKeys, id: &TaskId) -> Result<(), PlanError> {
    const REMOVE: &str = "remove it";
    const MOVE: &str =
        "remove it, or move it above the first `[[task]]` if it is meant for the whole plan";
    let refuse = |key: &str, remedy: &str| -> Result<(), PlanError> {
        let cause = format!("task `{id}` runs a command, so it has no use for `{key}`");
        Err(PlanError::new(cause, remedy))
    };
    source.key(&keys.model, |_| refuse("model", MOVE))?;
    source.key(&keys.agent, |_| refuse("agent", MOVE))?;
    source.key(&keys.effort, |_| refuse("effort", MOVE))?;
    source.key(&keys.role, |_| refuse("role", REMOVE))?;
    source.key(&keys.acceptance, |_| refuse("acceptance", REMOVE))?;
    source.key(&keys.plan_first, |_| refuse("plan_first", REMOVE))?;
    source.key(&keys.review, |_| refuse("review", MOVE)).map(drop)
}

/// Points an error in the task graph at its line in the plan file.
pub fn locate(fault: GraphError, file: Option<&File>) -> PlanError {
    let Some(File { source, keys }) = file else { return fault.error };
    let task = &keys.task[fault.task];
    match fault.after.map(|entry| &task.after[entry]).or(task.id.as_ref()) {
        Some(value) => source.blame(value, fault.error),
        None => fault.error,
    }
}

pub fn id(source: &Source, key: &Option<At<String>>) -> Result<TaskId, PlanError> {
    let no_id = || PlanError::new("this task has no `id`", "add one, such as `id = \"backend\"`");
    source.text(key, str::parse)?.ok_or_else(no_id)
}

/// The trimmed text, or `None` if it is blank.
pub fn trimmed(key: &Option<At<String>>) -> Option<String> {
    key.as_ref().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}
