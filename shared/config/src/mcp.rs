//! Reads `.mcp.json`. Other programs share the file and it restricts nothing, so unusable entries get only a warning.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use withy_run::error::quote;
use withy_run::settings::tools;
use withy_run::{McpServer, PlanError};

use crate::file::{Project, is_present};
use crate::trust::{Gate, Privilege};

const MCP_FILE: &str = ".mcp.json";
const MAX_SERVERS: usize = 64;

#[derive(Default)]
pub struct McpFile {
    pub servers: BTreeMap<String, McpServer>,
    pub warnings: Vec<String>,
}

impl McpFile {
    pub fn of_project(root: &Path) -> Self {
        let mut file = Self::default();
        let path = root.join(MCP_FILE);
        if is_present(&path)
            && let Err(why) = file.read(&path)
        {
            file.warnings.push(format!("{MCP_FILE} is skipped: {why}"));
        }
        file
    }

    /// The privileges that the file needs trust for: one for each server.
    pub fn asked(&self) -> Vec<Privilege> {
        let mut gate = Gate::closed(MCP_FILE);
        for (name, server) in &self.servers {
            let (effect, first, pairs) = match server {
                McpServer::Program { words, env } => {
                    ("run this MCP server in each job's sandbox", format!("{words:?}"), env)
                }
                McpServer::Address { url, headers } => (
                    "send calls, with any of your environment variables that it names, to this MCP server",
                    url.clone(),
                    headers,
                ),
            };
            let pairs = pairs.iter().map(|(name, value)| format!("{name}: {value}"));
            gate.allows_all(
                &format!("mcpServers.{name}"),
                effect,
                [first].into_iter().chain(pairs),
            );
        }
        gate.asked
    }

    fn read(&mut self, path: &Path) -> Result<(), String> {
        if !path.is_file() {
            return Err("it is not an ordinary file".to_owned());
        }
        // It may hold keys, so no line of it is shown.
        let source = Project::read(path).map_err(|error| error.without_text().to_string())?;
        if source.text.trim().is_empty() {
            return Ok(());
        }
        let top: Value = serde_json::from_str(&source.text)
            .map_err(|error| format!("it is not valid JSON: {error}"))?;
        // Plugins' files leave the outer key out.
        let entries = top
            .get("mcpServers")
            .unwrap_or(&top)
            .as_object()
            .ok_or("`mcpServers` must be an object")?;
        if entries.len() > MAX_SERVERS {
            return Err(format!("it has over {MAX_SERVERS} servers"));
        }
        for (given, entry) in
            entries.iter().filter(|(name, entry)| *name != "$schema" && entry["disabled"] != true)
        {
            if let Err(why) = self.add(given, entry) {
                self.warnings
                    .push(format!("{MCP_FILE}: the server {} is skipped: {why}", quote(given)));
            }
        }
        Ok(())
    }

    fn add(&mut self, given: &str, entry: &Value) -> Result<(), String> {
        let name =
            tools::server_name(given).map_err(|error: PlanError| error.cause().to_owned())?;
        if self.servers.contains_key(&name) {
            return Err(format!("another is also called {}", quote(&name)));
        }
        self.servers.insert(name, server(entry)?);
        Ok(())
    }
}

fn server(entry: &Value) -> Result<McpServer, String> {
    let required = |key: &str| match entry[key].as_str() {
        Some(text) if !text.trim().is_empty() => Ok(text.to_owned()),
        _ => Err(format!("it has no `{key}`")),
    };
    let usual =
        if entry["command"].is_null() && entry["url"].is_string() { "http" } else { "stdio" };
    match entry["type"].as_str().unwrap_or(usual) {
        "stdio" => {
            let arguments = match &entry["args"] {
                Value::Null => Some(Vec::new()),
                list => list.as_array().and_then(|items| items.iter().map(text).collect()),
            };
            let words =
                [vec![required("command")?], arguments.ok_or("`args` must be a list of text")?];
            Ok(McpServer::Program { words: words.concat(), env: texts(entry, "env")? })
        }
        "http" | "streamable-http" => {
            Ok(McpServer::Address { url: required("url")?, headers: texts(entry, "headers")? })
        }
        other => Err(format!("withy supports `stdio` and `http`, and not {}", quote(other))),
    }
}

fn texts(entry: &Value, key: &str) -> Result<BTreeMap<String, String>, String> {
    let pair = |(name, value): (&String, &Value)| Some((name.clone(), text(value)?));
    let pairs = match &entry[key] {
        Value::Null => Some(BTreeMap::new()),
        object => object.as_object().and_then(|fields| fields.iter().map(pair).collect()),
    };
    pairs.ok_or_else(|| format!("`{key}` must be an object of text"))
}

/// A scalar as text, since people leave the quotes off ports and switches.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
