use serde_json::json;

use super::*;

fn hook(matcher: &str) -> Hook {
    Hook {
        event: HookEvent::PreToolUse,
        matcher: matcher.into(),
        command: "true".into(),
        timeout: Duration::from_secs(5),
        source: "a test".into(),
        condition: Some("Bash(git *)".into()),
        folder: "pay".into(),
        is_untrusted: true,
    }
}

#[test]
fn a_matcher_is_everything_or_exact_names_or_an_unanchored_pattern() {
    for (matcher, tool, takes) in [
        ("", "Bash", true),
        ("*", "Bash", true),
        ("Write|Edit|MultiEdit", "Edit", true),
        ("Write, Edit", "Edit", true),
        ("MultiEdit", "Edit", false),
        ("Edit", "MultiEdit", false),
        ("^(Gr|Gl)", "Glob", true),
        ("ri.e", "Write", true),
        ("ri.e", "Read", false),
    ] {
        assert_eq!(hook(matcher).is_for(tool), takes, "{matcher} {tool}");
        assert_eq!(hook(matcher).check(), Ok(()));
    }
}

#[test]
fn a_broken_matcher_is_reported_and_skips_no_call() {
    assert!(hook("(Edit").check().unwrap_err().contains("`(Edit`"));
    assert!(hook("(Edit").is_for("Bash"));
}

#[test]
fn a_hook_survives_the_wire() {
    for event in HookEvent::ALL {
        let hook = Hook { event, ..hook("Bash") };
        assert_eq!(Hook::try_from(v1::Hook::from(&hook)), Ok(hook));
    }
    assert!("SessionStart".parse::<HookEvent>().is_err());
}

#[test]
fn every_way_of_objecting_gives_its_reason() {
    let deny = json!({"permissionDecision": "deny", "permissionDecisionReason": "why"});
    for (code, stdout, stderr) in [
        (2, r#"{"ok": true}"#, "why\n"),
        (2, "why", ""),
        (0, r#" {"ok": false, "reason": "why"} and more"#, ""),
        (1, r#"{"decision": "block", "reason": "why"}"#, "noise"),
        (0, &json!({"hookSpecificOutput": deny}).to_string(), ""),
    ] {
        assert_eq!(
            Answer::read(code, stdout, stderr).objection.as_deref(),
            Some("why"),
            "{stdout}"
        );
    }
    assert!(Answer::read(0, r#"{"decision": "block", "reason": "a"b"}"#, "").objection.is_some());
    assert!(Answer::read(2, "", &"語".repeat(50_000)).objection.unwrap().chars().count() < 10_010);
}

#[test]
fn other_codes_and_other_output_say_nothing() {
    for (code, stdout) in [(0, ""), (1, "failed"), (0, "{'a': 1}"), (0, r#"{"ok": true}"#)] {
        assert_eq!(Answer::read(code, stdout, "noise"), Answer::default(), "{stdout}");
    }
}
