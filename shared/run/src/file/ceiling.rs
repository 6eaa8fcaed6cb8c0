//! Reads a team's server's config files, which have the keys of a user's.

use std::path::PathBuf;
use std::time::Duration;

use withy_policy::Source as Origin;

use super::keys::Section;
use super::layers::Layers;
use super::source::Source;
use super::table::Table;
use super::{is_present, syntax};
use crate::error::quote;
use crate::{Ceiling, Limits, PlanError};

/// What a repository's own work needs, of which a server knows nothing.
const PLANS_OWN: [&str; 15] = [
    "agent",
    "agents",
    "check",
    "check_retries",
    "fallback",
    "fix",
    "merge",
    "models",
    "review",
    "setup",
    "shell",
    "supervisor_model",
    "tools",
    "worker",
    "worktree",
];
const LONGEST: Duration = Duration::from_hours(7 * 24);

impl Ceiling {
    /// Reads those of `files` that exist, each over those before it. A limit that none of them sets is no ceiling.
    pub fn load(files: &[PathBuf]) -> Result<Self, PlanError> {
        let mut layers = Layers::default();
        (layers.settings.parallel, layers.settings.permissions.expiry) = (usize::MAX, LONGEST);
        layers.settings.limits = Limits {
            max_turns: u32::MAX,
            timeout: LONGEST,
            repairs: u32::MAX,
            summary_chars: usize::MAX,
            max_file_mib: u32::MAX,
            max_new_files: u32::MAX,
            max_subagents: u32::MAX,
            subagent_depth: u32::MAX,
            context_tokens: None,
        };
        let origin = Origin { name: "the server".to_owned(), anchor: None };
        for file in files.iter().filter(|file| is_present(file)) {
            syntax::parse(&Source::read(file, None)?, Section::Config, |table| {
                refuse_misfits(table)?;
                layers.apply(table, &origin)
            })?;
        }
        if let Some(hook) =
            layers.settings.hooks.iter().find(|hook| hook.command.contains("CLAUDE_PROJECT_DIR"))
        {
            let cause = format!(
                "the server's hook {} would run a file that plans and agents can change",
                quote(&hook.command)
            );
            return Err(PlanError::new(
                cause,
                "put its script in the workers' image, and name it by its full path",
            ));
        }
        let model = layers.model(None).map(|model| model.name.clone());
        layers.settings.supervisor.replans = layers.staff.replans.unwrap_or(u32::MAX);
        Ok(Self { model, settings: layers.into_settings() })
    }
}

fn refuse_misfits(table: &Table<'_>) -> Result<(), PlanError> {
    if let Some((key, value)) = PLANS_OWN.iter().find_map(|key| Some((key, table.get(key)?))) {
        let cause = format!("`{key}` does not belong in a server's config");
        return Err(
            value.blame(PlanError::new(cause, "move it to the repository's .withy/config.toml"))
        );
    }
    let Some(sandbox) = table.group("sandbox", Section::Sandbox)? else { return Ok(()) };
    let misfits = [
        ("enabled", "a server's sandbox is always on"),
        ("accept_gaps", "a server asks nobody about its sandbox"),
    ];
    match misfits.into_iter().find_map(|(key, cause)| Some((key, cause, sandbox.get(key)?))) {
        Some((key, cause, value)) => {
            Err(value.blame(PlanError::new(cause, format!("remove `{key}`"))))
        }
        None => Ok(()),
    }
}
