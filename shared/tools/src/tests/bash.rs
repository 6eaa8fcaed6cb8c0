use super::*;

#[tokio::test]
async fn the_result_gives_the_output_and_the_exit_code() {
    let tree = Worktree::new().await;
    assert_eq!(tree.sh("true").await, "[The command exited with code 0.]");
    let error = tree.error("Bash", json!({"command": "echo out; printf err >&2; exit 3"})).await;
    assert_eq!(error, "out\nerr\n[The command exited with code 3.]");
}

#[tokio::test]
async fn the_command_gets_the_traceparent_of_its_call() {
    let tree = Worktree::new().await;
    let call = call("Bash", json!({"command": "printf $TRACEPARENT >a"}));
    tree.tools.call(call.clone()).await;
    assert_eq!(tree.get("a"), call.trace.to_string());
}

#[tokio::test]
async fn a_background_child_holds_nothing_up_and_a_timeout_says_how_to_get_more() {
    let tree = Worktree::new().await;
    assert_has(&tree.sh("sleep 600 & echo started").await, "started\n");
    let error = tree.error("Bash", json!({"command": "sleep 600 | cat", "timeout": 100})).await;
    assert_has(&error, "timed out after 100ms. For more time, set `timeout` (ms, up to 600000)");
    let output = tree.ok("Bash", json!({"command": "true", "timeout": 600_001})).await;
    assert_has(&output, "lowered to its maximum, 600000");
}

#[tokio::test]
async fn cancel_stops_a_command_that_is_running() {
    let tree = Worktree::new().await;
    tree.sh("mkfifo started").await;
    let call = call("Bash", json!({"command": ": >started; sleep 600"}));
    let cancel = call.cancel.clone();
    let (outcome, ()) = tokio::join!(tree.tools.call(call), async {
        tree.sh("cat started").await;
        cancel.cancel();
    });
    assert_has(&outcome.output, "[The command was cancelled.]");
}

#[tokio::test]
async fn a_flood_is_cut_once_and_keeps_its_start_and_end() {
    let output = Worktree::new().await.sh("echo first; yes | head -n 100000; echo last").await;
    assert!(
        output.starts_with("first\n")
            && output.ends_with("last\n[The command exited with code 0.]")
    );
    assert_eq!(output.matches("left out").count(), 1);
    assert!(output.chars().count() <= 30_000);
}
