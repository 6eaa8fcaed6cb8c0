//! The settings that say who gets the user's code: the models, the default agent and the reviewer.

use std::collections::BTreeMap;
use std::sync::Arc;

use withy_run::settings::{outside, provider};
use withy_run::{ModelName, Plan, PlanError};

use super::Layers;
use crate::file::{Place, Source};
use crate::keys::{At, File, ReviewKey};
use crate::trust::Gate;

const SENDS: &str = "send your code and prompts to";
const EARLIER: Place = Place::Given("the earlier run");

#[derive(Clone, Default)]
pub struct Models {
    /// The default model of the provider whose API key is set.
    default: Option<NamedModel>,
    model: Option<NamedModel>,
    /// The model of `--model`, which beats even a task's own.
    pub(super) forced: Option<NamedModel>,
    pub supervisor: Option<NamedModel>,
    pub review: Review,
    /// The models that agent files name by a word, such as `sonnet`. The words are in lower case.
    pub aliases: BTreeMap<String, NamedModel>,
    /// The outside agent or the role of the tasks that name none.
    pub(super) agent: Option<(String, Place)>,
}

#[derive(Clone, Default)]
pub struct Review {
    pub is_on: bool,
    pub model: Option<NamedModel>,
}

/// A model with the place that names it, which is what a script's path is relative to.
#[derive(Clone)]
pub struct NamedModel {
    pub name: ModelName,
    pub place: Place,
}

impl Models {
    pub fn new(default: Option<&str>) -> Result<Self, PlanError> {
        let default = default.map(|name| NamedModel::given_as("the default model", name));
        Ok(Self { default: default.transpose()?, ..Self::default() })
    }

    pub(super) fn inherit(&mut self, earlier: &Plan) {
        // A scripted model is not inherited, since the earlier run's path to its file may not be valid here.
        let inherit = |own: &mut Option<NamedModel>, model: Option<&ModelName>| {
            if let Some(name) = model.and_then(ModelName::served) {
                *own = Some(NamedModel { name, place: EARLIER });
            }
        };
        let theirs = &earlier.settings().supervisor;
        let of_tasks = earlier.tasks().iter().find_map(|task| task.model());
        inherit(&mut self.model, theirs.model.as_ref().or(of_tasks));
        inherit(&mut self.supervisor, theirs.supervisor_model.as_ref());
        inherit(&mut self.review.model, theirs.review_model.as_ref());
        self.review.is_on |= theirs.review;
        let outside = theirs.model.as_ref().and_then(ModelName::agent);
        if let Some(name) = outside.or(theirs.agent.as_deref()) {
            self.agent = Some((name.to_owned(), EARLIER));
        }
    }
}

impl Layers {
    pub(super) fn apply_models(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        let File { source, keys } = file;
        let own = &mut self.models;
        let review = own.review.with(source, &keys.review)?;
        for (setting, new, own) in [
            ("model", NamedModel::of_key(source, &keys.model)?, &mut own.model),
            (
                "supervisor_model",
                NamedModel::of_key(source, &keys.supervisor_model)?,
                &mut own.supervisor,
            ),
            ("review", review.model, &mut own.review.model),
        ] {
            let Some(new) = new else { continue };
            if new.is_same(own.as_ref()) || gate.allows(setting, SENDS, &new.name) {
                *own = Some(new);
            }
        }

        let mut aliases = BTreeMap::new();
        for (word, name) in &keys.models {
            aliases.insert(word.to_lowercase(), NamedModel::at(name, source.place(name))?);
        }
        let changed = aliases.iter().filter(|(word, new)| !new.is_same(own.aliases.get(*word)));
        let lines = changed.map(|(word, model)| format!("{word} = {}", model.name));
        if gate.allows_all("models", "give roles these models", lines) {
            own.aliases.extend(aliases);
        }

        if let Some(list) = &keys.fallback {
            source.at(list, |list| provider::fallback_count(list.len()))?;
            let new = source.texts(list, provider::fallback)?;
            let added = new.iter().filter(|model| !self.settings.fallback.contains(model));
            if gate.allows_all("fallback", SENDS, added) {
                self.settings.fallback = new;
            }
        }

        if let Some(new) = source.text(&keys.escalate, provider::fallback)?
            && (self.settings.escalate.as_ref() == Some(&new)
                || gate.allows("escalate", SENDS, &new))
        {
            self.settings.escalate = Some(new);
        }
        if let Some(key) = &keys.agent {
            let is_same = key.trim() == own.agent.as_ref().map_or("", |(name, _)| name);
            if is_same || gate.allows("agent", "have the tasks done by", key.trim()) {
                own.agent = named(source, key);
            }
        }

        let turns_off = own.review.is_on && !review.is_on;
        if !turns_off || gate.allows("review", "turn off the review that you ask for", false) {
            own.review.is_on = review.is_on;
        }
        Ok(())
    }

    /// Whether `--model` has been given, which leaves no choice to a task or a role.
    pub fn is_model_forced(&self) -> bool {
        self.models.forced.is_some()
    }

    /// The model for a task: `--model`, else the task's `own`, else the config's, else the default.
    pub fn model<'a>(&'a self, own: Option<&'a NamedModel>) -> Option<&'a NamedModel> {
        self.models
            .forced
            .as_ref()
            .or(own)
            .or(self.models.model.as_ref())
            .or(self.models.default.as_ref())
    }

    /// The outside agent `name`, with the run's model if it can use that. Claude Code and Codex get only a model that was named.
    pub fn outside(&self, name: &str) -> ModelName {
        let has_own = self.settings.outside_agent(name).and_then(|it| it.kind.maker()).is_some();
        let named = if has_own {
            self.models.forced.as_ref().or(self.models.model.as_ref())
        } else {
            self.model(None)
        };
        let with_model = named.and_then(|model| self.settings.agent_with(name, &model.name));
        with_model.unwrap_or_else(|| ModelName::of_agent(name, None))
    }

    /// The outside agent of the tasks that name none.
    pub fn usual_agent(&self) -> Option<ModelName> {
        let (name, _) = self.models.agent.as_ref()?;
        self.settings.outside_agent(name).map(|_| self.outside(name))
    }

    /// The role of the tasks that name none.
    pub fn usual_role(&self) -> Option<&(String, Place)> {
        self.models.agent.as_ref().filter(|(name, _)| self.is_role(name))
    }

    /// Whether this value of `agent` names a role.
    pub fn is_role(&self, name: &str) -> bool {
        name != outside::BUILT_IN && self.settings.outside_agent(name).is_none()
    }
}

impl Review {
    /// These review settings, overridden by a layer's `review` key. `true` keeps a weaker layer's model.
    pub fn with(
        &self,
        source: &Arc<Source>,
        key: &Option<At<ReviewKey>>,
    ) -> Result<Self, PlanError> {
        let Some(key) = key else { return Ok(self.clone()) };
        Ok(match &**key {
            ReviewKey::Switch(is_on) => Self { is_on: *is_on, model: self.model.clone() },
            ReviewKey::Model(name) => {
                Self { is_on: true, model: Some(NamedModel::at(name, source.place(key))?) }
            }
        })
    }
}

impl NamedModel {
    pub fn of_key(
        source: &Arc<Source>,
        key: &Option<At<String>>,
    ) -> Result<Option<Self>, PlanError> {
        key.as_ref().map(|name| Self::at(name, source.place(name))).transpose()
    }

    pub(super) fn given_as(subject: &'static str, name: &str) -> Result<Self, PlanError> {
        Self::at(name, Place::Given(subject))
    }

    fn at(name: &str, place: Place) -> Result<Self, PlanError> {
        Ok(Self { name: ModelName::typed(name).map_err(|error| place.blame(error))?, place })
    }

    /// Whether both are the same model. Scripts are compared by their files too, since their names are relative paths.
    fn is_same(&self, other: Option<&Self>) -> bool {
        let file = |model: &Self| model.place.resolve(model.name.id()).ok();
        other.is_some_and(|other| {
            other.name == self.name && (!self.name.is_script() || file(other) == file(self))
        })
    }
}

/// An agent's or a role's name, with its place. `None` if it is blank, which is how a layer turns off an inherited one.
pub fn named(source: &Arc<Source>, key: &At<String>) -> Option<(String, Place)> {
    Some((key.trim().to_owned(), source.place(key))).filter(|(name, _)| !name.is_empty())
}
