//! Gives tasks their roles and models, and gathers what a plan must carry for that.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use withy_run::error::quote;
use withy_run::plan::review_model;
use withy_run::{Limits, ModelName, PlanError, REVIEWER, Role, SupervisorSettings, Task};

use super::scripts::Scripts;
use crate::file::Place;
use crate::layers::{Layers, NamedModel, Review};
use crate::roles::{RoleFile, Roles};

pub struct Resolver<'a> {
    pub layers: &'a Layers,
    /// Most plans name no role, and need not wait for hundreds of files to be read.
    files: LazyCell<Roles, Box<dyn FnOnce() -> Roles + 'a>>,
    roles: BTreeMap<String, Role>,
    scripts: Scripts,
}

impl<'a> Resolver<'a> {
    pub fn new(layers: &'a Layers, load: impl FnOnce() -> Roles + 'a) -> Self {
        Self {
            layers,
            files: LazyCell::new(Box::new(load)),
            roles: BTreeMap::new(),
            scripts: Scripts::default(),
        }
    }

    pub fn role(&mut self, (name, place): &(String, Place)) -> Result<Role, PlanError> {
        if !self.roles.contains_key(name) {
            let file = self.files.find(name).map_err(|error| place.blame(error))?.clone();
            self.add(file)?;
        }
        Ok(self.roles[name].clone())
    }

    /// Picks an agent's model from `own`, its role and the layers, or `None` if there is none. The outside agent `outside` does
    /// the work, unless it can't use that model.
    pub fn model(
        &mut self,
        own: Option<&NamedModel>,
        role: Option<&Role>,
        outside: Option<&ModelName>,
    ) -> Result<Option<ModelName>, PlanError> {
        let layers = self.layers;
        let of_role = role.and_then(|role| role.model.clone()).filter(|_| own.is_none());
        let is_asked_for = outside.is_none() || own.is_some() || layers.is_model_forced();
        let named = match of_role {
            Some(model) => Some(model),
            None => layers
                .model(own)
                .filter(|_| is_asked_for)
                .map(|model| self.scripts.resolve(model))
                .transpose()?,
        };
        Ok(outside.map(|outside| layers.settings.choose_model(outside, named.as_ref())).or(named))
    }

    /// The model that reviews the work of `maker`, if one does.
    pub fn reviewer(
        &mut self,
        review: &Review,
        maker: &ModelName,
    ) -> Result<Option<ModelName>, PlanError> {
        if !review.is_on {
            return Ok(None);
        }
        self.role(&(REVIEWER.to_owned(), Place::Given("`review`")))?;
        // An outside agent that was chosen for one task may not suit a review, so prefer the run's usual model.
        let usual = match maker.agent() {
            Some(_) => self.usual()?,
            None => None,
        };
        let named = self.named(review.model.as_ref())?;
        let named = review_model(named.as_ref(), &self.roles);
        Ok(Some(self.layers.settings.choose_model(usual.as_ref().unwrap_or(maker), named)))
    }

    /// The settings for the agents that the run adds to `tasks`. If `tasks` is empty, the supervisor must plan them.
    pub fn supervisor(
        &mut self,
        tasks: &[Task],
        replans: u32,
    ) -> Result<SupervisorSettings, PlanError> {
        let models = &self.layers.models;
        // Check the role first, so that a mistyped agent is not reported as a missing model.
        if let Some(role) = self.layers.usual_role().filter(|_| tasks.is_empty()) {
            self.role(role)?;
        }
        let mut own = SupervisorSettings {
            review: models.review.is_on,
            skips_last_review: self.layers.skips_last_review,
            ..SupervisorSettings::default()
        };
        if tasks.is_empty() || replans > 0 {
            own.supervisor_model = self.named(models.supervisor.as_ref())?;
            let of_others =
                || own.supervisor_model.as_ref().or(tasks.iter().find_map(Task::model)).cloned();
            own.model = self.usual()?.or_else(of_others);
            let model =
                own.model.as_ref().ok_or_else(|| no_model("the supervisor needs a model"))?;
            self.reviewer(&models.review, model)?;
            own.review_model = self.named(models.review.model.as_ref().filter(|_| own.review))?;
            let role = self.layers.usual_role().map(|role| self.role(role)).transpose()?;
            own.agent = role.map(|role| role.name);
            own.replans = replans;
        }
        if own.model.is_some() || tasks.iter().any(|task| task.model().is_some()) {
            own.reviewer = self.named(models.review.model.as_ref())?;
        }
        // Load every role, since it is not known yet which a supervisor or an agent will ask for.
        if own.model.is_some() || self.roles.values().any(Role::delegates) {
            for file in self.files.iter().cloned().collect::<Vec<_>>() {
                self.add(file)?;
            }
        }
        if let Some(model) =
            own.reviewer.is_none().then(|| self.roles.get(REVIEWER)?.model.as_ref()).flatten()
        {
            own.reviewer = own
                .model
                .as_ref()
                .map(|usual| self.layers.settings.choose_model(usual, Some(model)));
        }
        Ok(own)
    }

    /// The roles and the scripts' texts.
    pub fn finish(self) -> (BTreeMap<String, Role>, BTreeMap<String, String>) {
        (self.roles, self.scripts.into_texts())
    }

    /// The file's role, with its model alias resolved and its turns capped at the user's limit.
    pub fn resolve(
        &mut self,
        RoleFile { mut role, model, .. }: RoleFile,
    ) -> Result<Role, PlanError> {
        if let Some(word) = model.filter(|_| !self.layers.is_model_forced()) {
            role.model = self.meant_by(&word)?;
            if role.model.is_none() {
                let word = quote(&word);
                role.warnings.push(format!(
                    "its model {word} is not in `[models]`, so it gets the run's model"
                ));
            }
        }
        let allowed = self.layers.settings.limits.max_turns;
        if allowed != Limits::default().max_turns {
            role.max_turns = role.max_turns.map(|turns| turns.min(allowed));
        }
        Ok(role)
    }

    fn add(&mut self, file: RoleFile) -> Result<(), PlanError> {
        let role = self.resolve(file)?;
        self.roles.insert(role.name.clone(), role);
        Ok(())
    }

    fn named(&mut self, model: Option<&NamedModel>) -> Result<Option<ModelName>, PlanError> {
        model.map_or(Ok(None), |model| {
            self.model(Some(model), None, self.layers.usual_agent().as_ref())
        })
    }

    fn usual(&mut self) -> Result<Option<ModelName>, PlanError> {
        self.model(None, None, self.layers.usual_agent().as_ref())
    }

    fn meant_by(&mut self, word: &str) -> Result<Option<ModelName>, PlanError> {
        if let Some(model) = self.layers.models.aliases.get(&word.to_lowercase()) {
            return self.scripts.resolve(model).map(Some);
        }
        let is_anthropics =
            self.layers.model(None).is_some_and(|model| model.name.provider() == "anthropic");
        let name = if is_anthropics && word.starts_with("claude-") {
            format!("anthropic/{word}")
        } else {
            word.to_owned()
        };
        // No scripted models: an agent file must not make withy read a file of its choosing.
        Ok(ModelName::typed(&name).ok().filter(|model| !model.is_script()))
    }
}

/// The error for when no model is available. `need` starts the message, and says who needs one.
pub fn no_model(need: &str) -> PlanError {
    PlanError::new(
        format!("{need}, but no model is named and no API key is set"),
        "set ANTHROPIC_API_KEY or OPENAI_API_KEY, name a model with `--model` or `model = \"PROVIDER/ID\"`, or use \
         `--agent claude` or `--agent codex`",
    )
}
