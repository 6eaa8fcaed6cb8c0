//! Gives tasks their roles and models, and gathers what a plan must carry for that.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::layers::{Layers, NamedModel};
use super::scripts::Scripts;
use super::source::Place;
use super::staff::Review;
use crate::error::quote;
use crate::role::{REVIEWER, RoleFile, Roles};
use crate::{Limits, ModelName, PlanError, Role, SupervisorSettings, Task, crew};

pub(super) struct Casting<'a> {
    pub layers: &'a Layers,
    /// Most plans name no role, and need not wait for hundreds of files to be read.
    files: LazyCell<Roles, Box<dyn FnOnce() -> Roles + 'a>>,
    roles: BTreeMap<String, Role>,
    scripts: Scripts,
}

impl<'a> Casting<'a> {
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

    /// The model of an agent with this role that names `own`, if any layer has one. `outside` does the work, unless
    /// the model is one that it can't use.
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
        Ok(outside.map(|outside| layers.settings.recast(outside, named.as_ref())).or(named))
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
        // An outside agent that was chosen for one task may be no reviewer.
        let usual = match maker.agent() {
            Some(_) => self.usual()?,
            None => None,
        };
        let named = self.named(review.model.as_ref())?;
        let named = crew::review_model(named.as_ref(), &self.roles);
        Ok(Some(self.layers.settings.recast(usual.as_ref().unwrap_or(maker), named)))
    }

    /// What holds for the agents that the run adds to `tasks`. With none of those, the supervisor must make them.
    pub fn crew(&mut self, tasks: &[Task], replans: u32) -> Result<SupervisorSettings, PlanError> {
        let staff = &self.layers.staff;
        // A mistyped agent must not pass for a missing model.
        if let Some(role) = self.layers.usual_role().filter(|_| tasks.is_empty()) {
            self.role(role)?;
        }
        let mut crew =
            SupervisorSettings { review: staff.review.is_on, ..SupervisorSettings::default() };
        if tasks.is_empty() || replans > 0 {
            crew.supervisor_model = self.named(staff.supervisor_model.as_ref())?;
            let of_others =
                || crew.supervisor_model.as_ref().or(tasks.iter().find_map(Task::model)).cloned();
            crew.model = self.usual()?.or_else(of_others);
            let model = crew
                .model
                .as_ref()
                .ok_or_else(|| super::tasks::no_model("the supervisor needs a model"))?;
            self.reviewer(&staff.review, model)?;
            crew.review_model = self.named(staff.review.model.as_ref().filter(|_| crew.review))?;
            let role = self.layers.usual_role().map(|role| self.role(role)).transpose()?;
            crew.agent = role.map(|role| role.name);
            crew.replans = replans;
        }
        // Which roles a supervisor or an agent will ask for is not known yet.
        if crew.model.is_some() || self.roles.values().any(Role::delegates) {
            for file in self.files.iter().cloned().collect::<Vec<_>>() {
                self.add(file)?;
            }
        }
        Ok(crew)
    }

    /// The roles and the scripts' texts.
    pub fn finish(self) -> (BTreeMap<String, Role>, BTreeMap<String, String>) {
        (self.roles, self.scripts.into_texts())
    }

    /// A role with the model that its file's word stands for, and no more turns than the user allows.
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
        if let Some(model) = self.layers.staff.aliases.get(&word.to_lowercase()) {
            return self.scripts.resolve(model).map(Some);
        }
        let is_anthropics =
            self.layers.model(None).is_some_and(|model| model.name.provider() == "anthropic");
        let name = if is_anthropics && word.starts_with("claude-") {
            format!("anthropic/{word}")
        } else {
            word.to_owned()
        };
        // An agent file must not have withy read a file of its choosing.
        Ok(ModelName::typed(&name).ok().filter(|model| !model.is_script()))
    }
}
