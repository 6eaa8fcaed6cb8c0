//! Which calls, paths and commands a rule matches.

use std::path::{Path, PathBuf};

use super::{Rule, Specifier, access_of};
use crate::location::Location;
use crate::shell::{Part, Script};
use crate::tool::Access;
use crate::{Effect, Places, Request, wildcard};

impl Rule {
    /// Whether this rule alone matches the call. For shell text, an allow rule must cover every command. A deny or ask rule
    /// matches if any command does, or if the text can't be analysed with certainty.
    pub fn matches(&self, request: &Request<'_>, places: &Places) -> bool {
        match *request {
            Request::Read { tool, path } => {
                self.matches_read(tool, &Location::of(path, places), places)
            }
            Request::Edit { tool, path } => {
                self.matches_edit(tool, &Location::of(path, places), places)
            }
            Request::Agent(role) => self.matches_name("Agent", role),
            Request::Skill(name) => self.matches_name("Skill", name),
            Request::Fetch(host) => self.matches_name("WebFetch", host.trim_end_matches('.')),
            Request::Other(tool) | Request::Harmless(tool) | Request::Served { tool, .. } => {
                self.covers_tool(tool)
            }
            Request::Bash(_) | Request::PowerShell(_) if !self.is_about_commands() => false,
            Request::Bash(text) | Request::PowerShell(text) => {
                let is_bash = matches!(request, Request::Bash(_));
                let script =
                    if is_bash { Script::read(text) } else { Script::read_powershell(text) };
                if self.effect != Effect::Allow {
                    return script.doubt.is_some() || self.catches(&script).is_some();
                }
                let mut parts = script.parts.iter().filter(|part| !part.is_transparent).peekable();
                let is_plain =
                    script.doubt.is_none() && script.writes.is_empty() && parts.peek().is_some();
                self.allows_whole(text) || (is_plain && parts.all(|part| self.allows(part)))
            }
        }
    }

    fn names(&self, tool: &str) -> bool {
        let access = access_of(tool);
        match self.tool.as_str() {
            "Read" if access == Some(Access::Analyse) => self.effect != Effect::Allow,
            "Read" => matches!(access, Some(Access::Read | Access::Diff)),
            "Edit" => access == Some(Access::Edit),
            pattern if let Some((server, rest)) = in_server(pattern) => {
                in_server(tool).is_some_and(|(its_server, name)| {
                    // An allow rule must name its server exactly: wildcards in the server's name work only for deny and ask.
                    (server.replace('.', "_") == its_server
                        || self.effect != Effect::Allow && wildcard::matches(server, its_server))
                        && (rest.is_empty() || wildcard::matches(rest, name))
                }) || self.effect != Effect::Allow && wildcard::matches(pattern, tool)
            }
            name if self.effect == Effect::Allow => name == tool,
            pattern => wildcard::matches(pattern, tool),
        }
    }

    /// Whether it matches every call of the tool.
    pub(crate) fn covers_tool(&self, tool: &str) -> bool {
        matches!(self.specifier, Specifier::EveryCall) && self.names(tool)
    }

    pub(crate) fn matches_name(&self, tool: &str, name: &str) -> bool {
        match &self.specifier {
            Specifier::Name(pattern) => {
                self.tool == tool && wildcard::matches(pattern, &name.to_lowercase())
            }
            _ => self.covers_tool(tool),
        }
    }

    /// The pattern of a `WebFetch(domain:…)` rule.
    pub(crate) fn domain(&self) -> Option<&str> {
        match &self.specifier {
            Specifier::Name(pattern) if self.tool == "WebFetch" => Some(pattern),
            _ => None,
        }
    }

    pub(crate) fn is_about_commands(&self) -> bool {
        matches!(self.specifier, Specifier::Command(_)) || self.covers_tool("Bash")
    }

    /// Whether the text, without its quotes, has the word that this Bash rule begins with.
    pub(crate) fn is_mentioned_in(&self, text: &str) -> bool {
        let pattern = self.text.split_once('(').map_or("", |(_, pattern)| pattern.trim_start());
        let end = pattern.find([' ', ':', '*', ')']).unwrap_or(pattern.len());
        let (first, rest) = pattern.split_at(end);
        let word = first.rsplit('/').next().unwrap_or(first);
        let text = text.replace("\\\n", "").replace(['\'', '"', '\\'], "");
        word.is_empty()
            || text.match_indices(word).any(|(at, _)| {
                let before = text.split_at(at).0;
                let after = text.split_at(at + word.len()).1;
                !before.ends_with(char::is_alphanumeric)
                    && (rest.starts_with('*') || !after.starts_with(char::is_alphanumeric))
            })
    }

    /// Whether it is a `Read` deny with a path.
    pub(crate) fn hides_files(&self) -> bool {
        self.effect == Effect::Deny && self.guards_files()
    }

    /// The one file or folder that it hides, if it names that in full and makes no exception.
    pub(crate) fn hidden_path(&self, home: Option<&Path>) -> Option<PathBuf> {
        let pattern =
            self.text.strip_prefix("Read(")?.strip_suffix(')')?.trim().trim_end_matches("/**");
        let is_plain = self.hides_files()
            && self.exceptions.is_empty()
            && !pattern.contains(['*', '?', '[', '{']);
        let path = match pattern.strip_prefix("~/") {
            Some(rest) => home?.join(rest),
            None => Path::new("/").join(pattern.strip_prefix("//")?),
        };
        is_plain.then_some(path)
    }

    /// Whether it is a `Read` deny or ask with a path.
    pub(crate) fn guards_files(&self) -> bool {
        self.effect != Effect::Allow
            && self.tool == "Read"
            && matches!(self.specifier, Specifier::Path(_))
    }

    pub(crate) fn guards(&self, name: &Path, places: &Places) -> bool {
        self.guards_files()
            && matches!(&self.specifier, Specifier::Path(pattern) if pattern.matches_name(name, false, places))
    }

    pub(crate) fn matches_read(&self, tool: &str, location: &Location, places: &Places) -> bool {
        match &self.specifier {
            Specifier::Path(pattern) => self.names(tool) && pattern.matches(location, places),
            _ => self.covers_tool(tool),
        }
    }

    pub(crate) fn matches_edit(&self, tool: &str, location: &Location, places: &Places) -> bool {
        self.matches_read(if self.hides_files() { "Read" } else { tool }, location, places)
    }

    /// The text in the script that a deny or ask rule matches.
    pub(crate) fn catches<'a>(&self, script: &'a Script) -> Option<&'a str> {
        let Specifier::Command(pattern) = &self.specifier else {
            return self
                .covers_tool("Bash")
                .then(|| script.lines.first().map_or("", String::as_str));
        };
        let mut texts = script.parts.iter().flat_map(|part| &part.spellings).chain(&script.lines);
        texts.find(|text| pattern.matches(text)).map(String::as_str)
    }

    /// Whether this allow rule covers the shell text as a whole: it is an exact match, or a bare `Bash`.
    pub(crate) fn allows_whole(&self, text: &str) -> bool {
        match &self.specifier {
            Specifier::Command(pattern) => pattern.is_exactly(text.trim()),
            _ => self.covers_tool("Bash"),
        }
    }

    pub(crate) fn allows(&self, part: &Part) -> bool {
        matches!(&self.specifier, Specifier::Command(pattern) if part.is_allowed_by(pattern))
    }
}

/// The two parts of `mcp__SERVER__TOOL`. The second is empty in `mcp__SERVER`.
fn in_server(name: &str) -> Option<(&str, &str)> {
    let rest = name.strip_prefix("mcp__")?;
    Some(rest.split_once("__").unwrap_or((rest, "")))
}
