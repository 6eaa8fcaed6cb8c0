//! Which of a project's MCP servers a settings file lets start.

use serde_json::Value;
use withy_run::settings::tools;
use withy_run::{McpServer, PlanError};

use super::reader::{Reader, items};

/// The file of an organisation's own servers.
pub(super) const MANAGED: &str = "managed-mcp.json";

#[derive(Default)]
pub struct Servers {
    denied: Vec<Entry>,
    /// `None` allows all.
    allowed: Option<Vec<Entry>>,
}

enum Entry {
    Name(String),
    Command(Vec<String>),
    Url(globset::GlobMatcher),
}

impl Servers {
    pub(super) fn none() -> Self {
        Self { denied: Vec::new(), allowed: Some(Vec::new()) }
    }

    pub fn admit(&self, name: &str, server: &McpServer) -> bool {
        let matches = |entry: &Entry| match (entry, server) {
            (Entry::Name(listed), _) => tools::server_name(listed).is_ok_and(|it| it == name),
            (Entry::Command(listed), McpServer::Program { words, .. }) => listed == words,
            (Entry::Url(listed), McpServer::Address { url, .. }) => listed.is_match(url),
            _ => false,
        };
        // A project picks its servers' names, so match by name only if the list has no command or URL for this kind.
        let is_of_its_kind = |entry: &&Entry| match server {
            McpServer::Program { .. } => matches!(entry, Entry::Command(_)),
            McpServer::Address { .. } => matches!(entry, Entry::Url(_)),
        };
        let allows = |list: &Vec<Entry>| match list.iter().any(|entry| is_of_its_kind(&entry)) {
            true => list.iter().filter(is_of_its_kind).any(matches),
            false => list.iter().any(matches),
        };
        !self.denied.iter().any(matches) && self.allowed.as_ref().is_none_or(allows)
    }
}

impl Reader<'_> {
    pub(super) fn servers(&self, top: &Value) -> Result<Servers, PlanError> {
        let list = |key: &str| {
            let entries: Option<Vec<_>> = items(&top[key]).iter().map(entry).collect();
            let remedy = "give each server as its name, or as {\"serverName\": \"NAME\"}";
            entries.ok_or_else(|| self.refuse(key, "has an entry that can't be read", remedy))
        };
        let mut denied = list("disabledMcpjsonServers")?;
        denied.extend(list("deniedMcpServers")?);
        let allowed = (!top["allowedMcpServers"].is_null()).then(|| list("allowedMcpServers"));
        Ok(Servers { denied, allowed: allowed.transpose()? })
    }
}

fn entry(value: &Value) -> Option<Entry> {
    if let Some(name) = value.as_str().or(value["serverName"].as_str()) {
        return Some(Entry::Name(name.to_owned()));
    }
    if let Some(url) = value["serverUrl"].as_str() {
        let glob = Vec::from_iter(url.split('*').map(globset::escape)).join("*");
        let glob = globset::GlobBuilder::new(&glob).case_insensitive(true).build().ok()?;
        return Some(Entry::Url(glob.compile_matcher()));
    }
    let words = value["serverCommand"].as_array()?.iter();
    words.map(|word| word.as_str().map(str::to_owned)).collect::<Option<_>>().map(Entry::Command)
}
