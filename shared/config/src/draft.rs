//! Tasks as the supervisor proposes them. A draft is TOML, and is read by the code that reads a plan.

use std::path::Path;

use serde_json::Value;
use withy_run::error::quote;
use withy_run::plan::{is_unlocked_by, prompt};
use withy_run::{PlanError, Proposal, Scope, TaskId};

use crate::file::{MAX_FILE_BYTES, Source};
use crate::keys::{self, At, DraftKeys, Kind, ProposalKeys, Table};
use crate::plan::{id, trimmed};

const MAX_TASKS: usize = 100;

/// Proposed tasks, each valid by itself. How they fit together depends on the run that they are for.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    tasks: Vec<Proposal>,
    must_pass: Vec<String>,
}

impl Draft {
    pub fn parse(toml: &str) -> Result<Self, PlanError> {
        if toml.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
        let source = Source::new(Path::new("the plan"), toml.to_owned(), None);
        let DraftKeys { task, must_pass } = keys::parse(&source, Kind::Draft)?;
        if !(1..=MAX_TASKS).contains(&task.len()) {
            let cause = format!("the plan has {} tasks", task.len());
            return Err(PlanError::new(
                cause,
                "give 1 to 100 tasks, and as few as the work allows",
            ));
        }
        let tasks = task.iter().map(|entry| proposal(&source, entry));
        let must_pass =
            must_pass.map(|list| source.must_pass(&list)).transpose()?.unwrap_or_default();
        Ok(Self { tasks: tasks.collect::<Result<_, _>>()?, must_pass })
    }

    /// Reads the input of `SubmitPlan`.
    pub fn from_json(json: &str) -> Result<Self, PlanError> {
        if json.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
        let misshapen = || {
            PlanError::new("`tasks` must be a list of objects", "give each an `id` and a `prompt`")
        };
        let Ok(Value::Object(mut fields)) = serde_json::from_str(json) else {
            return Err(misshapen());
        };
        let tasks = match fields.remove("tasks") {
            // Some models send a nested value as JSON text.
            Some(Value::String(text)) => serde_json::from_str(&text).map_err(|_| misshapen())?,
            tasks => tasks.unwrap_or_default(),
        };
        let Value::Array(mut tasks) = tasks else { return Err(misshapen()) };
        for task in &mut tasks {
            task.as_object_mut().ok_or_else(misshapen)?.retain(|_, value| !value.is_null());
        }
        fields.retain(|key, value| key != "must_pass" || !value.is_null());
        fields.insert("task".to_owned(), tasks.into());
        let text = toml::to_string(&fields).map_err(|_| {
            PlanError::new(
                "the plan has a null or a number where neither is allowed",
                "give only texts and lists of texts",
            )
        })?;
        // The draft is stored in its reformatted form, so that form must also fit the limit and parse.
        Self::parse(&Self::parse(&text)?.to_toml())
    }

    pub fn tasks(&self) -> &[Proposal] {
        &self.tasks
    }

    pub fn must_pass(&self) -> &[String] {
        &self.must_pass
    }

    /// The draft as TOML, laid out as a person would write it.
    pub fn to_toml(&self) -> String {
        let must_pass = (!self.must_pass.is_empty())
            .then(|| aligned([("must_pass", Some(self.must_pass.clone().into()))]));
        Vec::from_iter(must_pass.into_iter().chain(self.tasks.iter().map(task_table))).join("\n")
    }

    /// A plan file of these tasks, under those top-level `keys` that have a value.
    pub fn to_plan(&self, keys: &[(&str, Option<&str>)]) -> String {
        let keys = keys.iter().map(|&(key, value)| (key, value.map(Into::into)));
        format!("{}\n{}", aligned(keys), self.to_toml())
    }
}

fn proposal(source: &Source, keys: &At<Table<ProposalKeys>>) -> Result<Proposal, PlanError> {
    let id = source.at(keys, |keys| id(source, &keys.id))?;
    let no_prompt =
        || PlanError::new(format!("task `{id}` has no `prompt`"), "say what its agent is to do");
    Ok(Proposal {
        prompt: source.text(&keys.prompt, prompt)?.ok_or_else(no_prompt)?,
        id,
        agent: trimmed(&keys.agent),
        writes: source.key(&keys.writes, |list| unprivileged(source.scope("writes", list)?))?,
        after: source.texts(&keys.after, str::parse)?,
        acceptance: trimmed(&keys.acceptance),
        plan_first: keys.plan_first,
        replaces: source.texts(&keys.replaces, str::parse)?,
    })
}

/// Rejects a scope that names withy's own settings, since naming them in `writes` would let the task change them.
fn unprivileged(scope: Scope) -> Result<Scope, PlanError> {
    match scope.patterns().iter().find(|pattern| is_unlocked_by(pattern)) {
        Some(pattern) => Err(PlanError::new(
            format!(
                "{} names withy's own settings, which only a plan file may let a task change",
                quote(pattern)
            ),
            "leave it out of `writes`",
        )),
        None => Ok(scope),
    }
}

fn task_table(task: &Proposal) -> String {
    let ids = |ids: &[TaskId]| {
        (!ids.is_empty()).then(|| Vec::from_iter(ids.iter().map(TaskId::as_str)).into())
    };
    let keys: [(_, Option<toml::Value>); _] = [
        ("id", Some(task.id.as_str().into())),
        ("agent", task.agent.as_deref().map(Into::into)),
        ("after", ids(&task.after)),
        ("replaces", ids(&task.replaces)),
        ("writes", task.writes.as_ref().map(|scope| scope.patterns().to_vec().into())),
        ("plan_first", task.plan_first.then_some(true.into())),
        ("prompt", Some(task.prompt.as_str().into())),
        ("acceptance", task.acceptance.as_deref().map(Into::into)),
    ];
    format!("[[task]]\n{}", aligned(keys))
}

fn aligned<'a>(keys: impl IntoIterator<Item = (&'a str, Option<toml::Value>)>) -> String {
    let keys: Vec<_> = keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let width = keys.iter().map(|(key, _)| key.len()).max().unwrap_or_default();
    keys.iter().map(|(key, value)| format!("{key:width$} = {value}\n")).collect()
}

fn too_large() -> PlanError {
    PlanError::new("the plan is over 1 MiB", "use fewer tasks, or shorter prompts")
}
