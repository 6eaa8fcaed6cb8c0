//! The settings of a whole run.

mod check;
pub mod outside;
pub mod permissions;
pub mod price;
pub mod provider;
mod regenerate;
pub mod sandbox;
pub mod testing;
pub mod tools;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use withy_policy::hooks::Hook;

pub use self::regenerate::Regenerate;
use crate::limits::{CHECK_RETRIES, CHECK_TIMEOUT, PARALLEL};
use crate::{
    Budget, Effort, HostPattern, Limits, ModelName, OutsideAgent, Permissions, PlanError, Price,
    Provider, SandboxSettings, TestSettings, ToolSettings,
};

const MAX_HOSTS: usize = 1000;

/// The settings of a whole run.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The command that must pass on a tree before it lands. Without one, the result is unchecked.
    pub check: Option<String>,
    /// How many tasks may run at once.
    pub parallel: usize,
    /// The limits of work that belongs to no single task.
    pub limits: Limits,
    /// The command that prepares each worktree. What it changes does not land.
    pub setup: Option<String>,
    /// The command that runs on each candidate before the check. What it changes lands.
    pub fix: Option<String>,
    /// How many more times a red tree is checked.
    pub check_retries: u32,
    /// How long each of `setup`, `fix` and a check may take, in whole milliseconds.
    pub check_timeout: Duration,
    /// The commands that rebuild generated files after a conflict in them.
    pub regenerate: Regenerate,
    /// What runs beside each job.
    pub services: Services,
    /// The folders that a task's worktree keeps from one job to the next, in gitignore's syntax.
    pub keep: Vec<String>,
    /// The folders that a check's worktree keeps. If there are any, a check no longer matches a fresh clone.
    pub keep_in_checks: Vec<String>,
    /// Whether agents' worktrees are as sparse as the user's checkout.
    pub is_sparse: bool,
    /// The folder that the user typed the command in, from the top of the checkout. Empty for the top.
    pub folder: PathBuf,
    /// The variables that the project's settings files give to commands.
    pub env: BTreeMap<String, String>,
    /// What the whole run may spend.
    pub budget: Budget,
    /// The limits that apply where `budget` sets none. Its token limit counts only models with no price.
    pub default_budget: Budget,
    /// The providers that the user has added or changed, by name.
    pub providers: BTreeMap<String, Provider>,
    /// The models to try, in order, when a task's own is out of reach.
    pub fallback: Vec<ModelName>,
    /// The model that takes over once a task's first repair has failed.
    pub escalate: Option<ModelName>,
    /// How hard the models think, unless a task or a role says.
    pub effort: Option<Effort>,
    /// The user's prices and those of the plan's models, by `PROVIDER/ID`, so a stored run survives changes to the price table.
    pub prices: BTreeMap<String, Price>,
    /// The hosts that commands may reach through the gateway, each the text of a [`HostPattern`].
    pub hosts: Vec<String>,
    /// What else commands may reach beyond the defaults.
    pub sandbox: SandboxSettings,
    /// Which tool calls are allowed.
    pub permissions: Permissions,
    /// The hooks of every source, in the order in which they were found.
    pub hooks: Vec<Hook>,
    /// On a team's server, the worker label for checks, and for tasks that name none.
    pub worker: Option<String>,
    /// The settings of the agents that the run adds by itself.
    pub supervisor: SupervisorSettings,
    /// What agents' tools are given.
    pub tools: ToolSettings,
    /// The outside agents that the user has added or changed, by name.
    pub agents: BTreeMap<String, OutsideAgent>,
    /// What is learned from the check's tests, and what is demanded of them.
    pub tests: TestSettings,
    /// Whether the run's agents are denied the repository's memory.
    pub is_sealed: bool,
}

/// The commands that start and stop a job's services, such as its own database. They run in the user's checkout.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Services {
    /// Starts them, and prints `NAME=value` lines for the job's environment.
    pub up: Option<String>,
    /// Stops them, however the job ended.
    pub down: Option<String>,
}

/// The settings of the agents that a run adds by itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SupervisorSettings {
    /// The model of the tasks that the supervisor adds. It is set if, and only if, there is a supervisor.
    pub model: Option<ModelName>,
    /// The role of the tasks that name none.
    pub agent: Option<String>,
    pub supervisor_model: Option<ModelName>,
    pub review: bool,
    pub review_model: Option<ModelName>,
    /// How many times the supervisor may be woken.
    pub replans: u32,
    /// The model that reviews changed tests and the whole result, if it is not the task's or the supervisor's.
    pub reviewer: Option<ModelName>,
    pub skips_last_review: bool,
}

impl SupervisorSettings {
    /// The supervisor's model, if there is a supervisor.
    pub fn own_model(&self) -> Option<&ModelName> {
        self.supervisor_model.as_ref().or(self.model.as_ref())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            check: None,
            parallel: PARALLEL.default,
            limits: Limits::default(),
            setup: None,
            fix: None,
            check_retries: CHECK_RETRIES.default,
            check_timeout: CHECK_TIMEOUT.default,
            regenerate: Regenerate::default(),
            services: Services::default(),
            keep: ["target", "node_modules", ".venv"].map(str::to_owned).into(),
            keep_in_checks: Vec::new(),
            is_sparse: false,
            folder: PathBuf::new(),
            env: BTreeMap::new(),
            budget: Budget::default(),
            default_budget: Budget::DEFAULT,
            providers: BTreeMap::new(),
            fallback: Vec::new(),
            escalate: None,
            effort: None,
            prices: BTreeMap::new(),
            hosts: Vec::new(),
            sandbox: SandboxSettings::default(),
            permissions: Permissions::default(),
            hooks: Vec::new(),
            worker: None,
            supervisor: SupervisorSettings::default(),
            tools: ToolSettings::default(),
            agents: BTreeMap::new(),
            tests: TestSettings::default(),
            is_sealed: false,
        }
    }
}

pub fn add_host(hosts: &mut Vec<String>, host: &str) -> Result<(), PlanError> {
    host.parse::<HostPattern>()?;
    if hosts.iter().any(|known| known == host) {
        return Ok(());
    }
    if hosts.len() >= MAX_HOSTS {
        return Err(PlanError::new(
            "`hosts` has over 1,000 entries in all",
            "cover several with a pattern, such as \"*.example.com\"",
        ));
    }
    hosts.push(host.to_owned());
    Ok(())
}

/// Whether a project's settings file may give commands this variable. Claude Code's own variables often hold keys, and the others
/// that are refused would override what withy has set up, or run code in the user's own hooks.
pub fn may_set(name: &str, value: &str) -> bool {
    const NAMES: [&str; 8] =
        ["BASHOPTS", "BASH_ENV", "ENV", "HOME", "LD_PRELOAD", "PATH", "SHELLOPTS", "TMPDIR"];
    const STARTS: [&str; 7] =
        ["ANTHROPIC_", "CLAUDE_", "DYLD_", "GIT_", "OPENAI_", "OTEL_", "WITHY_"];
    sandbox::variable(name).is_ok()
        && !value.contains('\0')
        && !NAMES.contains(&name)
        && !STARTS.iter().any(|start| name.starts_with(start))
        && !name.to_ascii_uppercase().ends_with("_PROXY")
}

/// Checks a worker's label. It can stand in the name of a Kubernetes object.
pub fn label(text: &str) -> Result<String, PlanError> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if is_plain && (1..=40).contains(&text.len()) && !text.ends_with('-') {
        return Ok(text.to_owned());
    }
    Err(PlanError::new(
        format!("{} cannot be a worker's label", crate::error::quote(text)),
        "use 1 to 40 lower-case letters, digits and `-`, such as \"rust\" or \"node-22\"",
    ))
}
