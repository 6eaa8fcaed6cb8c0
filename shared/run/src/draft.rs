//! Tasks as the supervisor proposes them. A draft is TOML, and is read by the code that reads a plan.

use serde_json::Value;

use crate::error::PlanError;
use crate::text::MAX_FILE_BYTES;
use crate::{Scope, TaskId, file};

/// Proposed tasks, each valid by itself. How they fit together depends on the run that they are for.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub(crate) tasks: Vec<Proposal>,
}

/// All that a model may say of a task. There is no place for a command, a check, a model or a limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    pub id: TaskId,
    pub prompt: String,
    pub agent: Option<String>,
    pub writes: Option<Scope>,
    pub after: Vec<TaskId>,
    pub acceptance: Option<String>,
    pub plan_first: bool,
    /// The tasks that did not land, and that this one stands in for.
    pub replaces: Vec<TaskId>,
}

impl Draft {
    pub fn parse(toml: &str) -> Result<Self, PlanError> {
        if toml.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
        file::read_draft(toml)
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
        fields.insert("task".to_owned(), tasks.into());
        let text = toml::to_string(&fields).map_err(|_| {
            PlanError::new(
                "the plan has a null or a number where none can be",
                "give only texts and lists of texts",
            )
        })?;
        // What is stored is the tidy form, so that is what must fit the limit and be read back.
        Self::parse(&Self::parse(&text)?.to_toml())
    }

    pub fn tasks(&self) -> &[Proposal] {
        &self.tasks
    }

    /// The `[[task]]` tables, as a person would write them.
    pub fn to_toml(&self) -> String {
        self.tasks.iter().map(Proposal::to_toml).collect::<Vec<_>>().join("\n")
    }

    /// A plan file of these tasks, under those top-level `keys` that have a value.
    pub fn to_plan(&self, keys: &[(&str, Option<&str>)]) -> String {
        let keys = keys.iter().map(|&(key, value)| (key, value.map(Into::into)));
        format!("{}\n{}", aligned(keys), self.to_toml())
    }
}

impl Proposal {
    fn to_toml(&self) -> String {
        let ids = |ids: &[TaskId]| {
            (!ids.is_empty()).then(|| Vec::from_iter(ids.iter().map(TaskId::as_str)).into())
        };
        let keys: [(_, Option<toml::Value>); _] = [
            ("id", Some(self.id.as_str().into())),
            ("agent", self.agent.as_deref().map(Into::into)),
            ("after", ids(&self.after)),
            ("replaces", ids(&self.replaces)),
            ("writes", self.writes.as_ref().map(|scope| scope.patterns().to_vec().into())),
            ("plan_first", self.plan_first.then_some(true.into())),
            ("prompt", Some(self.prompt.as_str().into())),
            ("acceptance", self.acceptance.as_deref().map(Into::into)),
        ];
        format!("[[task]]\n{}", aligned(keys))
    }
}

fn aligned<'a>(keys: impl IntoIterator<Item = (&'a str, Option<toml::Value>)>) -> String {
    let keys: Vec<_> = keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let width = keys.iter().map(|(key, _)| key.len()).max().unwrap_or_default();
    keys.iter().map(|(key, value)| format!("{key:width$} = {value}\n")).collect()
}

fn too_large() -> PlanError {
    PlanError::new("the plan is over 1 MiB", "use fewer tasks, or shorter prompts")
}
