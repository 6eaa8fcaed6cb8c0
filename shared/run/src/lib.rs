//! The types that every service shares: a run's [`Spec`] and [`Plan`], its statuses, [`Reason`]s and [`Usage`], a [`job`] and a
//! [`transcript`].
//!
//! Each has one conversion to and from proto, which only decodes. A plan that a client sends is then [`Plan::checked`], and a
//! stored one is not, so a stricter rule can't lock out an old run.
//!
//! This crate does no I/O, and knows nothing of the files that users write, of how a provider is called or of how a task runs.
//! From git and telemetry it takes only plain values, such as ids.

pub mod audit;
pub mod budget;
pub mod command;
mod effort;
pub mod error;
mod hosts;
mod id;
pub mod job;
pub mod limits;
pub mod markdown;
pub mod message;
mod model;
pub mod plan;
pub mod proof;
mod reason;
pub mod role;
mod schedule;
mod scope;
pub mod settings;
mod spec;
mod status;
pub mod transcript;
mod usage;
mod wire;
pub mod words;

pub use budget::Budget;
pub use effort::Effort;
pub use error::PlanError;
pub use hosts::{Host, HostPattern};
pub use id::{RunId, TaskId, new_id};
pub use limits::Limits;
pub use model::ModelName;
pub use plan::{
    Action, Approver, Ceiling, EarlierRun, Overlap, Plan, Planning, Proposal, Round, Task,
    WHY_WIDEN, WIDEN_WRITES, check_graph, is_ci_definition, is_setting,
};
pub use reason::{Amount, Cause, NoAnswer, Pause, Reason, Warning, way_on};
pub use role::{EXPLORER, REVIEWER, Role};
pub use schedule::Schedule;
pub use scope::Scope;
pub use settings::outside::{AgentKind, OutsideAgent};
pub use settings::permissions::Permissions;
pub use settings::price::{Price, Tier};
pub use settings::provider::Provider;
pub use settings::sandbox::SandboxSettings;
pub use settings::testing::{Proving, TestSettings};
pub use settings::tools::{McpServer, RecordedCall, Search, Skill, StandIn, ToolSettings, expand};
pub use settings::{Regenerate, Services, Settings, SupervisorSettings, label};
pub use spec::{Hosting, Spec};
pub use status::{Duty, RunStatus, TaskStatus};
pub use usage::Usage;
pub use withy_proto::v1::{Change, PullRequest};
pub use words::Names;

/// The activity of a task whose job has no worker yet.
pub const WAITING_FOR_A_WORKER: &str = "waiting for a worker";
