//! Checks a client's plan by the same rules as a plan file, since the coordinator trusts no client.

use super::{Parts, goal, prompt, script_bytes, task_count};
use crate::error::{PlanError, quote};
use crate::{Action, ModelName, Plan, Scope, Task, command, label, limits};

impl Plan {
    /// Checks a plan that has arrived over gRPC. A stored plan was checked when it arrived, and is not checked again.
    pub fn checked(self) -> Result<Self, PlanError> {
        let mut parts = self.parts;
        let Parts { goal: text, tasks, settings, scripts, roles, planning } = &mut parts;
        script_bytes(scripts.values().map(String::len).sum())?;
        settings.check()?;
        if planning.is_none() {
            task_count(tasks.len())?;
        } else if !tasks.is_empty() || settings.supervisor.model.is_none() {
            return Err(PlanError::new(
                "a goal needs a model, and no tasks",
                "set `crew.model`, and leave `tasks` empty",
            ));
        } else {
            goal(text.as_deref().unwrap_or_default())?;
        }
        for task in tasks {
            task.check_values().map_err(|error| error.about(&format!("task `{}`", task.id)))?;
        }
        *roles = std::mem::take(roles).into_values().map(|it| (it.name.clone(), it)).collect();
        for turns in roles.values().filter_map(|role| role.max_turns) {
            limits::TASK.max_turns.check(turns)?;
        }
        let plan = Self::new(parts).map_err(|fault| fault.error)?;
        plan.check_names()?;
        plan.priced()
    }

    /// Checks that the plan includes every role, script and outside agent that it names.
    fn check_names(&self) -> Result<(), PlanError> {
        let missing = |what, name| Err(PlanError::missing(&format!("{what} {}", quote(name))));
        let settings = self.settings();
        let roles = self.tasks().iter().map(|task| &task.agent).chain([&settings.supervisor.agent]);
        if let Some(name) = roles.flatten().find(|name| !self.roles().contains_key(*name)) {
            return missing("the role", name.as_str());
        }
        for model in self.all_models() {
            model.to_string().parse::<ModelName>()?;
            if model.is_script() && self.script(model.id()).is_none() {
                return missing("the text of the script", model.id());
            }
            if let Some(name) = model.agent().filter(|it| settings.outside_agent(it).is_none()) {
                return missing("the agent", name);
            }
        }
        Ok(())
    }
}

impl Task {
    fn check_values(&mut self) -> Result<(), PlanError> {
        match &self.action {
            Action::Prompt { prompt: text, .. } => prompt(text)?,
            Action::Command { run } => command::required(run)?,
        };
        for scope in self.writes.iter().chain(&self.bounds) {
            Scope::new(scope.patterns().to_vec())?;
        }
        self.check = command::optional(self.check.as_deref().unwrap_or_default())?;
        self.worker.as_deref().map(label).transpose()?;
        self.budget.checked()?;
        self.limits.check()
    }
}
