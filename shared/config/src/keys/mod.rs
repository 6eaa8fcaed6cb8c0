//! The keys of plan and config files, as serde types. The reader and the schema are both derived from them.
//!
//! A field's comment is its description in the schema.

// A key that nothing reads would be accepted, and then ignored.
#![deny(dead_code)]

mod forge;
mod limits;
mod misfit;
mod schema;
mod syntax;
mod tables;
mod task;
mod value;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use withy_run::limits::{CHECK_RETRIES, PARALLEL};
use withy_run::{Effort, PlanError, Proving};

pub use self::forge::{ForgeKeys, ForgeKind};
pub use self::limits::{LimitKeys, set_limit};
pub use self::misfit::Kind;
pub use self::schema::schema;
use self::schema::{MODEL, limit};
pub use self::syntax::parse;
use self::tables::{
    AgentKeys, HookEvents, MergeKeys, PermissionKeys, PriceKeys, ProviderKeys, SandboxKeys,
    SearchKeys, ServiceKeys, ToolKeys, WorktreeKeys,
};
pub use self::tables::{Shell, Unmatched};
pub use self::task::{DraftKeys, LoopKeys, MAX_ROUNDS, ProposalKeys, TaskKeys};
pub use self::value::{At, Number, ReviewKey, Table, Time};
use crate::file::Source;

/// A plan or a config file that has only known keys, each with a value of the right type.
pub struct File {
    pub source: Arc<Source>,
    pub keys: FileKeys,
}

impl File {
    pub fn parse(source: Arc<Source>, kind: Kind) -> Result<Self, PlanError> {
        Ok(Self { keys: parse(&source, kind)?, source })
    }
}

/// A config file has the same keys as a plan, but for `goal` and `task`. Only it has `forges`, `loop`, `notify`, `health_every`
/// and `memory_model`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "A withy plan or config file")]
pub struct FileKeys {
    /// The overall goal of the plan's tasks.
    pub goal: Option<String>,
    /// The tasks.
    #[serde(default)]
    #[schemars(length(max = withy_run::plan::MAX_TASKS))]
    pub task: Vec<At<Table<TaskKeys>>>,
    /// The default model, as PROVIDER/ID.
    #[schemars(pattern(MODEL))]
    pub model: Option<At<String>>,
    /// Maps the model aliases in agent files, such as `sonnet`, to models.
    #[serde(default)]
    #[schemars(extend("additionalProperties" = { "type": "string", "pattern": MODEL }))]
    pub models: BTreeMap<String, At<String>>,
    /// The default outside agent or role for tasks.
    pub agent: Option<At<String>>,
    /// Outside agents, by name.
    #[serde(default)]
    pub agents: BTreeMap<String, At<Table<AgentKeys>>>,
    /// True has a second agent review each task. A model's name also chooses the reviewer's model. The default is false.
    pub review: Option<At<ReviewKey>>,
    /// The supervisor's model. The default is `model`.
    #[schemars(pattern(MODEL))]
    pub supervisor_model: Option<At<String>>,
    /// The models to try when a task's model is unavailable.
    #[schemars(inner(pattern(MODEL)))]
    pub fallback: Option<At<Vec<At<String>>>>,
    /// The model that takes over once a task's first repair has failed.
    #[schemars(pattern(MODEL))]
    pub escalate: Option<At<String>>,
    /// The models' reasoning effort. The default is medium, and high for the supervisor and reviewers.
    pub effort: Option<Effort>,
    /// A command that prepares each worktree, such as by installing dependencies.
    pub setup: Option<At<String>>,
    /// A command that runs before each check, such as a formatter. Its changes land with the work.
    pub fix: Option<At<String>>,
    /// The command that must pass on the merged tree before work lands.
    pub check: Option<At<String>>,
    /// JUnit XML files that the check writes, if withy can't find them itself.
    pub test_reports: Option<Vec<At<String>>>,
    /// Tests that fail on the base, and that the run must make pass.
    pub must_pass: Option<At<Vec<At<String>>>>,
    /// True lets work land if the only failing tests already fail on the base.
    pub accept_known_failures: Option<bool>,
    /// False lets agents change tests and the check without review or approval. The default is true.
    pub guard: Option<bool>,
    /// Whether new tests are run against the base, and whether one must fail there. The default is "report".
    pub proof: Option<Proving>,
    /// False skips the final review of the result against the goal. The default is true.
    pub last_review: Option<bool>,
    /// How many times a failed check is retried.
    #[schemars(transform = limit(CHECK_RETRIES))]
    pub check_retries: Option<At<i128>>,
    /// The timeout for each of `setup`, `fix` and a check. The default is `limits.timeout`.
    pub check_timeout: Option<At<Time>>,
    /// How many tasks run at once.
    #[schemars(transform = limit(PARALLEL))]
    pub parallel: Option<At<i128>>,
    /// Commands that run on events such as an agent's tool calls.
    #[serde(default)]
    pub hooks: Table<HookEvents>,
    /// `max_tokens`, `max_usd`, `default_budget` and `replans` are for the whole run, and the rest for each task.
    #[serde(default)]
    pub limits: Table<LimitKeys>,
    /// How merge conflicts are handled.
    #[serde(default)]
    pub merge: Table<MergeKeys>,
    /// Which tool calls are allowed.
    #[serde(default)]
    pub permissions: Table<PermissionKeys>,
    /// Prices by model, in US dollars per million tokens.
    #[serde(default)]
    pub prices: BTreeMap<String, At<Table<PriceKeys>>>,
    /// Custom model providers, or changes to built-in ones, by name.
    #[serde(default)]
    pub providers: BTreeMap<String, At<Table<ProviderKeys>>>,
    /// What commands may access beyond the defaults.
    #[serde(default)]
    pub sandbox: Table<SandboxKeys>,
    /// The search engine for the `WebSearch` tool.
    pub search: Option<At<Table<SearchKeys>>>,
    /// Services, such as a database, that run beside each job, outside the sandbox.
    #[serde(default)]
    pub services: Table<ServiceKeys>,
    /// The shell that the agents' `Bash` tool uses. The default is "bash".
    pub shell: Option<Shell>,
    /// Canned answers that replace tools, by tool name.
    #[serde(default)]
    pub tools: BTreeMap<String, At<Table<ToolKeys>>>,
    /// On a server, the label that workers must have.
    pub worker: Option<At<String>>,
    /// What worktrees contain, and what they keep between jobs.
    #[serde(default)]
    pub worktree: Table<WorktreeKeys>,
    /// Hosts of issues and pull requests, by name. github.com is built in.
    #[serde(default)]
    pub forges: BTreeMap<String, At<Table<ForgeKeys>>>,
    /// Loops that run on a schedule.
    #[serde(default, rename = "loop")]
    pub loops: Vec<At<Table<LoopKeys>>>,
    /// A command to run, or a webhook URL to post to, when something needs a person.
    pub notify: Option<At<String>>,
    /// The interval between health checks. The default is 5m.
    pub health_every: Option<At<Time>>,
    /// The model that merges and shortens the memory's notes.
    #[schemars(pattern(MODEL))]
    pub memory_model: Option<At<String>>,
}
