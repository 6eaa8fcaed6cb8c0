//! No allow rule lifts a denial, and no deny or ask rule lets more through.
//!
//! An input is lines such as `deny Bash(git push *)`, a blank line, and then a command, a path or a name.
#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use withy_policy::{Effect, Places, Request, Rule, Rules, Source, only_reads};

fuzz_target!(|input: &[u8]| check(&String::from_utf8_lossy(input)));

fn check(input: &str) {
    let (lines, subject) = input.split_once("\n\n").unwrap_or(("", input));
    let all = Rules {
        rules: lines.lines().filter_map(rule).collect(),
        ask_by_default: input.len().is_multiple_of(3),
        is_default_firm: false,
    };
    let (mut allowing, mut restricting) = (all.clone(), all.clone());
    allowing.rules.retain(|rule| rule.effect() == Effect::Allow);
    restricting.rules.retain(|rule| rule.effect() != Effect::Allow);
    let places = Places {
        worktree: "/nowhere/me/slot".into(),
        checkout: "/nowhere/me/project".into(),
        home: Some("/nowhere/me".into()),
        is_sandboxed: input.len().is_multiple_of(2),
    };

    let path = Path::new(subject);
    for request in [
        Request::Bash(subject),
        Request::PowerShell(subject),
        Request::Read { tool: "Read", path },
        Request::Edit { tool: "Edit", path },
        Request::Fetch(subject),
        Request::Agent(subject),
        Request::Other(subject),
    ] {
        let decision = all.decide(&request, &places);
        let is_denied = restricting.decide(&request, &places).effect == Effect::Deny;
        assert_eq!(decision.effect == Effect::Deny, is_denied, "{request:?}: {decision:?}");
        // Effects are ordered from the strongest.
        let unrestricted = allowing.decide(&request, &places).effect;
        assert!(decision.effect <= unrestricted, "{request:?}: {decision:?}");
        assert!(!decision.why.contains(char::is_control), "{request:?}: {decision:?}");
    }
    only_reads(subject, &places);
}

fn rule(line: &str) -> Option<Rule> {
    let (effect, text) = match line.split_once(' ')? {
        ("allow", text) => (Effect::Allow, text),
        ("ask", text) => (Effect::Ask, text),
        (_, text) => (Effect::Deny, text),
    };
    Rule::parse(effect, text, Source { name: "the plan".into(), anchor: None }).ok()
}
