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
    /// The task's id. It must be unique, ignoring case.
    #[schemars(pattern(ID))]
    pub id: Option<At<String>>,
    /// What the agent is to do.
    pub prompt: Option<At<String>>,
    /// A shell command to run instead of an agent.
    pub run: Option<At<String>>,
    /// The tasks that it depends on. It starts from their work.
    #[serde(default)]
    #[schemars(inner(pattern(ID)))]
    pub after: Vec<At<String>>,
    /// The paths that the task may change, in gitignore syntax. [] makes it read-only.
    pub writes: Option<Vec<At<String>>>,
    /// A command that must pass in the task's own tree.
    pub check: Option<At<String>>,
    /// The model of the task's agent.
    #[schemars(pattern(MODEL))]
    pub model: Option<At<String>>,
    /// The reasoning effort of the task's model.
    pub effort: Option<At<Effort>>,
    /// This task's own limits.
    #[serde(default)]
    #[schemars(title = "a task's `limits`", transform = of_task)]
    pub limits: Table<LimitKeys>,
    /// On a server, the label that the task's worker must have.
    pub worker: Option<At<String>>,
    /// An outside agent, a role, or withy for the built-in agent.
    pub agent: Option<At<String>>,
    /// The role of the task's agent.
    pub role: Option<At<String>>,
    /// What must be true when the task is done.
    pub acceptance: Option<At<String>>,
    /// True makes the agent state a plan before it may change anything.
    pub plan_first: Option<At<bool>>,
    /// True has a second agent review the task. A model's name also chooses the reviewer's model.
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
    /// The loop's name, as shown in the inbox.
    #[schemars(pattern(ID))]
    pub name: Option<At<String>>,
    /// The goal that the loop works on.
    pub goal: Option<At<String>>,
    /// A command that passes once the goal is reached.
    pub until: Option<At<String>>,
    /// How often the loop starts, such as 6h.
    pub every: Option<At<Time>>,
    /// When the loop starts, in cron format: minute, hour, day, month and weekday.
    pub cron: Option<At<String>>,
    /// The time zone of `cron`, such as Europe/Berlin.
    pub timezone: Option<At<String>>,
    /// A command that passes if there is work to do. If it fails, the loop does not start.
    pub when: Option<At<String>>,
    /// The maximum number of rounds each time the loop starts. The default is 5.
    #[schemars(range(min = 1, max = MAX_ROUNDS))]
    pub rounds: Option<At<i128>>,
    /// The time limit each time the loop starts.
    pub max_time: Option<At<Time>>,
    /// The budget in tokens each time the loop starts.
    #[schemars(transform = range(budget::TOKENS))]
    max_tokens: Option<At<i128>>,
    /// The budget in US dollars each time the loop starts.
    max_usd: Option<At<f64>>,
    /// The loop's check, which overrides the config's.
    pub check: Option<String>,
    /// The loop's model, which overrides the config's.
    #[schemars(pattern(MODEL))]
    pub model: Option<String>,
    /// The commit to start from, such as origin/main.
    pub base: Option<String>,
    /// The path of the checkout to work on. Leave it out in a project's config.
    pub repository: Option<String>,
}

impl LoopKeys {
    pub fn budget(&self, source: &Source) -> Result<Budget, PlanError> {
        read_budget(source, &self.max_tokens, &self.max_usd)
    }
}
