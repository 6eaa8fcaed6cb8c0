//! Settings, built up by applying each layer over the weaker ones.

use super::Flags;
use super::keys::Section;
use super::source::Place;
use super::table::{Table, Value};
use crate::{Limits, ModelName, PlanError, Settings, limits, plan};

/// What the layers so far add up to.
#[derive(Default)]
pub(super) struct Layers {
    pub settings: Settings,
    model: Option<NamedModel>,
    /// The model of `--model`, which beats even a task's own.
    forced_model: Option<NamedModel>,
}

/// A model with the place that names it, which is what a script's path is relative to.
pub(super) struct NamedModel {
    pub name: ModelName,
    pub place: Place,
}

impl Layers {
    pub fn with_default_model(name: Option<&str>) -> Result<Self, PlanError> {
        let model = name.map(|name| NamedModel::given_as("the default model", name)).transpose()?;
        Ok(Self { model, ..Self::default() })
    }

    /// Applies the top level of a config file or a plan.
    pub fn apply(&mut self, table: &Table<'_>) -> Result<(), PlanError> {
        let Settings { check, parallel, limits } = &mut self.settings;
        table.set("model", &mut self.model, |value| NamedModel::read(value).map(Some))?;
        table.set("check", check, |value| value.text(plan::optional_command))?;
        table.set("parallel", parallel, |value| value.integer(limits::parallel))?;
        apply_limits(table, limits)
    }

    pub fn apply_flags(
        &mut self,
        Flags { model, parallel, check }: &Flags,
    ) -> Result<(), PlanError> {
        self.forced_model =
            model.as_deref().map(|name| NamedModel::given_as("--model", name)).transpose()?;
        if let Some(parallel) = *parallel {
            let number = i64::try_from(parallel).unwrap_or(i64::MAX);
            self.settings.parallel =
                limits::parallel(number).map_err(|error| error.about("--parallel"))?;
        }
        if let Some(check) = check {
            self.settings.check =
                plan::optional_command(check).map_err(|error| error.about("--check"))?;
        }
        Ok(())
    }

    /// The model of a task that names `own`.
    pub fn model<'a>(&'a self, own: Option<&'a NamedModel>) -> Option<&'a NamedModel> {
        self.forced_model.as_ref().or(own).or(self.model.as_ref())
    }
}

impl NamedModel {
    pub fn read(value: &Value<'_>) -> Result<Self, PlanError> {
        Ok(Self { name: value.text(str::parse)?, place: value.place() })
    }

    fn given_as(subject: &'static str, name: &str) -> Result<Self, PlanError> {
        let place = Place::Given(subject);
        Ok(Self { name: name.parse().map_err(|error| place.blame(error))?, place })
    }
}

/// Applies the `limits` of `parent`, key by key.
pub(super) fn apply_limits(parent: &Table<'_>, limits: &mut Limits) -> Result<(), PlanError> {
    let Some(table) = parent.get("limits") else { return Ok(()) };
    let table = table.table(Section::Limits)?;
    let Limits { max_turns, timeout, repairs, summary_chars } = limits;
    table.set("max_turns", max_turns, |value| value.integer(limits::max_turns))?;
    table.set("timeout", timeout, |value| value.duration(limits::timeout))?;
    table.set("repairs", repairs, |value| value.integer(limits::repairs))?;
    table.set("summary_chars", summary_chars, |value| value.integer(limits::summary_chars))
}
