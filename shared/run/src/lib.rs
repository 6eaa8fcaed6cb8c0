//! The files that users write, and the checked [`Plan`] that they add up to.
//!
//! [`load`] merges a plan file with config files and flags. A plan that arrives over gRPC passes the same checks, so
//! whoever holds a `Plan` can rely on it.
//!
//! This crate knows nothing of git, how a provider is called or how a task runs, and it reads no environment variable:
//! its caller says where the files are. It carries a scripted model's text without looking into it.
//!
//! To add a key, list it in `file/keys.rs`, read it in `file/layers.rs` or `file/tasks.rs`, and carry it in `wire/`.
//! The test `every_listed_key_is_read` keeps a key from being accepted and then ignored. A key that lets a
//! project reach beyond its worktrees also belongs in `file/trust.rs`.

mod budget;
mod ceiling;
mod crew;
mod draft;
mod error;
pub mod excerpt;
mod file;
#[cfg(fuzzing)]
pub mod fuzz;
mod graph;
mod hosts;
mod id;
mod instructions;
mod limits;
mod markdown;
pub mod message;
mod model;
mod outside;
mod overlap;
mod permissions;
mod plan;
mod price;
mod protected;
mod provider;
mod reason;
mod regenerate;
mod role;
mod sandbox;
mod schedule;
mod scope;
mod settings;
mod skills;
mod status;
#[cfg(test)]
mod tests;
mod text;
mod tools;
pub mod transcript;
mod usage;
mod wire;
pub mod words;

pub use budget::Budget;
pub use ceiling::Ceiling;
pub use crew::{Approver, EarlierRun, Planning, Round, SupervisorSettings};
pub use draft::{Draft, Proposal};
pub use error::PlanError;
pub use file::{
    Background, Flags, Goal, INCLUDE_LIST, MAX_ROUNDS, PROJECT_CONFIG, Privilege, SCHEMA,
    ScheduledLoop, Sources, Suggestion, claude_settings, default_model, is_project_file, load,
    load_background, load_roles, load_settings, privileges, settings_warnings,
};
pub use graph::check_graph;
pub use hosts::{Host, HostPattern};
pub use id::TaskId;
pub use instructions::{Instruction, InstructionFiles, InstructionLoader};
pub use limits::Limits;
pub use model::ModelName;
pub use outside::{AgentKind, OutsideAgent};
pub use overlap::Overlap;
pub use permissions::Permissions;
pub use plan::{Action, Plan, Task};
pub use price::Price;
pub use protected::is_setting;
pub use provider::Provider;
pub use reason::{Amount, Cause, Pause, Reason, Silence, Warning, way_on};
pub use regenerate::Regenerate;
pub use role::{EXPLORER, REVIEWER, Role, RoleFile, Roles};
pub use sandbox::SandboxSettings;
pub use schedule::Schedule;
pub use scope::Scope;
pub use settings::{Services, Settings, label};
pub use status::{Duty, RunStatus, TaskStatus};
pub use text::read_text;
pub use tools::{McpServer, RecordedCall, Search, Skill, StandIn, ToolSettings, expand};
pub use usage::Usage;
pub use words::Names;
