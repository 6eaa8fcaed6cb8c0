//! What a project's files ask for that takes effect only once the user has agreed.
//!
//! To make a setting need trust, list it in [`in_config`] and apply it in `Layers::apply_privileged`. A
//! model or a limit belongs in `hold`.

use std::collections::BTreeMap;

use withy_policy::hooks::Hook;
use withy_policy::{Effect, Rule, Source as Origin};

use super::claude::{self, ClaudeFile, claude_settings};
use super::firewall::{self, Switches};
use super::keys::Section;
use super::layers::Layers;
use super::mcp::{MCP_FILE, McpFile};
use super::project::Project;
use super::table::{Table, Value};
use super::{
    Sources, agents, gateway, hold, is_present, project_root, syntax, tools, upkeep, users_layers,
};
use crate::{McpServer, PlanError, Price, Provider, Roles, Search, plan, sandbox};

/// The project's config file, from the top of its checkout.
pub const PROJECT_CONFIG: &str = ".withy/config.toml";
/// The list of ignored files that are copied into each worktree, from the top of the checkout.
pub const INCLUDE_LIST: &str = ".worktreeinclude";
const HOOKS: &str = "hooks";
const ALLOW: &str = "permissions.allow";

/// One thing that a project asks to do beyond its worktrees. Its text is the project's, so it is not safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Privilege {
    /// The file that asks, from the top of the checkout.
    pub file: String,
    /// The setting's name.
    pub setting: String,
    /// What agreeing allows, as the start of a sentence that `value` ends.
    pub effect: &'static str,
    /// The setting's value. That of [`INCLUDE_LIST`] is its patterns, one on each line.
    pub value: String,
}

impl Privilege {
    /// Whether `value` is a list of hooks.
    pub fn is_hooks(&self) -> bool {
        self.setting == HOOKS
    }

    /// Whether `value` is a list of allow rules, one on each line. Real files have hundreds.
    pub fn is_allow_rules(&self) -> bool {
        self.setting == ALLOW
    }

    /// Whether this is what adds or changes the provider `name`.
    pub fn is_provider(&self, name: &str) -> bool {
        self.setting == provider_setting(name)
    }
}

/// Everything that the project of `sources` asks of their user, in a fixed order.
pub fn privileges(sources: &Sources) -> Result<Vec<Privilege>, PlanError> {
    let Some(root) = project_root(sources) else { return Ok(Vec::new()) };
    let (config, list) = (root.join(PROJECT_CONFIG), root.join(INCLUDE_LIST));
    let mut asked = Vec::new();
    if is_present(&config) {
        let own = users_layers(sources, &claude::files(sources)?)?;
        let config = Project::read(&config)?;
        asked = syntax::parse(&config, Section::Config, |table| in_config(table, &own))?;
    }
    for name in claude_settings(&sources.folder) {
        asked.extend(in_claude(&name, &ClaudeFile::of_project(root, &name)?));
    }
    asked.extend(in_mcp_file(&McpFile::of_project(root).servers));
    asked.extend(Roles::read(Some(root), sources).asked);
    if is_present(&list) {
        asked.extend(in_include_list(&Project::read(&list)?.text));
    }
    Ok(asked)
}

/// What the top level of a project's config asks for, of a user whose own settings are `own`.
pub(super) fn in_config(config: &Table<'_>, own: &Layers) -> Result<Vec<Privilege>, PlanError> {
    let mut asked = Vec::new();
    let mut ask = |setting: &str, effect, value| {
        asked.push(Privilege {
            file: PROJECT_CONFIG.to_owned(),
            setting: setting.to_owned(),
            effect,
            value,
        });
    };
    let services = config.group("services", Section::Services)?;
    for (key, setting, effect) in [
        ("up", "services.up", "run this as you, in your checkout, before each job"),
        ("down", "services.down", "run this as you, in your checkout, after each job"),
    ] {
        let Some(value) = services.as_ref().and_then(|table| table.get(key)) else { continue };
        // A blank command counts too, since it turns off one of the user's own.
        ask(setting, effect, value.text(plan::optional_command)?.unwrap_or_default());
    }

    let mut providers = BTreeMap::new();
    gateway::apply_providers(config, &mut providers)?;
    for (name, provider) in providers {
        let effect = "send your code, prompts and key to a provider with these settings";
        ask(&provider_setting(&name), effect, provider_lines(provider));
    }
    for (name, agent) in agents::read(config)? {
        let effect = match agent.login {
            true => "run this program as an agent, with your sign-in within its reach",
            false => "run this program as an agent, in each job's sandbox",
        };
        ask(&format!("agents.{name}"), effect, format!("{:?}", agent.words));
    }
    if let Some(Search { api, base_url, key_env }) = tools::search(config)? {
        let key = key_env.map(|name| format!(", with the key in {name}")).unwrap_or_default();
        ask("search", "send agents' searches to", format!("{api} at {base_url}{key}"));
    }
    let replaced = Vec::from_iter(tools::stand_ins(config)?.into_keys());
    if !replaced.is_empty() {
        ask("tools", "give agents made-up results in place of these tools", replaced.join("\n"));
    }
    let prices = gateway::prices(config)?;
    if !prices.is_empty() {
        let lines: Vec<_> = prices.iter().map(|(model, price)| price_line(model, price)).collect();
        ask("prices", "count spending at these dollars for a million tokens", lines.join("\n"));
    }
    let mut hosts = Vec::new();
    gateway::add_hosts(config, &mut hosts)?;
    if !hosts.is_empty() {
        ask("sandbox.hosts", "let commands reach these hosts", hosts.join("\n"));
    }
    let (loosening, _) = Switches::read(config)?.split(&own.settings);
    let others = switches(loosening).into_iter().chain(grants(config)?);
    for (setting, effect, value) in
        others.chain(hold::hold(own, config)?.1).chain(upkeep::asked(config)?)
    {
        if let Some(value) = value {
            ask(setting, effect, value);
        }
    }
    let origin = project_origin();
    let allowed = firewall::rules(config, Effect::Allow, &origin)?;
    asked.extend(rules_and_hooks(PROJECT_CONFIG, &allowed, &firewall::hooks(config, &origin)?));
    Ok(asked)
}

/// What the project's settings file `name` asks for.
pub(super) fn in_claude(name: &str, file: &ClaudeFile) -> Vec<Privilege> {
    rules_and_hooks(name, &file.allowed, &file.hooks)
}

pub(super) fn in_mcp_file(servers: &BTreeMap<String, McpServer>) -> Vec<Privilege> {
    let ask = |(name, server): (&String, &McpServer)| {
        let (effect, first, pairs) = match server {
            McpServer::Program { words, env } => {
                ("run this MCP server in each job's sandbox", format!("{words:?}"), env)
            }
            McpServer::Address { url, headers } => (
                "send calls, with any variables of yours that it names, to this MCP server",
                url.clone(),
                headers,
            ),
        };
        let pairs: String =
            pairs.iter().map(|(name, value)| format!("\n{name}: {value}")).collect();
        Privilege {
            file: MCP_FILE.to_owned(),
            setting: format!("mcpServers.{name}"),
            effect,
            value: first + &pairs,
        }
    };
    servers.iter().map(ask).collect()
}

/// Whether `source`, of a rule or a hook, is one of a project's own files.
pub fn is_project_file(source: &str) -> bool {
    source == PROJECT_CONFIG || claude::folder_of(source).is_some()
}

pub(super) fn project_origin() -> Origin {
    Origin { name: PROJECT_CONFIG.to_owned(), anchor: None }
}

/// A setting, its effect, and its value if the file has one.
pub(super) type Asked = (&'static str, &'static str, Option<String>);

fn switches(it: Switches) -> [Asked; 8] {
    fn text(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    let expiry = it.expiry.map(humantime::format_duration);
    [
        ("sandbox.enabled", "run all commands as you, with no sandbox", text(it.is_enabled)),
        ("sandbox.accept_gaps", "start runs where the sandbox has gaps", text(it.accepts_gaps)),
        ("sandbox.memory_mib", "raise your limit on memory, in MiB, to", text(it.memory_mib)),
        ("sandbox.cpu_seconds", "raise your limit on CPU seconds to", text(it.cpu_seconds)),
        ("sandbox.processes", "raise your limit on processes to", text(it.processes)),
        ("permissions.default", "stop asking about every call", text(it.asks.map(|_| "allow"))),
        ("permissions.wait", "keep requests waiting when nobody is attached", text(it.wait)),
        ("permissions.expiry", "keep a request waiting for", text(expiry)),
    ]
}

fn grants(config: &Table<'_>) -> Result<[Asked; 4], PlanError> {
    let lines = |key, line: &dyn Fn(&Value<'_>) -> Result<String, PlanError>| {
        let lines: Vec<_> =
            firewall::granted(config, key)?.iter().map(line).collect::<Result<_, _>>()?;
        Ok::<_, PlanError>((!lines.is_empty()).then(|| lines.join("\n")))
    };
    let path = |item: &Value<'_>| {
        item.text(|text| {
            // A harmless name in the project may be a link to anywhere.
            let is_relative = !text.starts_with(['~', '/']);
            let real = config.file().with_file_name(text).canonicalize().ok();
            Ok(match real.filter(|_| is_relative && item.place().resolve(text).is_err()) {
                Some(real) => format!("{text}, which is {}", real.display()),
                None => text.to_owned(),
            })
        })
    };
    let port = |item: &Value<'_>| Ok(item.integer(sandbox::port)?.to_string());
    let name = |item: &Value<'_>| item.text(sandbox::variable);
    Ok([
        ("sandbox.read", "let commands read these paths", lines("read", &path)?),
        ("sandbox.write", "let commands change these paths", lines("write", &path)?),
        ("sandbox.ports", "let commands reach these ports of this machine", lines("ports", &port)?),
        ("sandbox.env", "show commands these variables of yours", lines("env", &name)?),
    ])
}

fn rules_and_hooks(file: &str, allowed: &[Rule], hooks: &[Hook]) -> Vec<Privilege> {
    let rules: Vec<_> = allowed.iter().map(|rule| rule.text().replace('\n', "\\n")).collect();
    let hooks: Vec<_> = hooks.iter().map(hook_line).collect();
    [
        (ALLOW, "let agents make these calls without asking", rules),
        (HOOKS, "let these hooks allow calls, and change them and files", hooks),
    ]
    .into_iter()
    .filter(|(_, _, lines)| !lines.is_empty())
    .map(|(setting, effect, lines)| Privilege {
        file: file.to_owned(),
        setting: setting.to_owned(),
        effect,
        value: lines.join("\n"),
    })
    .collect()
}

fn hook_line(Hook { event, matcher, command, condition, .. }: &Hook) -> String {
    let condition = condition.as_ref().map(|rule| format!(" if {rule}")).unwrap_or_default();
    format!("{}{condition}: {command}", format!("{event} {matcher}").trim_end())
}

fn provider_setting(name: &str) -> String {
    format!("providers.{name}")
}

fn provider_lines(Provider { api, base_url, key_env, concurrency, retries }: Provider) -> String {
    let keys = [
        ("api", api),
        ("base_url", base_url),
        ("key_env", key_env),
        ("concurrency", concurrency.map(|number| number.to_string())),
        ("retries", retries.map(|number| number.to_string())),
    ];
    let lines = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", value?)));
    lines.collect::<Vec<_>>().join("\n")
}

fn price_line(model: &str, Price { input, output, cache_read, cache_write }: &Price) -> String {
    format!(
        "{model}: input {input}, output {output}, cache_read {cache_read}, cache_write {cache_write}"
    )
}

fn in_include_list(text: &str) -> Option<Privilege> {
    let is_pattern = |line: &&str| !line.trim().is_empty() && !line.starts_with('#');
    let patterns: Vec<_> = text.lines().filter(is_pattern).collect();
    (!patterns.is_empty()).then(|| Privilege {
        file: INCLUDE_LIST.to_owned(),
        setting: "patterns".to_owned(),
        effect: "copy the ignored files that match into each worktree, where agents can read them",
        value: patterns.join("\n"),
    })
}
