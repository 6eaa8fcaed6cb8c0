//! `[[task]]`, as users and as the supervisor write it, and `[[loop]]`.

use schemars::JsonSchema;
use serde::Deserialize;
use withy_run::{Budget, Effort, PlanError, budget};

use super::limits::{of_task, read_budget};
use super::schema::{ID, MODEL, range};
use super::{At, LimitKeys, ReviewKey, Table, Time};
use crate::file::Source;

pub const MAX_ROUNDS: u32 = 100;

/// A prompt for an agent, or a command.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "a task", extend("required" = ["id"]))]
#[schemars(extend("oneOf" = [{ "required": ["prompt"] }, { "required": ["run"] }]))]
pub struct TaskKeys {
    /// Unique whatever its case.
    #[schemars(pattern(ID))]
    pub id: Option<At<String>>,
    /// What the agent is to do.
    pub prompt: Option<At<String>>,
    /// A command in place of a prompt.
    pub run: Option<At<String>>,
    /// The tasks that it starts from.
    #[serde(default)]
    #[schemars(inner(pattern(ID)))]
    pub after: Vec<At<String>>,
    /// The paths that it may change, in gitignore's syntax. [] is read-only.
    pub writes: Option<Vec<At<String>>>,
    /// Must pass in its own tree.
    pub check: Option<At<String>>,
    /// Its agent's model.
    #[schemars(pattern(MODEL))]
    pub model: Option<At<String>>,
    /// How hard its agent's model thinks.
    pub effort: Option<At<Effort>>,
    /// This task's own limits.
    #[serde(default)]
    #[schemars(title = "a task's `limits`", transform = of_task)]
    pub limits: Table<LimitKeys>,
    /// On a server, the label that its worker must have.
    pub worker: Option<At<String>>,
    /// An outside agent, a role, or withy for the built-in agent.
    pub agent: Option<At<String>>,
    /// Its agent's role.
    pub role: Option<At<String>>,
    /// What must be true when it is done.
    pub acceptance: Option<At<String>>,
    /// Whether its agent must state a plan before it may change anything.
    pub plan_first: Option<At<bool>>,
    /// Whether a second agent reviews the work, or the model that does.
    pub review: Option<At<ReviewKey>>,
}

/// The supervisor's plan.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DraftKeys {
    #[serde(default)]
    pub task: Vec<At<Table<ProposalKeys>>>,
    pub must_pass: Option<At<Vec<At<String>>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "a task")]
pub struct ProposalKeys {
    pub id: Option<At<String>>,
    pub prompt: Option<At<String>>,
    pub agent: Option<At<String>>,
    pub writes: Option<At<Vec<At<String>>>>,
    #[serde(default)]
    pub after: Vec<At<String>>,
    pub acceptance: Option<At<String>>,
    #[serde(default)]
    pub plan_first: bool,
    #[serde(default)]
    pub replaces: Vec<At<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "a loop", extend("required" = ["name", "goal"]))]
pub struct LoopKeys {
    /// What it is called in the inbox.
    #[schemars(pattern(ID))]
    pub name: Option<At<String>>,
    /// What its agents are to do.
    pub goal: Option<At<String>>,
    /// A command that passes once the goal is reached.
    pub until: Option<At<String>>,
    /// The time between firings, such as 6h.
    pub every: Option<At<Time>>,
    /// The minute, hour, day, month and weekday.
    pub cron: Option<At<String>>,
    /// The time zone of `cron`, such as Europe/Berlin.
    pub timezone: Option<At<String>>,
    /// A command that passes if there is anything to do.
    pub when: Option<At<String>>,
    /// The most rounds that one firing may have.
    #[schemars(range(min = 1, max = MAX_ROUNDS))]
    pub rounds: Option<At<i128>>,
    /// How long one firing may take.
    pub max_time: Option<At<Time>>,
    /// The tokens that one firing may spend.
    #[schemars(transform = range(budget::TOKENS))]
    max_tokens: Option<At<i128>>,
    /// The dollars that one firing may spend.
    max_usd: Option<At<f64>>,
    /// Its check, in place of the config's.
    pub check: Option<String>,
    /// Its model, in place of the config's.
    #[schemars(pattern(MODEL))]
    pub model: Option<String>,
    /// The commit that it starts from, such as origin/main.
    pub base: Option<String>,
    /// The path of its checkout, unless this is that project's config.
    pub repository: Option<String>,
}

impl LoopKeys {
    pub fn budget(&self, source: &Source) -> Result<Budget, PlanError> {
        read_budget(source, &self.max_tokens, &self.max_usd)
    }
}
