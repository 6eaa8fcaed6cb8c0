//! Reads the files that users write: plans, config, Claude Code's settings, roles, skills and instructions.
//!
//! [`load`] merges them with the flags into a checked `Plan`, and [`privileges`] lists what a project's files may do only
//! once the user trusts them.
//!
//! This crate knows nothing of git, how a provider is called or how a task runs, and it reads no environment variable:
//! its caller says where the files are.
//!
//! To add a task's limit, give it a row in `withy_run::limits` and a field in `plan.proto`. Any other key is a field in
//! `keys/`, which `layers/` applies, through the `Gate` if it needs trust.

mod background;
mod claude;
mod draft;
mod file;
mod forges;
#[cfg(fuzzing)]
pub mod fuzz;
mod instructions;
mod keys;
mod layers;
mod load;
mod markdown;
mod mcp;
mod plan;
mod roles;
mod server;
mod skills;
mod sources;
#[cfg(test)]
mod tests;
mod trust;

pub use background::{Background, ScheduledLoop, load_background};
pub use claude::{claude_settings, is_project_file};
pub use draft::Draft;
pub use file::{read_input, read_text};
pub use forges::{ForgeKind, ForgeSettings};
pub use instructions::{Instruction, InstructionFiles, InstructionLoader};
pub use keys::{MAX_ROUNDS, schema};
pub use load::{
    default_model, load, load_roles, load_settings, parse_plan, privileges, settings_warnings,
};
pub use roles::{RoleFile, Roles};
pub use server::load_ceiling;
pub use sources::{Flags, Goal, Sources, Suggestion};
pub use trust::{INCLUDE_LIST, PROJECT_CONFIG, Privilege};
