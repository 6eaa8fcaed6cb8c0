//! A checked plan and its parts.

mod ceiling;
mod check;
mod graph;
mod models;
mod overlap;
mod protected;
mod supervisor;

use std::collections::{BTreeMap, HashSet};

pub use self::ceiling::Ceiling;
pub use self::graph::{GraphError, check_graph};
pub use self::overlap::Overlap;
pub use self::protected::{WHY_WIDEN, WIDEN_WRITES, is_ci_definition, is_setting, is_unlocked_by};
pub use self::supervisor::{Approver, EarlierRun, Planning, Proposal, Round, goal, review_model};
use crate::{Budget, Effort, Limits, ModelName, PlanError, Role, Scope, Settings, TaskId};

pub const MAX_TRIES: u32 = 8;
pub const MAX_TASKS: usize = 10_000;
const MAX_SCRIPT_BYTES: usize = 4 << 20;

/// What a run is to do, with every default filled in.
///
/// It has 1 to 10,000 tasks, or a goal to make them from. Their ids are unique, each `after` names another task
/// once, there is no cycle, and every script that a task names is here.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub(crate) parts: Parts,
    positions: BTreeMap<TaskId, usize>,
}

/// What a [`Plan`] is made of.
#[derive(Clone, Debug, PartialEq)]
pub struct Parts {
    pub goal: Option<String>,
    pub tasks: Vec<Task>,
    pub settings: Settings,
    /// The texts of scripted models, by the FILE of `script/FILE`.
    pub scripts: BTreeMap<String, String>,
    pub roles: BTreeMap<String, Role>,
    pub planning: Option<Planning>,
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
    /// For a task that the supervisor added to a plan file: it may change only what one of these scopes allows.
    pub bounds: Vec<Scope>,
    /// How hard its model thinks, if the task, its role or the run says.
    pub effort: Option<Effort>,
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
    pub fn prompt(&self) -> Option<&str> {
        match &self.action {
            Action::Prompt { prompt, .. } => Some(prompt),
            Action::Command { .. } => None,
        }
    }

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
    pub fn new(mut parts: Parts) -> Result<Self, GraphError> {
        let positions = graph::check(&parts.tasks)?;
        for task in &mut parts.tasks {
            let mut seen = HashSet::new();
            task.after.retain(|id| seen.insert(id.clone()));
        }
        parts.goal.take_if(|goal| goal.trim().is_empty());
        Ok(Self { parts, positions })
    }

    /// Builds a stored plan. Checks only that each `after` names another task, since no graph could be built otherwise.
    pub(crate) fn stored(parts: Parts) -> Result<Self, PlanError> {
        let positions = graph::positions(&parts.tasks);
        graph::edges(&parts.tasks, &positions).map_err(|fault| fault.error)?;
        Ok(Self { parts, positions })
    }

    /// The overall goal of the tasks, in the user's words.
    pub fn goal(&self) -> Option<&str> {
        self.parts.goal.as_deref()
    }

    /// The tasks, in the order in which they were written.
    pub fn tasks(&self) -> &[Task] {
        &self.parts.tasks
    }

    /// Where a task stands in [`Plan::tasks`].
    pub fn position(&self, id: &TaskId) -> Option<usize> {
        self.positions.get(id).copied()
    }

    /// The settings of the whole run.
    pub fn settings(&self) -> &Settings {
        &self.parts.settings
    }

    /// The roles that the run may need, by name.
    pub fn roles(&self) -> &BTreeMap<String, Role> {
        &self.parts.roles
    }

    pub fn role_of(&self, task: &Task) -> Option<&Role> {
        self.parts.roles.get(task.agent.as_ref()?)
    }

    /// Set if the supervisor is to make the tasks.
    pub fn planning(&self) -> Option<&Planning> {
        self.parts.planning.as_ref()
    }

    /// Turns this into the plan for a later run of a series, with what the earlier runs have left of the budgets.
    pub fn follow_up(&mut self, planning: Planning, budget: Budget, default_budget: Budget) {
        self.parts.planning = Some(planning);
        self.set_budgets(budget, default_budget);
    }

    /// Turns the sandbox off, for a command that the user runs as a lone check.
    pub fn leave_sandbox(&mut self) {
        self.parts.settings.sandbox.is_off = true;
    }

    pub fn set_budgets(&mut self, budget: Budget, default_budget: Budget) {
        self.parts.settings.budget = budget;
        self.parts.settings.default_budget = default_budget;
    }

    /// Gives a plan its goal, which also stands in for each `{goal}` in its prompts.
    pub fn with_goal(mut self, goal: String) -> Self {
        for task in &mut self.parts.tasks {
            if let Action::Prompt { prompt, .. } = &mut task.action {
                *prompt = prompt.replace("{goal}", &goal);
            }
        }
        self.parts.goal = Some(goal);
        self
    }

    /// Keeps agents from fetching a later version of the project, for `withy eval`. `setup` keeps its hosts.
    pub fn seal_off(&mut self) {
        let own = &mut self.parts.settings;
        own.sandbox.setup_hosts.append(&mut own.hosts);
        own.keep.clear();
        own.is_sealed = true;
        own.tools.servers.clear();
        // The project's own skills come from the current checkout, which is such a later version.
        own.tools.skills.retain(|skill| std::path::Path::new(&skill.folder).is_absolute());
        let source = withy_policy::Source { name: "withy eval".to_owned(), anchor: None };
        let deny =
            |tool| withy_policy::Rule::parse(withy_policy::Effect::Deny, tool, source.clone());
        own.permissions.rules.rules.extend(["WebFetch", "WebSearch"].into_iter().flat_map(deny));
    }

    pub fn accept_known_failures(&mut self) {
        self.parts.settings.tests.accepts_known_failures = true;
    }

    pub fn set_check(&mut self, command: String) {
        self.parts.settings.check = Some(command);
    }

    /// The text of the model `script/FILE`, by the [`ModelName::id`] of a task's model.
    pub fn script(&self, file: &str) -> Option<&str> {
        self.parts.scripts.get(file).map(String::as_str)
    }

    /// The same plan with one script in place of every model, and with no wait for a person's approval.
    pub fn scripted(mut self, text: String) -> Result<Self, PlanError> {
        script_bytes(text.len())?;
        let script = ModelName::script("replay")?;
        self.parts.scripts = BTreeMap::from([(script.id().to_owned(), text)]);
        for task in &mut self.parts.tasks {
            if let Action::Prompt { model, .. } = &mut task.action {
                *model = script.clone();
            }
            task.review = task.review.take().and(Some(script.clone()));
        }
        if let Some(planning) =
            self.parts.planning.as_mut().filter(|it| it.approver == Approver::Person)
        {
            planning.approver = Approver::Advance;
        }
        self.parts.roles.values_mut().for_each(|role| role.model = None);
        let supervisor = &mut self.parts.settings.supervisor;
        supervisor.model = supervisor.model.take().and(Some(script));
        supervisor.supervisor_model = None;
        supervisor.review_model = None;
        supervisor.reviewer = None;
        Ok(self)
    }
}

pub fn task_count(count: usize) -> Result<(), PlanError> {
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

pub fn script_bytes(total: usize) -> Result<(), PlanError> {
    if total > MAX_SCRIPT_BYTES {
        return Err(PlanError::new(
            "the plan's scripts are over 4 MiB in all",
            "use fewer or shorter scripts",
        ));
    }
    Ok(())
}

pub fn prompt(text: &str) -> Result<String, PlanError> {
    if text.trim().is_empty() {
        return Err(PlanError::new("the prompt is empty", "say what the agent is to do"));
    }
    Ok(text.to_owned())
}
