//! What agents' tools are given: a shell, a search engine, MCP servers, skills, and answers for rehearsals.

use std::collections::BTreeMap;

use serde_json::Value;
use withy_policy::ToolName;
use withy_policy::tool::Offer;

use super::provider;
use crate::error::{PlanError, quote};

const BRAVE_URL: &str = "https://api.search.brave.com";
const BRAVE_KEY: &str = "BRAVE_API_KEY";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolSettings {
    /// Whether the `Bash` tool runs PowerShell.
    pub is_powershell: bool,
    pub search: Option<Search>,
    pub servers: BTreeMap<String, McpServer>,
    pub skills: Vec<Skill>,
    /// By the name of the tool that each replaces.
    pub stand_ins: BTreeMap<String, StandIn>,
}

/// The search engine that `WebSearch` uses.
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    /// `searxng` or `brave`.
    pub api: String,
    pub base_url: String,
    pub key_env: Option<String>,
}

/// An entry of `.mcp.json`, with each `${NAME}` still in it.
#[derive(Clone, Debug, PartialEq)]
pub enum McpServer {
    Program { words: Vec<String>, env: BTreeMap<String, String> },
    Address { url: String, headers: BTreeMap<String, String> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub instructions: String,
    /// From the top of the worktree, or absolute if it is the user's own.
    pub folder: String,
}

/// The answers that a tool gives in a rehearsal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StandIn {
    pub recorded: Vec<RecordedCall>,
    /// The answer to a call that was not recorded.
    pub answer: Option<String>,
    pub is_error: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecordedCall {
    pub input: Value,
    pub output: String,
    pub is_error: bool,
}

impl Search {
    pub fn new(
        api: &str,
        base_url: Option<&str>,
        key_env: Option<&str>,
    ) -> Result<Self, PlanError> {
        let (base_url, key_env) = match (api, base_url) {
            ("brave", _) => (base_url.unwrap_or(BRAVE_URL), key_env.or(Some(BRAVE_KEY))),
            ("searxng", Some(base_url)) => (base_url, key_env),
            ("searxng", None) => {
                return Err(PlanError::new(
                    "SearXNG needs a `base_url`",
                    "give your server's, such as \"http://127.0.0.1:8888\"",
                ));
            }
            _ => {
                return Err(PlanError::new(
                    "`search` needs an `api`",
                    "use \"searxng\" or \"brave\"",
                ));
            }
        };
        let key_env = key_env.map(provider::key_env).transpose()?;
        Ok(Self { api: api.to_owned(), base_url: provider::base_url(base_url)?, key_env })
    }
}

impl McpServer {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Program { .. })
    }

    /// The server's host and port in the form of `sandbox.hosts`, if it is reached by URL.
    pub fn host(&self, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
        let Self::Address { url, .. } = self else { return None };
        let url = url::Url::parse(&expand(url, variable).ok()?).ok()?;
        Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
    }
}

/// Checks the name of a tool that is to be replaced.
pub fn replaceable(name: &str) -> Result<String, PlanError> {
    let is_needed =
        |tool: ToolName| tool.facts().offer == Offer::Essential && tool != ToolName::ReadReport;
    if ToolName::of(name).is_some_and(is_needed) {
        return Err(PlanError::new(
            format!("`{name}` can't be replaced, because every agent needs it"),
            "remove this table",
        ));
    }
    crate::role::tools::check_tool(name).map(|()| name.to_owned())
}

/// The name that a server has in `mcp__SERVER__TOOL`.
pub fn server_name(given: &str) -> Result<String, PlanError> {
    let words =
        given.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|it| !it.is_empty());
    let name = words.collect::<Vec<_>>().join("_");
    if (1..=64).contains(&name.len()) {
        return Ok(name);
    }
    Err(PlanError::new(
        format!("{} can't be the name of an MCP server", quote(given)),
        "use 1 to 64 letters, digits, `-` and `_`",
    ))
}

/// Fills in each `${NAME}` and `${NAME:-default}`. An error is the name of a variable that has no value.
pub fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, (inner, after))) =
        rest.split_once("${").and_then(|(before, open)| Some((before, open.split_once('}')?)))
    {
        let (name, default) =
            inner.split_once(":-").map_or((inner, None), |(name, it)| (name, Some(it)));
        let value = variable(name).filter(|value| !value.is_empty() || default.is_none());
        expanded.extend([before, value.as_deref().or(default).ok_or(name)?]);
        rest = after;
    }
    Ok(expanded + rest)
}
