//! A checked plan and its parts.

use std::collections::{BTreeMap, HashSet};

use crate::error::{PlanError, quote};
use crate::graph::{self, Fault};
use crate::text::MAX_FILE_BYTES;
use crate::{
    AgentKind, Approver, Budget, Limits, ModelName, Planning, Role, Scope, Settings, TaskId, price,
};

const MAX_TASKS: usize = 10_000;
const MAX_SCRIPT_BYTES: usize = 4 * MAX_FILE_BYTES;

/// What a run is to do, with every default filled in.
///
/// It has 1 to 10,000 tasks, or a goal to make them from. Their ids are unique, each `after` names another task
/// once, there is no cycle, and every script that a task names is here.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    goal: Option<String>,
    pub(crate) tasks: Vec<Task>,
    positions: BTreeMap<TaskId, usize>,
    pub(crate) settings: Settings,
    scripts: BTreeMap<String, String>,
    pub(crate) roles: BTreeMap<String, Role>,
    pub(crate) planning: Option<Planning>,
}

/// One node of a plan's graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// Its name.
    pub id: TaskId,
    /// What it does.
    pub action: Action,
    /// The tasks whose work and reports it starts from.
    pub after: Vec<TaskId>,
    /// The paths that it may change. `None` means all of them.
    pub writes: Option<Scope>,
    /// Its limits, with the plan's filled in.
    pub limits: Limits,
    /// A command that must pass in its own tree before it joins the train.
    pub check: Option<String>,
    /// What it alone may spend. The run's budget holds as well.
    pub budget: Budget,
    /// On a team's server, the label that its worker must have.
    pub worker: Option<String>,
    /// The name of its agent's role.
    pub agent: Option<String>,
    /// What must be true when it is done.
    pub acceptance: Option<String>,
    /// Whether its agent must state a plan before it may change anything.
    pub plan_first: bool,
    /// The model that reviews its work, if one does.
    pub review: Option<ModelName>,
    /// If the supervisor added it to a plan file, it may change only what one of these allows.
    pub bounds: Vec<Scope>,
}

/// What a task does.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Work for an agent.
    Prompt { prompt: String, model: ModelName },
    /// A shell command.
    Command { run: String },
}

impl Task {
    /// The model of its agent, if it has one.
    pub fn model(&self) -> Option<&ModelName> {
        match &self.action {
            Action::Prompt { model, .. } => Some(model),
            Action::Command { .. } => None,
        }
    }
}

impl Plan {
    /// Checks how the tasks fit together. The caller has checked each value, and the number of tasks.
    pub(crate) fn new(
        goal: Option<String>,
        mut tasks: Vec<Task>,
        settings: Settings,
        scripts: BTreeMap<String, String>,
    ) -> Result<Self, Fault> {
        let positions = graph::check(&tasks)?;
        for task in &mut tasks {
            let mut seen = HashSet::new();
            task.after.retain(|id| seen.insert(id.clone()));
        }
        let goal = goal.filter(|goal| !goal.trim().is_empty());
        Ok(Self {
            goal,
            tasks,
            positions,
            settings,
            scripts,
            roles: BTreeMap::new(),
            planning: None,
        })
    }

    /// What the tasks add up to, in the user's words.
    pub fn goal(&self) -> Option<&str> {
        self.goal.as_deref()
    }

    /// The tasks, in the order in which they were written.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// Where a task stands in [`Plan::tasks`].
    pub fn position(&self, id: &TaskId) -> Option<usize> {
        self.positions.get(id).copied()
    }

    /// What holds for the whole run.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The models that `task` may ask, in order: its own, then the fallbacks, each once.
    pub fn models_of<'a>(&'a self, task: &'a Task) -> Vec<&'a ModelName> {
        task.model().map(|model| self.with_fallbacks(model)).unwrap_or_default()
    }

    /// The models that must be within reach if `task` is to land: its own and its reviewer's, with the fallbacks.
    pub fn models_for<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a ModelName> {
        task.model().into_iter().chain(&task.review).flat_map(|model| self.with_fallbacks(model))
    }

    /// The models that the supervisor and the tasks that it adds need, unless their roles have others.
    pub fn supervisor_models(&self) -> impl Iterator<Item = &ModelName> {
        let crew = &self.settings.supervisor;
        let models = [&crew.model, &crew.supervisor_model, &crew.review_model];
        models.into_iter().flatten().flat_map(|model| self.with_fallbacks(model))
    }

    /// The models that must be within reach before a run starts.
    pub fn needed_models(&self) -> impl Iterator<Item = &ModelName> {
        self.tasks.iter().flat_map(|task| self.models_for(task)).chain(self.supervisor_models())
    }

    /// Every model that the run could come to ask.
    pub(crate) fn all_models(&self) -> impl Iterator<Item = &ModelName> {
        let of_roles = self.roles.values().filter_map(|role| role.model.as_ref());
        self.needed_models().chain(of_roles.flat_map(|model| self.with_fallbacks(model)))
    }

    /// The roles that the run may need, by name.
    pub fn roles(&self) -> &BTreeMap<String, Role> {
        &self.roles
    }

    pub fn role_of(&self, task: &Task) -> Option<&Role> {
        self.roles.get(task.agent.as_ref()?)
    }

    /// Set if the supervisor is to make the tasks.
    pub fn planning(&self) -> Option<&Planning> {
        self.planning.as_ref()
    }

    fn with_fallbacks<'a>(&'a self, model: &'a ModelName) -> Vec<&'a ModelName> {
        let mut models = vec![model];
        for fallback in &self.settings.fallback {
            if !model.is_script() && model.agent().is_none() && !models.contains(&fallback) {
                models.push(fallback);
            }
        }
        models
    }

    /// For a run that is one of several, and has what the others have left of it.
    pub fn set_default_budget(&mut self, left: Budget) {
        self.settings.default_budget = left;
    }

    /// Refuses a limit in dollars that could not be kept, were `budget` the run's.
    pub fn check_prices(&self, budget: Budget) -> Result<(), PlanError> {
        let unpriced = (self.tasks.iter())
            .filter(|task| budget.max_usd.or(task.budget.max_usd).is_some())
            .flat_map(|task| self.models_for(task))
            .chain(self.supervisor_models().filter(|_| budget.max_usd.is_some()))
            .find_map(|model| self.unpriced(model));
        unpriced.map_or(Ok(()), Err)
    }

    /// The gateway learns which model an outside agent picks, and so does withy from Claude Code's own output.
    fn unpriced(&self, model: &ModelName) -> Option<PlanError> {
        if let Some(model) = model.served() {
            return self
                .settings
                .price(&model.to_string())
                .is_none()
                .then(|| price::unknown(&model));
        }
        let agent = self.settings.agent_of(model)?;
        let cause =
            "a limit in dollars can't be kept, since Codex does not say which model it uses";
        (agent.login && agent.kind == AgentKind::Codex)
            .then(|| PlanError::new(cause, "name its model, or use `limits.max_tokens`"))
    }

    /// Copies the price of each model into the settings, and checks that every limit in dollars can be kept.
    pub(crate) fn priced(mut self) -> Result<Self, PlanError> {
        let prices: BTreeMap<_, _> = self
            .all_models()
            .filter_map(|model| Some(model.served()?.to_string()))
            .filter_map(|name| self.settings.price(&name).map(|price| (name, price)))
            .collect();
        self.settings.prices.extend(prices);
        self.check_prices(self.settings.budget)?;
        Ok(self)
    }

    /// The text of the model `script/FILE`, by the [`ModelName::id`] of a task's model.
    pub fn script(&self, file: &str) -> Option<&str> {
        self.scripts.get(file).map(String::as_str)
    }

    /// The same plan with one script in place of every model, and nobody to wait for.
    pub fn scripted(mut self, text: String) -> Result<Self, PlanError> {
        script_bytes(text.len())?;
        let script = ModelName::script("replay")?;
        self.scripts = BTreeMap::from([(script.id().to_owned(), text)]);
        for task in &mut self.tasks {
            if let Action::Prompt { model, .. } = &mut task.action {
                *model = script.clone();
            }
            task.review = task.review.take().and(Some(script.clone()));
        }
        if let Some(planning) = self.planning.as_mut().filter(|it| it.approver == Approver::Person)
        {
            planning.approver = Approver::Advance;
        }
        self.roles.values_mut().for_each(|role| role.model = None);
        let crew = &mut self.settings.supervisor;
        (crew.model, crew.supervisor_model, crew.review_model) =
            (crew.model.take().and(Some(script)), None, None);
        Ok(self)
    }

    pub(crate) fn scripts(&self) -> &BTreeMap<String, String> {
        &self.scripts
    }
}

pub(crate) fn task_count(count: usize) -> Result<(), PlanError> {
    match count {
        0 => Err(PlanError::new(
            "the plan has no tasks",
            "add a `[[task]]` with an `id` and a `prompt` or `run`",
        )),
        1..=MAX_TASKS => Ok(()),
        _ => Err(PlanError::new(
            format!("the plan has {count} tasks, and the limit is 10,000"),
            "split it into several plans",
        )),
    }
}

pub(crate) fn script_bytes(total: usize) -> Result<(), PlanError> {
    if total > MAX_SCRIPT_BYTES {
        return Err(PlanError::new(
            "the plan's scripts are over 4 MiB in all",
            "use fewer or shorter scripts",
        ));
    }
    Ok(())
}

pub(crate) fn prompt(text: &str) -> Result<String, PlanError> {
    if text.trim().is_empty() {
        return Err(PlanError::new("the prompt is empty", "say what the agent is to do"));
    }
    Ok(text.to_owned())
}

pub(crate) fn command(text: &str) -> Result<String, PlanError> {
    if text.trim().is_empty() {
        return Err(PlanError::new(
            "the command is empty",
            "give a shell command, such as \"make generate\"",
        ));
    }
    if text.contains('\0') {
        return Err(PlanError::new(
            format!(
                "the command {} contains a NUL character, which a shell cannot be given",
                quote(text)
            ),
            "remove it, or let the command make it: printf '\\0'",
        ));
    }
    Ok(text.to_owned())
}

/// A blank command is none, which is how a layer turns off one that it inherits.
pub(crate) fn optional_command(text: &str) -> Result<Option<String>, PlanError> {
    if text.trim().is_empty() { Ok(None) } else { command(text).map(Some) }
}
