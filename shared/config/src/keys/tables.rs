//! The tables that group settings, each with the validation that converts it to `withy_run`'s types.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use withy_policy::hooks::{Hook, HookEvent};
use withy_run::error::{quote, quote_path};
use withy_run::limits::{CPU_SECONDS, EXPIRY, MEMORY_MIB, PROCESSES};
use withy_run::settings::{permissions, price, provider, sandbox};
use withy_run::{
    AgentKind, OutsideAgent, PlanError, Price, Provider, RecordedCall, Search, StandIn, command,
};

use super::schema::{limit, range};
use super::{At, Table, Time};
use crate::file::{Source, read_text};

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shell {
    Bash,
    Pwsh,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unmatched {
    Allow,
    Ask,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MergeKeys {
    /// The commands that rebuild generated files, by pattern.
    #[serde(default)]
    pub regenerate: BTreeMap<String, At<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorktreeKeys {
    /// Folders that a task's worktree keeps from one job to the next. The default is `target`, `node_modules` and `.venv`.
    pub keep: Option<Vec<At<String>>>,
    /// Folders that a check's worktree keeps. A check may then pass that fails on a fresh clone.
    pub keep_in_checks: Option<Vec<At<String>>>,
    /// Make agents' worktrees as sparse as your checkout. Checks still get every file.
    pub sparse: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceKeys {
    /// A command that starts the services, and prints their variables as NAME=value lines.
    pub up: Option<At<String>>,
    /// A command that stops the services.
    pub down: Option<At<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SandboxKeys {
    /// False turns the sandbox off, so commands run with all your access. The default is true.
    pub enabled: Option<At<bool>>,
    /// True starts runs without asking when the kernel leaves gaps in the sandbox.
    pub accept_gaps: Option<At<bool>>,
    /// Extra paths that commands may read.
    #[serde(default)]
    pub read: Vec<At<String>>,
    /// Extra paths that commands may write.
    #[serde(default)]
    pub write: Vec<At<String>>,
    /// Hosts that commands may connect to.
    #[serde(default)]
    pub hosts: Vec<At<String>>,
    /// Localhost ports that commands may connect to.
    #[serde(default)]
    #[schemars(inner(range(min = *sandbox::PORTS.start(), max = *sandbox::PORTS.end())))]
    pub ports: Vec<At<i128>>,
    /// Environment variables that are passed to commands.
    #[serde(default)]
    pub env: Vec<At<String>>,
    /// The memory limit of each process, in MiB.
    #[schemars(transform = limit(MEMORY_MIB))]
    pub memory_mib: Option<At<i128>>,
    /// The CPU time limit of each process, in seconds.
    #[schemars(transform = limit(CPU_SECONDS))]
    pub cpu_seconds: Option<At<i128>>,
    /// The maximum number of processes in a job.
    #[schemars(transform = limit(PROCESSES))]
    pub processes: Option<At<i128>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PermissionKeys {
    /// Rules for tool calls that are refused.
    #[serde(default)]
    pub deny: Vec<At<String>>,
    /// Rules for tool calls that need approval.
    #[serde(default)]
    pub ask: Vec<At<String>>,
    /// Rules for tool calls that are allowed without asking.
    #[serde(default)]
    pub allow: Vec<At<String>>,
    /// What happens to a call that no rule matches. The default is "allow".
    pub default: Option<Unmatched>,
    /// True keeps approval requests waiting when nobody is attached.
    pub wait: Option<bool>,
    /// How long an approval request waits before it expires.
    #[schemars(transform = limit(EXPIRY))]
    pub expiry: Option<At<Time>>,
}

type Hooks = Option<Vec<At<Table<HookKeys>>>>;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
pub struct HookEvents {
    pre_tool_use: Hooks,
    post_tool_use: Hooks,
    stop: Hooks,
    subagent_stop: Hooks,
    pre_commit: Hooks,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "a hook", extend("required" = ["command"]))]
struct HookKeys {
    /// The shell command.
    command: Option<At<String>>,
    /// The tools that the hook applies to. The default is all tools.
    matcher: Option<At<String>>,
    /// The hook's timeout. The default is 10m.
    timeout: Option<At<Time>>,
}

impl HookEvents {
    /// Reads the hooks. `name` is the file's name, as shown to people.
    pub fn read(&self, source: &Source, name: &str) -> Result<Vec<Hook>, PlanError> {
        let mut hooks = Vec::new();
        for (event, entries) in [
            (HookEvent::PreToolUse, &self.pre_tool_use),
            (HookEvent::PostToolUse, &self.post_tool_use),
            (HookEvent::Stop, &self.stop),
            (HookEvent::SubagentStop, &self.subagent_stop),
            (HookEvent::PreCommit, &self.pre_commit),
        ] {
            for entry in entries.iter().flatten() {
                let timeout = source.number(&entry.timeout, permissions::hook_timeout)?;
                let hook = Hook {
                    event,
                    matcher: entry.matcher.as_deref().cloned().unwrap_or_default(),
                    command: source.text(&entry.command, command::required)?.unwrap_or_default(),
                    timeout: timeout.unwrap_or(permissions::HOOK_TIMEOUT),
                    source: name.to_owned(),
                    condition: None,
                    folder: PathBuf::new(),
                    is_untrusted: false,
                };
                source.key(&entry.matcher, |_| {
                    hook.check().map_err(|it| permissions::bad_hook(&it))
                })?;
                source.at(entry, |_| permissions::add_hook(&mut hooks, hook))?;
            }
        }
        Ok(hooks)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "an agent")]
pub struct AgentKeys {
    /// The agent's program and arguments. Without {prompt}, the prompt is sent on standard input.
    command: Option<Vec<String>>,
    /// A program that speaks the Agent Client Protocol, and its arguments.
    acp: Option<Vec<String>>,
    /// Extra arguments for the agent's program.
    #[serde(default)]
    args: Vec<String>,
    /// True lets claude or codex use your sign-in.
    #[serde(default)]
    login: bool,
}

impl AgentKeys {
    pub fn read(&self, name: &str) -> Result<OutsideAgent, PlanError> {
        let (kind, mut words) = match (&self.command, &self.acp, OutsideAgent::known(name)) {
            (Some(words), None, _) => (AgentKind::Command, words.clone()),
            (None, Some(words), _) => (AgentKind::Acp, words.clone()),
            (None, None, Some(known)) => (known.kind, known.words),
            _ => {
                return Err(PlanError::new(
                    format!("the agent `{name}` must have either `command` or `acp`"),
                    "write `command = [\"my-agent\", \"{prompt}\"]`, or `acp = [\"my-agent\", \"acp\"]`",
                ));
            }
        };
        words.extend_from_slice(&self.args);
        OutsideAgent { kind, words, login: self.login }.checked()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "a provider")]
pub struct ProviderKeys {
    /// The API format that the provider uses.
    #[schemars(extend("enum" = provider::APIS))]
    api: Option<At<String>>,
    /// The base URL of the provider's API.
    base_url: Option<At<String>>,
    /// The environment variable that holds the API key.
    key_env: Option<At<String>>,
    /// A shell command that prints the API key. It is run again when the key expires.
    key_command: Option<At<String>>,
    /// HTTP headers to send with each call. ${NAME} expands an environment variable.
    #[serde(default)]
    headers: BTreeMap<String, At<String>>,
    /// How long to wait for a reply to start.
    timeout: Option<At<Time>>,
    /// The maximum number of calls at once. The default is 256, or a local server's slots.
    #[schemars(transform = range(provider::CONCURRENCY))]
    concurrency: Option<At<i128>>,
    /// How many times a call is retried after a temporary error. The default is 5.
    #[schemars(transform = range(provider::RETRIES))]
    retries: Option<At<i128>>,
}

impl ProviderKeys {
    pub fn read(&self, source: &Source) -> Result<Provider, PlanError> {
        source.key(&self.key_command, |_| match self.key_env {
            Some(_) => {
                Err(PlanError::new("the provider has both `key_env` and `key_command`", "keep one"))
            }
            None => Ok(()),
        })?;
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| source.at(value, |value| provider::header(name, value)));
        Ok(Provider {
            headers: headers.collect::<Result<_, _>>()?,
            key_command: source.text(&self.key_command, command::required)?,
            timeout: source.number(&self.timeout, provider::timeout)?,
            key_env: source.text(&self.key_env, provider::key_env)?,
            api: source.text(&self.api, provider::api)?,
            base_url: source.text(&self.base_url, provider::base_url)?,
            concurrency: source.number(&self.concurrency, provider::concurrency)?,
            retries: source.number(&self.retries, provider::retries)?,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "a price", extend("required" = ["input", "output"]))]
pub struct PriceKeys {
    /// US dollars per million input tokens.
    #[schemars(range(min = 0))]
    input: Option<At<f64>>,
    /// US dollars per million output tokens.
    #[schemars(range(min = 0))]
    output: Option<At<f64>>,
    /// US dollars per million input tokens read from the cache. The default is `input`.
    #[schemars(range(min = 0))]
    cache_read: Option<At<f64>>,
    /// US dollars per million input tokens written to the cache. The default is `input`.
    #[schemars(range(min = 0))]
    cache_write: Option<At<f64>>,
}

impl PriceKeys {
    pub fn read(&self, source: &Source) -> Result<Price, PlanError> {
        let rate = |key| source.key(key, |rate: &f64| price::rate(*rate));
        let (Some(input), Some(output)) = (rate(&self.input)?, rate(&self.output)?) else {
            return Err(PlanError::new(
                "a price needs both `input` and `output`",
                "give each in US dollars per million tokens",
            ));
        };
        Ok(Price {
            input,
            output,
            cache_read: rate(&self.cache_read)?.unwrap_or(input),
            cache_write: rate(&self.cache_write)?.unwrap_or(input),
            tier: None,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["api"]))]
pub struct SearchKeys {
    /// The kind of search engine.
    #[serde(default)]
    #[schemars(extend("enum" = ["searxng", "brave"]))]
    api: String,
    /// The search engine's URL. Required for SearXNG.
    base_url: Option<String>,
    /// The environment variable that holds the search engine's key.
    key_env: Option<String>,
}

impl SearchKeys {
    pub fn read(&self) -> Result<Search, PlanError> {
        Search::new(&self.api, self.base_url.as_deref(), self.key_env.as_deref())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "a tool")]
pub struct ToolKeys {
    /// The result of any call that was not recorded.
    answer: Option<String>,
    /// Whether `answer` is an error.
    #[serde(default)]
    is_error: bool,
    /// A file of recorded calls, from `withy logs --calls`.
    recorded: Option<At<String>>,
}

impl ToolKeys {
    pub fn read(&self, source: &Source, name: &str) -> Result<StandIn, PlanError> {
        let recorded =
            source.text(&self.recorded, |file| recorded(&source.resolve(file)?, name))?;
        let recorded = recorded.unwrap_or_default();
        if self.answer.is_none() && recorded.is_empty() {
            return Err(PlanError::new(
                format!("{} has no answer and no recorded call", quote(name)),
                "give `answer`, or a `recorded` file that has calls of it",
            ));
        }
        Ok(StandIn { recorded, answer: self.answer.clone(), is_error: self.is_error })
    }
}

/// The calls of `tool` in a file that `withy logs --calls` printed.
fn recorded(file: &Path, tool: &str) -> Result<Vec<RecordedCall>, PlanError> {
    let unreadable = |why: String| {
        PlanError::new(
            format!("{} is not a list of calls: {why}", quote_path(file)),
            "make it with `withy logs RUN TASK --calls`",
        )
    };
    let calls: Vec<Value> =
        serde_json::from_str(&read_text(file)?).map_err(|error| unreadable(error.to_string()))?;
    let read = |call: &Value| match call["output"].as_str() {
        Some(output) if call["input"].is_object() => Ok(RecordedCall {
            input: call["input"].clone(),
            output: output.to_owned(),
            is_error: call["is_error"] == true,
        }),
        _ => Err(unreadable("a call lacks its `input` or its `output`".to_owned())),
    };
    calls.iter().filter(|call| call["tool"] == tool).map(read).collect()
}
