//! The sandbox's settings, the rules and the hooks that are in force.

use std::path::PathBuf;

use withy_config::{Suggestion, is_project_file};
use withy_policy::Effect;
use withy_run::Settings;

use crate::terminal::{Cell, Column, Page, Table, Tone, first_line};

/// What differs from the defaults, as names and values.
pub fn facts(
    Settings { sandbox, permissions, tools, .. }: &Settings,
) -> Vec<(&'static str, String)> {
    let paths = |paths: &[PathBuf]| joined(paths.iter().map(|path| path.display().to_string()));
    let limits = [
        sandbox.memory_mib.map(|limit| format!("{limit} MiB")),
        sandbox.cpu_seconds.map(|limit| format!("{limit} CPU seconds")),
        sandbox.processes.map(|limit| format!("{limit} processes")),
    ];
    let expiry = humantime::format_duration(permissions.expiry);
    let facts = [
        ("Read", paths(&sandbox.read)),
        ("Write", paths(&sandbox.write)),
        ("Ports", joined(sandbox.ports.iter().map(u16::to_string))),
        ("Env", joined(sandbox.env.iter().cloned())),
        ("Limits", joined(limits.into_iter().flatten())),
        ("Shell", tools.is_powershell.then(|| "pwsh".to_owned())),
        ("Search", tools.search.as_ref().map(|search| search.api.clone())),
        ("MCP", joined(tools.servers.keys().cloned())),
        ("Skills", joined(tools.skills.iter().map(|skill| skill.name.clone()))),
        ("Default", permissions.rules.ask_by_default.then(|| "ask about every call".to_owned())),
        (
            "Requests",
            permissions.wait.then(|| format!("wait {expiry}, even when nobody is attached")),
        ),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn suggestion(page: &mut Page, Suggestion { check, setup, hosts }: &Suggestion) {
    let hosts = (!hosts.is_empty()).then(|| hosts.join(", "));
    for (name, value) in [("  Setup", setup), ("  Check", check), ("  Hosts", &hosts)] {
        value.iter().for_each(|value| fact(page, name, value));
    }
}

pub fn fact(page: &mut Page, name: &str, value: &str) {
    page.put(Tone::Faint, &format!("{name:10}")).line(Tone::Plain, value.trim());
}

/// A table of the rules and one of the hooks, if there are any.
pub fn rules_and_hooks(page: &mut Page, settings: &Settings) {
    let width = (page.width() / 2).max(20);
    let mut rules: Vec<_> = settings.permissions.rules.rules.iter().collect();
    rules.sort_by_key(|rule| rule.effect());
    if !rules.is_empty() {
        let rows = rules.iter().map(|rule| {
            let needs_trust = rule.effect() == Effect::Allow;
            let source = source(&rule.source().name, needs_trust);
            [rule.effect().to_string(), rule.text().to_owned(), source].map(Cell::plain)
        });
        let columns =
            [Column::left("EFFECT"), Column::left("RULE").at_most(width), Column::left("FROM")];
        page.gap();
        Table::new(columns, rows).render(page);
    }
    if !settings.hooks.is_empty() {
        let rows = settings.hooks.iter().map(|hook| {
            let when = format!("{} {}", hook.event, hook.matcher).trim_end().to_owned();
            let from = match hook.is_untrusted {
                true => format!("{} (can only block)", hook.source),
                false => source(&hook.source, true),
            };
            [when, from, first_line(&hook.command)].map(Cell::plain)
        });
        let columns =
            [Column::left("HOOK").at_most(width), Column::left("FROM"), Column::left("COMMAND")];
        page.gap();
        Table::new(columns, rows).render(page);
    }
}

fn source(name: &str, needs_trust: bool) -> String {
    if needs_trust && is_project_file(name) { format!("{name} (trusted)") } else { name.to_owned() }
}

fn joined(items: impl Iterator<Item = String>) -> Option<String> {
    items.reduce(|all, item| format!("{all}, {item}"))
}
