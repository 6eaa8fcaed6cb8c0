//! Which keys may stand where, and what to say about one that may not.

use crate::error::{PlanError, nearest, quote};

const PLAN_ONLY: &[&str] = &["goal", "task"];
const CONFIG_ONLY: &[&str] = &["loop", "notify", "health_every", "memory_model"];
const SETTINGS: &[&str] = &[
    "model",
    "models",
    "agent",
    "agents",
    "review",
    "supervisor_model",
    "fallback",
    "setup",
    "fix",
    "check",
    "check_retries",
    "check_timeout",
    "parallel",
    "hooks",
    "limits",
    "merge",
    "permissions",
    "prices",
    "providers",
    "sandbox",
    "search",
    "services",
    "shell",
    "tools",
    "worker",
    "worktree",
];
const TASK: &[&str] = &[
    "id",
    "prompt",
    "run",
    "after",
    "writes",
    "check",
    "model",
    "limits",
    "worker",
    "agent",
    "role",
    "acceptance",
    "plan_first",
    "review",
];
const PROPOSAL: &[&str] =
    &["id", "prompt", "agent", "writes", "after", "acceptance", "plan_first", "replaces"];
const LIMITS: &[&str] = &[
    "max_turns",
    "timeout",
    "repairs",
    "summary_chars",
    "max_file_mib",
    "max_new_files",
    "max_subagents",
    "subagent_depth",
    "context_tokens",
    "replans",
    "max_tokens",
    "max_usd",
    "default_budget",
];
/// The keys of `limits` that no task can have.
pub(super) const RUNS_LIMITS: [&str; 2] = ["replans", "default_budget"];
const AGENT: &[&str] = &["command", "acp", "args", "login"];
const LOOP: &[&str] = &[
    "name",
    "goal",
    "until",
    "every",
    "cron",
    "timezone",
    "when",
    "rounds",
    "max_time",
    "max_tokens",
    "max_usd",
    "check",
    "model",
    "base",
    "repository",
];
const MERGE: &[&str] = &["regenerate"];
const PRICE: &[&str] = &["input", "output", "cache_read", "cache_write"];
const PROVIDER: &[&str] = &["api", "base_url", "key_env", "concurrency", "retries"];
const SANDBOX: &[&str] = &[
    "enabled",
    "accept_gaps",
    "read",
    "write",
    "hosts",
    "ports",
    "env",
    "memory_mib",
    "cpu_seconds",
    "processes",
];
const PERMISSIONS: &[&str] = &["deny", "ask", "allow", "default", "wait", "expiry"];
const HOOKS: &[&str] = &["PreToolUse", "PostToolUse", "Stop", "SubagentStop", "PreCommit"];
const HOOK: &[&str] = &["command", "matcher", "timeout"];
const SEARCH: &[&str] = &["api", "base_url", "key_env"];
const TOOL: &[&str] = &["answer", "is_error", "recorded"];
const SERVICES: &[&str] = &["up", "down"];
const WORKTREE: &[&str] = &["keep", "keep_in_checks"];

/// The tables that group settings, by their names.
const GROUPS: [(&str, Section); 11] = [
    ("agents.NAME", Section::Agent),
    ("permissions", Section::Permissions),
    ("limits", Section::Limits),
    ("merge", Section::Merge),
    ("prices.\"PROVIDER/ID\"", Section::Price),
    ("providers.NAME", Section::Provider),
    ("sandbox", Section::Sandbox),
    ("search", Section::Search),
    ("services", Section::Services),
    ("tools.NAME", Section::Tool),
    ("worktree", Section::Worktree),
];

/// A kind of TOML table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Section {
    /// The top level of a plan file.
    Plan,
    /// The top level of a config file.
    Config,
    /// The top level of the supervisor's plan.
    Draft,
    /// One of its tasks.
    Proposal,
    Task,
    Agent,
    Hook,
    Hooks,
    Limits,
    Loop,
    Merge,
    Permissions,
    Price,
    Provider,
    Sandbox,
    Search,
    Services,
    Tool,
    Worktree,
}

impl Section {
    pub fn keys(self) -> impl Iterator<Item = &'static str> {
        let lists: &[&[&str]] = match self {
            Self::Plan => &[PLAN_ONLY, SETTINGS],
            Self::Config => &[SETTINGS, CONFIG_ONLY],
            Self::Loop => &[LOOP],
            Self::Draft => &[&["task"]],
            Self::Proposal => &[PROPOSAL],
            Self::Task => &[TASK],
            Self::Agent => &[AGENT],
            Self::Hook => &[HOOK],
            Self::Hooks => &[HOOKS],
            Self::Permissions => &[PERMISSIONS],
            Self::Limits => &[LIMITS],
            Self::Merge => &[MERGE],
            Self::Price => &[PRICE],
            Self::Provider => &[PROVIDER],
            Self::Sandbox => &[SANDBOX],
            Self::Search => &[SEARCH],
            Self::Tool => &[TOOL],
            Self::Services => &[SERVICES],
            Self::Worktree => &[WORKTREE],
        };
        lists.iter().copied().flatten().copied()
    }

    pub fn has(self, key: &str) -> bool {
        self.keys().any(|known| known == key)
    }

    /// The error for a key that this section does not have.
    pub fn refuse(self, key: &str) -> PlanError {
        let is_draft = matches!(self, Self::Draft | Self::Proposal);
        if is_draft && [Self::Plan, Self::Task, Self::Limits].iter().any(|section| section.has(key))
        {
            let cause = format!("the supervisor's plan can't set `{key}` here");
            return PlanError::new(
                cause,
                "leave it out: commands, checks, models, permissions and limits come from the user's own files",
            );
        }
        if let Some(remedy) = self.proper_place(key).filter(|_| !is_draft) {
            return PlanError::new(
                format!("`{key}` does not belong {}", self.whereabouts()),
                remedy,
            );
        }
        let known = self.keys().map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", ");
        let remedy = match nearest(key, self.keys()) {
            _ if matches!(self, Self::Provider | Self::Search)
                && (key.contains("key") || key.contains("token")) =>
            {
                "put the key in an environment variable, and give its name as `key_env`".to_owned()
            }
            Some("task") => "did you mean `[[task]]`?".to_owned(),
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the keys here are {known}"),
        };
        PlanError::new(format!("unknown key {} {}", quote(key), self.whereabouts()), remedy)
    }

    fn proper_place(self, key: &str) -> Option<String> {
        let is_top_level = Self::Plan.has(key) || Self::Config.has(key);
        Some(match self {
            // A task's `writes` and the sandbox's `write` are each a slip for the other.
            Self::Task | Self::Sandbox if key.starts_with("write") => return None,
            Self::Hook if key == "hooks" => {
                "give `command` right here, with no list around it".to_owned()
            }
            Self::Plan if is_top_level => "move it to a config file".to_owned(),
            Self::Config if is_top_level || Self::Task.has(key) => {
                "move it to a plan file".to_owned()
            }
            _ if is_top_level => {
                "it is a top-level key, and TOML gives each key to the header above it: \
                 move it above the first `[[task]]` or other header"
                    .to_owned()
            }
            Self::Task if Self::Limits.has(key) && !RUNS_LIMITS.contains(&key) => {
                format!("write `limits = {{ {key} = ... }}` in the task")
            }
            _ if Self::Task.has(key) => "move it under a `[[task]]` line".to_owned(),
            _ => {
                let (name, _) = GROUPS.iter().find(|(_, group)| group.has(key))?;
                format!("move it under a `[{name}]` line")
            }
        })
    }

    fn whereabouts(self) -> &'static str {
        match self {
            Self::Plan => "at the top level of a plan",
            Self::Config => "at the top level of a config file",
            Self::Draft => "at the top level of the supervisor's plan",
            Self::Task | Self::Proposal => "in a task",
            Self::Agent => "in an agent",
            Self::Hook => "in a hook",
            Self::Hooks => "in `hooks`",
            Self::Permissions => "in `permissions`",
            Self::Limits => "in `limits`",
            Self::Loop => "in a loop",
            Self::Merge => "in `merge`",
            Self::Price => "in a price",
            Self::Provider => "in a provider",
            Self::Sandbox => "in `sandbox`",
            Self::Search => "in `search`",
            Self::Tool => "in a tool",
            Self::Services => "in `services`",
            Self::Worktree => "in `worktree`",
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::{GROUPS, Section};
    use crate::Plan;

    #[test]
    fn the_schema_has_exactly_the_listed_keys() {
        let schema: Value = serde_json::from_str(crate::SCHEMA).unwrap();
        let resolve = |node: &Value| {
            node["$ref"]
                .as_str()
                .map_or(node, |path| schema.pointer(path.trim_start_matches('#')).unwrap())
                .clone()
        };
        let top = |key: &str| resolve(&schema["properties"][key]);
        let groups = GROUPS.map(|(name, section)| match name.split_once('.') {
            Some((name, _)) => (resolve(&top(name)["additionalProperties"]), section),
            None => (top(name), section),
        });
        let others = [
            (resolve(&top("loop")["items"]), Section::Loop),
            (resolve(&top("task")["items"]), Section::Task),
            (top("hooks"), Section::Hooks),
            (resolve(&resolve(&top("hooks")["properties"]["Stop"])["items"]), Section::Hook),
        ];
        let described = schema["properties"].as_object().unwrap().keys().map(String::as_str);
        assert_eq!(
            BTreeSet::from_iter(described),
            Section::Plan.keys().chain(Section::Config.keys()).collect()
        );
        for (node, section) in groups.into_iter().chain(others) {
            let described = node["properties"].as_object().unwrap().keys().map(String::as_str);
            assert_eq!(BTreeSet::from_iter(described), section.keys().collect(), "{section:?}");
            assert_eq!(node["additionalProperties"], false, "{section:?}");
        }
    }

    /// No key takes a date, so a key that accepts one is not being read.
    #[test]
    fn every_listed_key_is_read() {
        let hooks = [("hooks", Section::Hooks), ("[hooks.Stop]", Section::Hook)];
        let tops = [("", Section::Plan), ("", Section::Task)];
        for (name, section) in tops.into_iter().chain(GROUPS).chain(hooks) {
            for key in section.keys() {
                let unless = |keys: &[&str], line| if keys.contains(&key) { "" } else { line };
                let (id, prompt) =
                    (unless(&["id"], "id = 'a'"), unless(&["prompt", "run"], "prompt = 'x'"));
                let task = format!(
                    "[[task]]\n{id}\n{prompt}\n{}\n",
                    unless(&["model", "run"], "model = 'p/m'")
                );
                let date = format!("{key} = 2000-01-01\n");
                let text = match section {
                    Section::Plan | Section::Config if key == "task" => date,
                    Section::Plan | Section::Config => date + &task,
                    Section::Task => task + &date,
                    _ => format!("{task}[{name}]\n{date}"),
                };
                let message = Plan::parse(&text).unwrap_err().to_string();
                assert!(message.contains(&format!("`{key}` must be")), "{message}");
            }
        }
    }
}
