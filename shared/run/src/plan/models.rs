//! The models that a plan may call, and their prices.

use std::collections::BTreeMap;

use super::{Plan, Task};
use crate::settings::price;
use crate::{AgentKind, Budget, ModelName, PlanError};

impl Plan {
    /// The models that `task` may ask, in order: its own, then the fallbacks, each once.
    pub fn models_of<'a>(&'a self, task: &'a Task) -> Vec<&'a ModelName> {
        task.model().map(|model| self.with_fallbacks(model)).unwrap_or_default()
    }

    /// The models that must be reachable for `task` to land: its own, its reviewer's and `escalate`, with their fallbacks.
    pub fn models_for<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a ModelName> {
        task.model()
            .into_iter()
            .chain(self.test_reviewer(task))
            .chain(self.escalate(task))
            .flat_map(|model| self.with_fallbacks(model))
    }

    /// The model that takes over from `task`'s own. `None` for a script, since no model can continue from its turns.
    pub fn escalate(&self, task: &Task) -> Option<&ModelName> {
        task.model().filter(|own| !own.is_script()).and(self.parts.settings.escalate.as_ref())
    }

    /// The models that the supervisor and the tasks that it adds need, unless their roles have others.
    pub fn supervisor_models(&self) -> impl Iterator<Item = &ModelName> {
        let supervisor = &self.parts.settings.supervisor;
        let models = [&supervisor.model, &supervisor.supervisor_model, &supervisor.review_model];
        let reviewer = supervisor.model.as_ref().and(supervisor.reviewer.as_ref());
        models
            .into_iter()
            .flatten()
            .chain(reviewer)
            .chain(
                supervisor
                    .model
                    .as_ref()
                    .filter(|it| !it.is_script())
                    .and(self.parts.settings.escalate.as_ref()),
            )
            .flat_map(|model| self.with_fallbacks(model))
    }

    /// The models that must be reachable before a run starts.
    pub fn needed_models(&self) -> impl Iterator<Item = &ModelName> {
        self.parts
            .tasks
            .iter()
            .flat_map(|task| self.models_for(task))
            .chain(self.supervisor_models())
    }

    /// Every model that the run might call.
    pub(super) fn all_models(&self) -> impl Iterator<Item = &ModelName> {
        let of_roles = self.parts.roles.values().filter_map(|role| role.model.as_ref());
        self.needed_models().chain(of_roles.flat_map(|model| self.with_fallbacks(model)))
    }

    fn with_fallbacks<'a>(&'a self, model: &'a ModelName) -> Vec<&'a ModelName> {
        let mut models = vec![model];
        for fallback in &self.parts.settings.fallback {
            if !model.is_script() && model.agent().is_none() && !models.contains(&fallback) {
                models.push(fallback);
            }
        }
        models
    }

    /// Fails if a dollar limit could not be enforced with `budget` as the run's budget, because a model has no price.
    pub fn check_prices(&self, budget: Budget) -> Result<(), PlanError> {
        let unpriced = (self.parts.tasks.iter())
            .filter(|task| budget.max_usd.or(task.budget.max_usd).is_some())
            .flat_map(|task| self.models_for(task))
            .chain(self.supervisor_models().filter(|_| budget.max_usd.is_some()))
            .find_map(|model| self.unpriced(model));
        unpriced.map_or(Ok(()), Err)
    }

    /// The error if `model` can't be priced. An outside agent's own choice is learned from the gateway or Claude Code's output.
    fn unpriced(&self, model: &ModelName) -> Option<PlanError> {
        if let Some(model) = model.served() {
            return self
                .parts
                .settings
                .price(&model.to_string())
                .is_none()
                .then(|| price::unknown(&model));
        }
        let agent = self.parts.settings.agent_of(model)?;
        let cause =
            "a limit in dollars can't be enforced, since Codex does not say which model it uses";
        (agent.login && agent.kind == AgentKind::Codex)
            .then(|| PlanError::new(cause, "name its model, or use `limits.max_tokens`"))
    }

    /// Copies the price of each model into the settings, and checks that every dollar limit can be enforced.
    pub fn priced(mut self) -> Result<Self, PlanError> {
        let prices: BTreeMap<_, _> = self
            .all_models()
            .filter_map(|model| Some(model.served()?.to_string()))
            .filter_map(|name| self.parts.settings.price(&name).map(|price| (name, price)))
            .collect();
        self.parts.settings.prices.extend(prices);
        self.check_prices(self.parts.settings.budget)?;
        Ok(self)
    }
}
