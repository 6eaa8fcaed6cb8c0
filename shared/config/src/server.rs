//! Reads the config files of a team's server, which use the same keys as a user's.

use std::path::PathBuf;

use withy_policy::Source as Origin;
use withy_run::error::quote;
use withy_run::limits::Quantity;
use withy_run::{Ceiling, Limits, PlanError};

use crate::file::{Source, is_present};
use crate::keys::{File, Kind};
use crate::layers::Layers;
use crate::trust::Gate;

/// Reads the `files` that exist, each overriding those before it. A limit that none of them sets is unlimited.
pub fn load_ceiling(files: &[PathBuf]) -> Result<Ceiling, PlanError> {
    let mut layers = Layers::default();
    layers.settings.limits = Limits::UNLIMITED;
    layers.settings.parallel = Quantity::UNLIMITED;
    layers.settings.permissions.expiry = Quantity::UNLIMITED;
    let origin = Origin { name: "the server".to_owned(), anchor: None };
    for path in files.iter().filter(|path| is_present(path)) {
        let file = File::parse(Source::read(path, None)?, Kind::Server)?;
        refuse_sandbox_switches(&file)?;
        layers.apply(&file, &origin, &mut Gate::open())?;
    }
    let mut hooks = layers.settings.hooks.iter();
    if let Some(hook) = hooks.find(|hook| hook.command.contains("CLAUDE_PROJECT_DIR")) {
        return Err(PlanError::new(
            format!(
                "the server's hook {} would run a file that plans and agents can change",
                quote(&hook.command)
            ),
            "put its script in the workers' image, and name it by its full path",
        ));
    }
    let model = layers.model(None).map(|model| model.name.clone());
    layers.settings.supervisor.replans = layers.replans.unwrap_or(Quantity::UNLIMITED);
    Ok(Ceiling { model, settings: layers.into_settings() })
}

fn refuse_sandbox_switches(File { source, keys }: &File) -> Result<(), PlanError> {
    for (key, value, cause) in [
        ("enabled", &keys.sandbox.enabled, "a server's sandbox is always on"),
        ("accept_gaps", &keys.sandbox.accept_gaps, "a server never asks about gaps in its sandbox"),
    ] {
        if let Some(value) = value {
            return Err(source.blame(value, PlanError::new(cause, format!("remove `{key}`"))));
        }
    }
    Ok(())
}
