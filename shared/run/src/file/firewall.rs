//! Reads `[sandbox]`, `[permissions]` and `[[hooks.EVENT]]`, and tells what narrows from what loosens.

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use withy_policy::hooks::Hook;
use withy_policy::{Effect, Rule, Source as Origin};

use super::keys::Section;
use super::table::{Table, Value};
use crate::error::{quote, quote_path};
use crate::{PlanError, Settings, permissions, plan, sandbox};

/// The keys of one file that hold a single value. Each either narrows or loosens what the weaker layers say.
#[derive(Clone, Copy, Default)]
pub(super) struct Switches {
    pub is_enabled: Option<bool>,
    pub accepts_gaps: Option<bool>,
    pub memory_mib: Option<u64>,
    pub cpu_seconds: Option<u64>,
    pub processes: Option<u64>,
    pub asks: Option<bool>,
    pub wait: Option<bool>,
    pub expiry: Option<Duration>,
}

impl Switches {
    pub fn read(parent: &Table<'_>) -> Result<Self, PlanError> {
        let mut own = Self::default();
        if let Some(table) = parent.group("sandbox", Section::Sandbox)? {
            let limit = |key, check: fn(i64) -> Result<u64, PlanError>| {
                table.get(key).map(|value| value.integer(check)).transpose()
            };
            own.memory_mib = limit("memory_mib", sandbox::memory_mib)?;
            own.cpu_seconds = limit("cpu_seconds", sandbox::cpu_seconds)?;
            own.processes = limit("processes", sandbox::processes)?;
            table.set("accept_gaps", &mut own.accepts_gaps, |it| it.boolean().map(Some))?;
            table.set("enabled", &mut own.is_enabled, |it| it.boolean().map(Some))?;
        }
        if let Some(table) = parent.group("permissions", Section::Permissions)? {
            table.set("default", &mut own.asks, |it| it.text(asks).map(Some))?;
            table.set("wait", &mut own.wait, |it| it.boolean().map(Some))?;
            table
                .set("expiry", &mut own.expiry, |it| it.duration(permissions::expiry).map(Some))?;
        }
        Ok(own)
    }

    /// Those that loosen `settings`, and the others.
    pub fn split(mut self, settings: &Settings) -> (Self, Self) {
        let Settings { sandbox, permissions, .. } = settings;
        let above = |limit: Option<u64>| move |new: &mut u64| limit.is_some_and(|old| *new > old);
        let loosening = Self {
            is_enabled: self.is_enabled.take_if(|is_enabled| !*is_enabled),
            accepts_gaps: self.accepts_gaps.take_if(|accepts| *accepts && !sandbox.accepts_gaps),
            memory_mib: self.memory_mib.take_if(above(sandbox.memory_mib)),
            cpu_seconds: self.cpu_seconds.take_if(above(sandbox.cpu_seconds)),
            processes: self.processes.take_if(above(sandbox.processes)),
            asks: self.asks.take_if(|asks| !*asks && permissions.rules.ask_by_default),
            wait: self.wait.take_if(|wait| *wait),
            expiry: self.expiry.take_if(|expiry| *expiry > permissions.expiry),
        };
        (loosening, self)
    }

    pub fn apply(self, Settings { sandbox, permissions, .. }: &mut Settings) {
        sandbox.is_off = self.is_enabled.map_or(sandbox.is_off, |is_enabled| !is_enabled);
        sandbox.accepts_gaps = self.accepts_gaps.unwrap_or(sandbox.accepts_gaps);
        sandbox.memory_mib = self.memory_mib.or(sandbox.memory_mib);
        sandbox.cpu_seconds = self.cpu_seconds.or(sandbox.cpu_seconds);
        sandbox.processes = self.processes.or(sandbox.processes);
        permissions.rules.ask_by_default = self.asks.unwrap_or(permissions.rules.ask_by_default);
        permissions.wait = self.wait.unwrap_or(permissions.wait);
        permissions.expiry = self.expiry.unwrap_or(permissions.expiry);
    }
}

fn asks(default: &str) -> Result<bool, PlanError> {
    match default {
        "allow" => Ok(false),
        "ask" => Ok(true),
        _ => Err(PlanError::new(
            format!("`default` cannot be {}", quote(default)),
            "write \"allow\" or \"ask\"",
        )),
    }
}

/// The items of the list `sandbox.KEY`.
pub(super) fn granted<'a>(
    parent: &Table<'a>,
    key: &'static str,
) -> Result<Vec<Value<'a>>, PlanError> {
    let list = parent.group("sandbox", Section::Sandbox)?.and_then(|table| table.get(key));
    list.map_or(Ok(Vec::new()), |list| list.items())
}

/// Adds the paths, ports and variables of `parent`.
pub(super) fn add_grants(
    parent: &Table<'_>,
    home: Option<&Path>,
    Settings { sandbox: all, .. }: &mut Settings,
) -> Result<(), PlanError> {
    for (key, paths) in [("read", &mut all.read), ("write", &mut all.write)] {
        for item in granted(parent, key)? {
            item.text(|text| sandbox::add(key, paths, expand(text, parent.file(), home)?))?;
        }
    }
    for item in granted(parent, "ports")? {
        item.integer(|port| sandbox::add("ports", &mut all.ports, sandbox::port(port)?))?;
    }
    for item in granted(parent, "env")? {
        item.text(|name| sandbox::add("env", &mut all.env, sandbox::variable(name)?))?;
    }
    Ok(())
}

/// The absolute path that `file` means by `text`.
fn expand(text: &str, file: &Path, home: Option<&Path>) -> Result<PathBuf, PlanError> {
    let refuse = |fault: &str| {
        let remedy = "name a file or a folder, such as \"~/datasets\" or \"/opt/data\"";
        PlanError::new(format!("the path {} {fault}", quote(text)), remedy)
    };
    let path = match Path::new(text).strip_prefix("~") {
        Ok(rest) => home.ok_or_else(|| refuse("needs HOME, which is not set"))?.join(rest),
        Err(_) if text.trim().is_empty() => return Err(refuse("is empty")),
        Err(_) if text.starts_with(['~', '$']) || text.contains('*') => {
            return Err(refuse("has a variable, a wildcard or another user's `~`"));
        }
        Err(_) => file.with_file_name(text),
    };
    let path = path::absolute(&path)
        .map_err(|error| refuse(&format!("cannot be found from {}: {error}", quote_path(file))))?;
    sandbox::path(path.components().collect())
}

/// The rules of `parent` that have `effect`.
pub(super) fn rules(
    parent: &Table<'_>,
    effect: Effect,
    origin: &Origin,
) -> Result<Vec<Rule>, PlanError> {
    let table = parent.group("permissions", Section::Permissions)?;
    let Some(list) = table.and_then(|table| table.get(permissions::key(effect))) else {
        return Ok(Vec::new());
    };
    let mut rules = Vec::new();
    for item in list.items()? {
        item.text(|text| {
            Rule::add_to(&mut rules, effect, text, origin, "")
                .map_err(|it| permissions::bad_rule(&it))
        })?;
    }
    Ok(rules)
}

pub(super) fn hooks(parent: &Table<'_>, origin: &Origin) -> Result<Vec<Hook>, PlanError> {
    let Some(events) = parent.group("hooks", Section::Hooks)? else { return Ok(Vec::new()) };
    let mut hooks = Vec::new();
    for name in Section::Hooks.keys() {
        let Some(list) = events.get(name) else { continue };
        for entry in list.tables_under(&format!("hooks.{name}"))? {
            let table = entry.table(Section::Hook)?;
            let mut hook = Hook {
                event: name.parse().expect("every key of `hooks` is an event"),
                matcher: String::new(),
                command: String::new(),
                timeout: permissions::HOOK_TIMEOUT,
                source: origin.name.clone(),
                condition: None,
                folder: PathBuf::new(),
                is_untrusted: false,
            };
            table.set("timeout", &mut hook.timeout, |it| it.duration(permissions::hook_timeout))?;
            table.set("command", &mut hook.command, |it| it.text(plan::command))?;
            if let Some(matcher) = table.get("matcher") {
                matcher.text(|text| {
                    text.clone_into(&mut hook.matcher);
                    hook.check().map_err(|fault| permissions::bad_hook(&fault))
                })?;
            }
            permissions::add_hook(&mut hooks, hook).map_err(|error| table.blame(error))?;
        }
    }
    Ok(hooks)
}
