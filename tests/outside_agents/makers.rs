//! What Claude Code and Codex print, and what withy makes of it.

use super::*;

#[test]
fn an_error_in_the_output_is_a_failure_whatever_the_exit_code() {
    let mut world = World::new();
    let error = claude_says(json!({"is_error": true, "result": "Prompt is too long"}));
    world.install("claude", &format!("touch half\n{error}"));
    world.install("codex", &print([json!({"type": "turn.failed", "error": {"message": "Oops"}})]));

    let run = world.run(plan([task("a", "claude"), task("b", "codex")])).exits(1);

    let run = run.has("a", "failed").has("b", "failed");
    assert_contains(&run.task("a")["reason"], "Prompt is too long");
    assert_contains(&run.task("b")["reason"], "Oops");
    assert_eq!(run.work("a", "half"), "");

    world.install("codex", "touch half; echo not json");
    let run = world.run(task("b", "codex")).exits(1);
    assert_contains(&run.task("b")["reason"], "without saying how its work went");
}

#[test]
fn a_usage_limit_pauses_the_run_until_the_conversation_goes_on() {
    let mut world = World::new();
    let limit = print([
        json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 4102444800u64}}),
    ]) + &claude_says(json!({"is_error": true, "result": "You've hit your limit"}));
    let done = claude_is_done();
    world.install(
        "claude",
        &format!(
            "case \"$*\" in *'--resume session-1'*) touch b\n{done};; *) touch a\n{limit};; esac"
        ),
    );

    let paused = world.run(task("a", "claude")).exits(3);

    assert_contains(&paused["reason"], "resets at 2100-01-01 00:00 UTC");
    assert_eq!(world.withy("resume --json").exits(0).files(), ["README.md", "a", "b"]);
}

#[test]
fn a_conversation_that_is_gone_is_begun_anew_with_the_whole_brief() {
    let mut world = World::new();
    let done = claude_is_done();
    let work = "if test -e begun; then cat > brief; else touch begun; fi";
    world.install("claude", &format!("case \"$*\" in *--resume*) exit 1;; esac\n{work}\n{done}"));

    let check = "test -e brief || { echo no-brief; exit 1; }";
    let run = world.run(plan([task("a", "claude")]).check(check)).exits(0);

    ["Do the work.", "no-brief"].iter().for_each(|it| assert_contains(run.landed("brief"), it));
}

#[test]
fn what_a_program_reports_is_in_the_audit_the_log_and_the_trace_without_secrets() {
    let mut world = World::new();
    let item = |item| json!({"type": "item.completed", "item": item});
    let output = print([
        json!({"type": "thread.started", "thread_id": "t"}),
        item(
            json!({"id": "1", "type": "command_execution", "command": "make lint", "exit_code": 2, "aggregated_output": "lint says no"}),
        ),
        item(json!({"id": "2", "type": "file_change", "changes": [{"path": "a", "kind": "add"}]})),
        item(json!({"id": "3", "type": "agent_message", "text": format!("Used {KEY}.")})),
        json!({"type": "turn.completed", "usage": {"input_tokens": 5}}),
    ]);
    world.install("codex", &format!("touch a\n{output}"));

    let run = world.run(task("a", "codex")).exits(0);

    assert_eq!(run.task("a")["summary"], "Used [redacted].");
    assert_eq!(run["usage"]["input_tokens"], 0, "only the gateway's count is believed");
    let audit = world.withy("audit --json");
    let tools = items(&audit["entries"]).iter().map(|call| string(&call["tool"]));
    assert_eq!(Vec::from_iter(tools), ["Bash", "Write", "Finish"]);
    assert_contains(world.withy("logs last a"), "lint says no");
    assert_eq!(world.stored_trace().named("execute_tool").len(), 3);
    world.withy("replay").refuses(&["codex"]);
}

#[test]
fn a_sign_in_is_used_where_it_lies_and_the_report_says_so() {
    let mut world = World::new();
    let spent = json!({"claude-sonnet-5-6[1m]": {"inputTokens": 1_000_000, "outputTokens": 0}});
    let done = claude_says(json!({"result": "Done.", "modelUsage": spent}));
    let refresh = r#"echo second >> "$CLAUDE_CONFIG_DIR/.credentials.json""#;
    world.install("claude", &format!("{refresh}; env > env\n{done}"));
    let flags = ["--login", "--json"];

    let paused = world.run_with(task("a", "claude"), &flags).exits(3);
    assert_contains(&paused["reason"], "no sign-in in ~/.claude");
    world.home.write(".claude/.credentials.json", "refresh-token-1\n");
    let run = world.withy("resume --json").exits(0);

    assert_eq!(world.home.sh("cat .claude/.credentials.json"), "refresh-token-1\nsecond");
    assert!(world.stored("refresh-token-1").is_empty());
    assert_lacks(run.landed("env"), "ANTHROPIC_API_KEY");
    assert_eq!(run["usage"]["usd"], 2.0);
    ["self-reported", "could read and change the folder"]
        .iter()
        .for_each(|it| assert_contains(&run["summary"], it));
}

#[test]
fn instructions_too_long_for_an_argument_come_on_standard_input() {
    let mut world = World::new();
    world.install("claude", &format!("cat > input\n{}", claude_is_done()));
    let body = format!(
        "---\nname: wordy\ndescription: Long.\n---\n{}The last rule.",
        "Mind this.\n".repeat(4000)
    );
    world
        .repo
        .commit(&[(".claude/agents/wordy.md", &body), ("AGENTS.md", &"Be brief.\n".repeat(3000))]);

    let run = world.run(task("a", "claude").with("role = \"wordy\"")).exits(0);

    assert_contains(run.landed("input"), "The last rule.");
}
