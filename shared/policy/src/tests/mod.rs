mod commands;
mod paths;
mod properties;
mod rules;
mod secrets;

use crate::{Effect, Places, Request, Rule, Rules, Source};

fn rule(effect: Effect, text: &str) -> Rule {
    Rule::parse(effect, text, Source { name: "the plan".into(), anchor: None }).unwrap()
}

fn rules(rules: &[(Effect, &str)]) -> Rules {
    Rules {
        rules: rules.iter().map(|(effect, text)| rule(*effect, text)).collect(),
        ask_by_default: false,
        is_default_firm: false,
    }
}

fn asking(list: &[(Effect, &str)]) -> Rules {
    Rules { ask_by_default: true, ..rules(list) }
}

fn places() -> Places {
    Places {
        worktree: "/nowhere/me/.state/slot".into(),
        checkout: "/nowhere/me/project".into(),
        home: Some("/nowhere/me".into()),
        is_sandboxed: true,
    }
}

/// Reports every command that gets another effect, not only the first.
#[track_caller]
fn assert_commands(rules: &Rules, places: &Places, effect: Effect, commands: &[&str]) {
    let decisions =
        commands.iter().map(|command| (command, rules.decide(&Request::Bash(command), places)));
    let wrong: Vec<_> = decisions
        .filter(|(_, got)| got.effect != effect)
        .map(|(command, got)| (command, got.why))
        .collect();
    assert!(wrong.is_empty(), "expected {effect}: {wrong:#?}");
}
