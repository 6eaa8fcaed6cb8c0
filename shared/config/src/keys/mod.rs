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
    /// What the tasks add up to.
    pub goal: Option<String>,
    /// The tasks.
    #[serde(default)]
    #[schemars(length(max = withy_run::plan::MAX_TASKS))]
    pub task: Vec<At<Table<TaskKeys>>>,
    /// The model of prompts that name none.
    #[schemars(pattern(MODEL))]
    pub model: Option<At<String>>,
    /// The models that agent files mean by words such as `sonnet`.
    #[serde(default)]
    #[schemars(extend("additionalProperties" = { "type": "string", "pattern": MODEL }))]
    pub models: BTreeMap<String, At<String>>,
    /// The outside agent or the role of tasks that name none.
    pub agent: Option<At<String>>,
    /// Outside agents, by their names.
    #[serde(default)]
    pub agents: BTreeMap<String, At<Table<AgentKeys>>>,
    /// Whether a second agent reviews the work, or the model that does.
    pub review: Option<At<ReviewKey>>,
    /// The supervisor's model.
    #[schemars(pattern(MODEL))]
    pub supervisor_model: Option<At<String>>,
    /// The models to try when a task's own is out of reach.
    #[schemars(inner(pattern(MODEL)))]
    pub fallback: Option<At<Vec<At<String>>>>,
    /// The model that takes over once a task's first repair has failed.
    #[schemars(pattern(MODEL))]
    pub escalate: Option<At<String>>,
    /// How hard the models think. The default is medium, and high for the supervisor and reviewers.
    pub effort: Option<Effort>,
    /// Prepares each worktree.
    pub setup: Option<At<String>>,
    /// Runs before each check. What it changes lands.
    pub fix: Option<At<String>>,
    /// Must pass on the merged tree.
    pub check: Option<At<String>>,
    /// JUnit XML that the check writes, where withy can't find it by itself.
    pub test_reports: Option<Vec<At<String>>>,
    /// Tests that are red on the base, and that the run is to mend.
    pub must_pass: Option<At<Vec<At<String>>>>,
    /// True lets work land if only tests that fail on the base fail.
    pub accept_known_failures: Option<bool>,
    /// False lets agents change tests and the check unasked.
    pub guard: Option<bool>,
    /// Whether new tests are tried on the base's code, and whether one must fail there. The default is "report".
    pub proof: Option<Proving>,
    /// False leaves out the review of a goal's whole result.
    pub last_review: Option<bool>,
    /// How many more times a red tree is checked.
    #[schemars(transform = limit(CHECK_RETRIES))]
    pub check_retries: Option<At<i128>>,
    /// How long each of `setup`, `fix` and a check may take. The default is `limits.timeout`.
    pub check_timeout: Option<At<Time>>,
    /// Tasks at once.
    #[schemars(transform = limit(PARALLEL))]
    pub parallel: Option<At<i128>>,
    /// Commands that run at points of an agent's work.
    #[serde(default)]
    pub hooks: Table<HookEvents>,
    /// `max_tokens`, `max_usd`, `default_budget` and `replans` are for the whole run, and the rest for each task.
    #[serde(default)]
    pub limits: Table<LimitKeys>,
    /// What is done about conflicts.
    #[serde(default)]
    pub merge: Table<MergeKeys>,
    /// Which tool calls are allowed.
    #[serde(default)]
    pub permissions: Table<PermissionKeys>,
    /// US dollars for a million tokens, by model.
    #[serde(default)]
    pub prices: BTreeMap<String, At<Table<PriceKeys>>>,
    /// Providers that are added or changed, by name.
    #[serde(default)]
    pub providers: BTreeMap<String, At<Table<ProviderKeys>>>,
    /// What commands may reach beyond the defaults.
    #[serde(default)]
    pub sandbox: Table<SandboxKeys>,
    /// Where `WebSearch` asks.
    pub search: Option<At<Table<SearchKeys>>>,
    /// What runs beside each job, outside the sandbox.
    #[serde(default)]
    pub services: Table<ServiceKeys>,
    /// What the agents' `Bash` tool runs. The default is "bash".
    pub shell: Option<Shell>,
    /// Answers that stand in for tools, by their names.
    #[serde(default)]
    pub tools: BTreeMap<String, At<Table<ToolKeys>>>,
    /// On a server, the label that workers must have.
    pub worker: Option<At<String>>,
    /// What worktrees keep.
    #[serde(default)]
    pub worktree: Table<WorktreeKeys>,
    /// Where issues and pull requests are, by name. github.com is built in.
    #[serde(default)]
    pub forges: BTreeMap<String, At<Table<ForgeKeys>>>,
    /// Loops that run on a schedule.
    #[serde(default, rename = "loop")]
    pub loops: Vec<At<Table<LoopKeys>>>,
    /// A command, or a webhook's URL, that is told when something needs a person.
    pub notify: Option<At<String>>,
    /// The time between checks of health.
    pub health_every: Option<At<Time>>,
    /// The model that merges and shortens the memory's notes.
    #[schemars(pattern(MODEL))]
    pub memory_model: Option<At<String>>,
}
