//! Reads the settings that say who works: the default role, the reviewer, the supervisor and the models' aliases.

use std::collections::BTreeMap;

use super::keys::Section;
use super::layers::NamedModel;
use super::source::Place;
use super::table::{Table, Value};
use crate::{ModelName, PlanError, SupervisorSettings, limits};

#[derive(Clone, Default)]
pub(super) struct Staff {
    /// The outside agent or the role of the tasks that name none.
    pub agent: Option<(String, Place)>,
    pub review: Review,
    pub supervisor_model: Option<NamedModel>,
    pub replans: Option<u32>,
    /// The models that agent files name by a word, such as `sonnet`. The words are in lower case.
    pub aliases: BTreeMap<String, NamedModel>,
}

#[derive(Clone, Default)]
pub(super) struct Review {
    pub is_on: bool,
    pub model: Option<NamedModel>,
}

impl Staff {
    /// Applies the top level of a config file or a plan.
    pub fn apply(&mut self, table: &Table<'_>) -> Result<(), PlanError> {
        table.set("agent", &mut self.agent, agent)?;
        self.review.apply(table)?;
        table.set("supervisor_model", &mut self.supervisor_model, |value| {
            NamedModel::read(value).map(Some)
        })?;
        if let Some(limits) = table.group("limits", Section::Limits)? {
            limits.set("replans", &mut self.replans, |value| {
                value.integer(limits::replans).map(Some)
            })?;
        }
        for (alias, model) in
            table.get("models").map(|all| all.entries()).transpose()?.unwrap_or_default()
        {
            self.aliases.insert(alias.to_lowercase(), NamedModel::read(&model)?);
        }
        Ok(())
    }

    /// `was_goal` tells a `replans` of 0 that was chosen from a plan file's default.
    pub fn inherit(&mut self, earlier: &SupervisorSettings, was_goal: bool) {
        self.replans =
            Some(earlier.replans).filter(|count| was_goal || *count > 0).or(self.replans);
        // A script's file may have been anywhere.
        let model = |model: &Option<ModelName>| {
            model.as_ref().and_then(ModelName::served).as_ref().map(NamedModel::inherited)
        };
        let outside = earlier.model.as_ref().and_then(ModelName::agent).map(str::to_owned);
        let agent =
            outside.or(earlier.agent.clone()).map(|name| (name, Place::Given("the earlier run")));
        self.agent = agent.or(self.agent.take());
        self.supervisor_model = model(&earlier.supervisor_model).or(self.supervisor_model.take());
        self.review.is_on |= earlier.review;
        self.review.model = model(&earlier.review_model).or(self.review.model.take());
    }
}

impl Review {
    /// `review` is true, false or a model. True keeps the model of a weaker layer.
    pub fn apply(&mut self, table: &Table<'_>) -> Result<(), PlanError> {
        match table.get("review") {
            Some(value) if value.is_text() => {
                *self = Self { is_on: true, model: Some(NamedModel::read(&value)?) }
            }
            Some(value) => self.is_on = value.boolean()?,
            None => {}
        }
        Ok(())
    }
}

/// A blank name is none, which is how a layer turns off one that it inherits.
pub(super) fn agent(value: &Value<'_>) -> Result<Option<(String, Place)>, PlanError> {
    Ok(super::tasks::optional_text(value)?.map(|name| (name, value.place())))
}
