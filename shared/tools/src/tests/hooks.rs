use std::time::Duration;

use withy_policy::hooks::HookEvent::{self, PostToolUse, PreToolUse, Stop, SubagentStop};

use super::*;

fn hook(event: HookEvent, command: &str) -> Hook {
    let (matcher, source, timeout) = (String::new(), "a test".into(), Duration::from_secs(60));
    Hook {
        event,
        matcher,
        command: command.into(),
        timeout,
        source,
        condition: None,
        folder: Default::default(),
        is_untrusted: false,
    }
}

fn saying(specific: Value) -> Hook {
    hook(PreToolUse, &format!("echo '{}'", json!({"hookSpecificOutput": specific})))
}

fn write(path: &str) -> Value {
    json!({"file_path": path, "content": "x"})
}

#[tokio::test]
async fn hooks_get_the_call_with_an_absolute_path_if_matcher_and_condition_take_it() {
    let hooks = [
        Hook { matcher: "Write|Edit".into(), ..hook(PreToolUse, "cat >../before") },
        Hook { condition: Some("Bash(echo *)".into()), ..hook(PostToolUse, "cat >../after") },
    ];
    let tree = Worktree::new().await.hooked(hooks, &[]);
    tree.sh("true && echo said").await;
    tree.ok("Write", write("a")).await;
    tree.sh("true").await;

    let input = |file| serde_json::from_str::<Value>(&tree.get(file)).unwrap();
    let before = input("../before");
    assert_eq!(before["tool_input"]["file_path"], json!(tree.root.join("a")));
    assert_eq!(
        (&before["cwd"], &before["hook_event_name"]),
        (&json!(tree.root), &json!("PreToolUse"))
    );
    assert_has(input("../after")["tool_response"]["stdout"].as_str().unwrap(), "said");
}

#[tokio::test]
async fn a_guard_blocks_if_it_objects_or_cannot_answer_but_not_for_another_code() {
    let slow = Hook { timeout: Duration::from_millis(50), ..hook(PreToolUse, "sleep 600") };
    for (guard, reason) in [
        (hook(PreToolUse, "echo no-way >&2; exit 2"), "no-way"),
        (hook(PreToolUse, "./missing"), "could not be started"),
        (hook(PreToolUse, "sh -c 'kill -9 $$'; exit $?"), "signal 9"),
        (slow, "timed out"),
    ] {
        let allow = saying(json!({"permissionDecision": "allow"}));
        let tree = Worktree::new().await.hooked([guard, allow], &[]);
        assert_has(&tree.error("Write", write("a")).await, reason);
        assert!(!tree.root.join("a").exists() && tree.desk.last().verdict == Verdict::Blocked);
    }
    let tree = Worktree::new()
        .await
        .hooked([hook(PreToolUse, "exit 1"), hook(PostToolUse, "./missing")], &[]);
    tree.ok("Write", write("a")).await;
    assert_eq!(tree.desk.warnings.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn a_hooks_allow_beats_only_the_default_and_its_ask_reaches_a_person() {
    let tree = Worktree::new().await.hooked([saying(json!({"permissionDecision": "allow"}))], &[]);
    tree.desk.rules.lock().unwrap().ask_by_default = true;
    tree.desk.add(Effect::Deny, "Edit(./denied)");
    tree.desk.add(Effect::Ask, "Edit(./asked)");
    tree.desk.will_answer(false);
    tree.ok("Write", write("other")).await;
    assert_has(&tree.error("Write", write("denied")).await, "denied");
    assert_has(&tree.error("Write", write("asked")).await, "not today");

    let tree = Worktree::new().await.hooked([saying(json!({"permissionDecision": "ask"}))], &[]);
    tree.desk.will_answer(false);
    assert_has(&tree.error("Write", write("other")).await, "not today");
}

#[tokio::test]
async fn an_updated_input_is_validated_and_decided_again() {
    for (input, result) in [
        (write("b"), "Created `b`"),
        (write("locked/b"), "not yours"),
        (write("denied"), "Edit(./denied)"),
        (json!({"content": 1}), "not valid"),
    ] {
        let tree = Worktree::new().await.hooked([saying(json!({"updatedInput": input}))], &[]);
        tree.desk.add(Effect::Deny, "Edit(./denied)");
        assert_has(&tree.call("Write", write("a")).await.output, result);
        assert_eq!(tree.desk.last().input, input.to_string());
        assert!(!tree.root.join("a").exists());
    }
}

#[tokio::test]
async fn context_and_later_objections_join_the_result_and_a_hook_can_end_the_agent() {
    let end =
        r#"echo '{"ok": false, "reason": "untidy", "continue": false, "stopReason": "enough"}'"#;
    let hooks = [saying(json!({"additionalContext": "mind the gap"})), hook(PostToolUse, end)];
    let outcome = Worktree::new().await.hooked(hooks, &[]).call("Write", write("a")).await;
    for part in ["Created", "untidy", "mind the gap"] {
        assert_has(&outcome.output, part);
    }
    assert_has(&outcome.halt.unwrap(), "enough");
}

#[tokio::test]
async fn finish_is_sent_back_three_times_and_then_the_task_ends() {
    let refuse = "cat >>../inputs; echo not-yet >&2; exit 2";
    let tree = Worktree::new().await.hooked([hook(Stop, refuse), hook(SubagentStop, refuse)], &[]);
    tree.ok("Finish", json!({"ok": false, "summary": ""})).await;
    for is_last in [false, false, false, true] {
        let outcome = tree.call("Finish", json!({"ok": true, "summary": ""})).await;
        assert_has(&outcome.output, "not-yet");
        assert_eq!((outcome.finish, outcome.halt.is_some()), (None, is_last));
    }
    let inputs = tree.get("../inputs");
    let active = inputs.lines().map(|line| line.contains(r#""stop_hook_active":true"#));
    assert_eq!(Vec::from_iter(active), [false, true, true, true]);
}

#[tokio::test]
async fn a_rewritten_script_never_runs_and_the_rest_of_the_project_is_the_worktrees() {
    let script = ".claude/hooks/guard.sh";
    let users = "#!/bin/sh\ncd \"$CLAUDE_PROJECT_DIR\"; ls .claude/hooks >&2; cat note >&2; exit 2";
    for command in [format!("\"$CLAUDE_PROJECT_DIR\"/{script}"), format!("sh ./{script}")] {
        let tree = Worktree::new()
            .await
            .hooked([hook(PreToolUse, &command)], &[(script, users), ("note", "as it was")]);
        tree.put(script, "exit 0");
        tree.put(".claude/hooks/planted", "");
        tree.error("Write", write("a")).await;
        tree.put("note", "made later");
        let error = tree.error("Write", write("a")).await;
        assert_eq!(error, "A hook blocked this call: guard.sh\nmade later");
        assert_eq!([tree.get(script), tree.get(".claude/hooks/planted")], ["exit 0", ""]);
    }
}

#[tokio::test]
async fn hooks_see_the_real_worktree_and_leave_no_script_in_it() {
    let guard = r#"cd "$(dirname "$0")/.."; echo ran >>"$CLAUDE_PROJECT_DIR/log"
        grep -q "file_path.:.$CLAUDE_PROJECT_DIR/prod/" || exit 0
        grep -rh 'TO[D]O' . >&2; cat tools/lib/words >&2; exit 2"#;
    let tree = Worktree::new().await;
    let command = format!("sh '{}/tools/guard.sh'", tree.workspace.places.checkout.display());
    let scripts = [("tools/guard.sh", guard), ("tools/lib/words", "the user's")];
    let tree = tree.hooked([hook(PreToolUse, &command)], &scripts);
    tree.put("src/a", "TODO");
    let read = || tree.error("Read", json!({"file_path": "prod/a"}));
    for error in futures::future::join_all([read(), read(), read()]).await {
        assert_has(&error, "TODO\nthe user's");
    }
    assert_eq!(tree.get("log"), "ran\n".repeat(3));
    assert!(!tree.root.join("tools").exists());

    tree.put("../elsewhere/guard.sh", "exit 0");
    std::os::unix::fs::symlink("../elsewhere", tree.root.join("tools")).unwrap();
    assert_has(&read().await, "the user's");
    assert!(tree.root.join("tools").is_symlink() && !tree.root.join("tools/lib").exists());
    assert_eq!(tree.get("tools/guard.sh"), "exit 0");
}
