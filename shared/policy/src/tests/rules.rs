use std::path::Path;

use withy_proto::v1;

use super::*;
use crate::Effect::{Allow, Ask, Deny};

#[test]
fn rules_of_real_settings_files_parse_and_survive_the_wire() {
    let source = Source { name: "settings".into(), anchor: Some("/settings".into()) };
    for text in [
        "Bash(done)",
        "Bash(do grep -c \"(x)\" \"$file\")",
        "Bash(PYTHONPATH=src python:*)",
        "Write(*)",
        "Read(//Users/name/**)",
        "WebFetch(domain:*.example.com)",
        "mcp__server__*",
        "Agent(Explore)",
    ] {
        for effect in [Deny, Ask, Allow] {
            let rule = Rule::parse(effect, text, source.clone()).unwrap();
            assert_eq!(Rule::try_from(v1::Rule::from(&rule)).as_ref(), Ok(&rule));
            assert!(!rule.matches(&Request::Bash("ls"), &places()), "{text}");
        }
    }
    assert!(Rule::try_from(v1::Rule { text: "Bash".into(), ..Default::default() }).is_err());
}

#[test]
fn mistakes_are_refused_and_named() {
    for text in ["", "Bash(ls", "(ls)", "git push", "Bash()", "bash(ls)", "Read([a)", "Bash(ls) x"]
    {
        let error =
            Rule::parse(Deny, text, Source { name: String::new(), anchor: None }).unwrap_err();
        assert!(error.to_string().starts_with(&format!("`{text}` is not a rule: ")));
    }
}

#[test]
fn deny_beats_ask_beats_allow_however_specific() {
    let rules =
        rules(&[(Allow, "Bash(git tag v1)"), (Ask, "Bash(git *)"), (Deny, "Bash(git tag -d *)")]);
    assert_commands(&rules, &places(), Ask, &["git tag v1"]);
    let decision = rules.decide(&Request::Bash("git status && git tag -d v1"), &places());
    assert_eq!(
        decision.why,
        "the deny rule `Bash(git tag -d *)` from the plan matches `git tag -d v1`"
    );
    assert_eq!(decision.rule.as_ref(), rules.rules.last());
}

#[test]
fn a_final_star_needs_a_word_boundary_and_no_star_is_exact() {
    let rules = asking(&[
        (Allow, "Bash(ls *)"),
        (Allow, "Bash(make:*)"),
        (Allow, "Bash(pwd)"),
        (Allow, "Bash(a*z)"),
    ]);
    assert_commands(
        &rules,
        &places(),
        Allow,
        &["ls", "ls  -l", "make", "make all", "pwd", "a to z"],
    );
    assert_commands(&rules, &places(), Ask, &["lsof", "maker", "pwd -P", "a to y"]);
}

#[test]
fn a_command_that_is_allowed_word_for_word_is_so_whatever_the_order() {
    let mut list = [(Allow, "Bash"), (Allow, "Bash(eval $X rm)"), (Deny, "Bash(rm *)")];
    for _ in 0..2 {
        assert_commands(&rules(&list), &places(), Allow, &["eval $X rm"]);
        assert_commands(&rules(&list), &places(), Ask, &["eval $Y rm"]);
        list.reverse();
    }
}

#[test]
fn a_bare_deny_hides_its_tools_but_never_finish() {
    let hidden = |text| {
        let tools = ["Read", "Grep", "Edit", "Write", "Bash", "Finish"];
        tools
            .into_iter()
            .filter(|tool| rules(&[(Deny, text)]).hides_tool(tool))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(hidden("*"), "Read Grep Edit Write Bash");
    assert_eq!(hidden("Read"), "Read Grep");
    assert_eq!(hidden("Edit"), "Edit Write");
    assert_eq!(hidden("Write"), "Write");
    assert_eq!(hidden("Bash(*)"), "Bash");
    assert_eq!(hidden("Bash(ls)") + &hidden("mcp__*") + &hidden("Read(x)"), "");
}

#[test]
fn asking_by_default_spares_only_finish_and_what_is_allowed() {
    let rules = asking(&[(Allow, "Read"), (Allow, "*"), (Deny, "Finish")]);
    let effect = |request| rules.decide(&request, &places()).effect;
    assert_eq!(effect(Request::Other("Finish")), Allow);
    assert_eq!(effect(Request::Read { tool: "Glob", path: Path::new(".") }), Allow);
    assert_eq!(effect(Request::Edit { tool: "Write", path: Path::new("a") }), Ask);
    assert_eq!(effect(Request::Other("Remember")), Ask);
    assert_eq!(effect(Request::Bash("ls")), Ask);
}

#[test]
fn one_rule_matches_any_part_unless_it_allows() {
    let matches =
        |effect, text| rule(effect, "Bash(git *)").matches(&Request::Bash(text), &places());
    assert!(matches(Deny, "ls && git log") && matches(Deny, "$x") && !matches(Deny, "ls"));
    assert!(
        matches(Allow, "git add . && git log")
            && !matches(Allow, "ls && git log")
            && !matches(Allow, "")
    );
}

#[test]
fn the_web_skills_and_mcp_servers_are_matched_by_name() {
    use Effect::{Allow, Ask, Deny};
    let served = |tool| Request::Served { tool, is_local: false };
    for (given, request, effect) in [
        ((Allow, "WebFetch(domain:Example.com)"), Request::Fetch("example.com."), Allow),
        ((Allow, "WebFetch(domain:example.com)"), Request::Fetch("docs.example.com"), Ask),
        ((Allow, "WebFetch(domain:*.example.com)"), Request::Fetch("a.b.example.com"), Allow),
        ((Allow, "WebFetch(domain:*.example.com)"), Request::Fetch("badexample.com"), Ask),
        ((Allow, "WebFetch(https://example.com/*)"), Request::Fetch("example.com"), Ask),
        ((Deny, "WebFetch(https://example.com/*)"), Request::Fetch("example.org"), Deny),
        ((Deny, "Skill(deploy *)"), Request::Skill("Deploy"), Deny),
        ((Deny, "Agent(deploy)"), Request::Skill("deploy"), Allow),
        ((Allow, "mcp__db"), served("mcp__db__query"), Allow),
        ((Allow, "mcp__db"), served("mcp__db2__query"), Ask),
        ((Allow, "mcp__db__get_*"), served("mcp__db__get_row"), Allow),
        ((Allow, "mcp__*"), served("mcp__db__query"), Ask),
        ((Deny, "mcp__*"), served("mcp__db__query"), Deny),
        ((Deny, "mcp__*drop*"), served("mcp__db__drop_table"), Deny),
        ((Deny, "mcp__db__query(table:users)"), served("mcp__db__query"), Deny),
        ((Deny, "AskUserQuestion"), Request::Harmless("AskUser"), Deny),
        ((Deny, "Bash(git push *)"), Request::PowerShell("git status; git push"), Deny),
        ((Deny, "Bash(git push *)"), Request::PowerShell("IEX 'git push'"), Ask),
        ((Deny, "mcp__my.db"), served("mcp__my_db__query"), Deny),
        ((Deny, "Bash(git push *)"), Request::PowerShell("git status"), Allow),
        ((Deny, "Bash(git push *)"), Request::PowerShell(r"echo a\; git push"), Ask),
    ] {
        assert_eq!(
            rules(&[given]).decide(&request, &places()).effect,
            effect,
            "{given:?} {request:?}"
        );
    }
}
