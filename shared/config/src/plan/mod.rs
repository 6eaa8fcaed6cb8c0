//! Makes a plan of the layers and the tasks.

mod resolver;
mod scripts;
mod tasks;

use withy_run::limits::REPLANS;
use withy_run::plan::Parts;
use withy_run::{Plan, PlanError, Settings};

pub use self::resolver::Resolver;
pub use self::tasks::{id, trimmed};
use crate::keys::File;
use crate::layers::Layers;
use crate::roles::Roles;
use crate::skills::Skills;
use crate::sources::Sources;

/// Builds the plan. `file` has the tasks, or is `None` if the supervisor is to plan them.
pub fn assemble(
    goal: Option<String>,
    file: Option<&File>,
    mut layers: Layers,
    sources: &Sources,
) -> Result<Plan, PlanError> {
    layers.apply_flags(&sources.flags)?;
    layers.closed.check(&layers.settings)?;
    refuse_unconfined_hooks(&layers.settings)?;
    layers.add_package_sources(sources)?;
    layers.add_skills(Skills::read(sources).found.into_values().collect())?;
    let planning = sources.goal.as_ref().map(|goal| goal.planning.clone());
    let replans = layers.replans.unwrap_or(if planning.is_some() { REPLANS.default } else { 0 });
    let mut resolver = Resolver::new(&layers, || Roles::read(sources));
    let tasks = file.map_or(Ok(Vec::new()), |file| tasks::read_all(file, &mut resolver))?;
    let supervisor = resolver.supervisor(&tasks, replans)?;
    let (roles, scripts) = resolver.finish();
    let settings = Settings { supervisor, ..layers.into_settings() };
    let plan = Plan::new(Parts { goal, tasks, settings, scripts, roles, planning });
    plan.map_err(|fault| tasks::locate(fault, file))?.priced()
}

/// Rejects untrusted hooks if the sandbox is off. They would run as the user, and skipping them would drop a guard.
fn refuse_unconfined_hooks(settings: &Settings) -> Result<(), PlanError> {
    match settings.hooks.iter().find(|hook| hook.is_untrusted && settings.sandbox.is_off) {
        Some(hook) => Err(PlanError::new(
            format!(
                "the hooks in {} are not trusted, so they run only in the sandbox, which is off",
                hook.source
            ),
            "read them, then agree with --trust; or leave the sandbox on",
        )),
        None => Ok(()),
    }
}
