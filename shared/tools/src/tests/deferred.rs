//! The tools that `ToolSearch` finds, and who has them.

use super::*;
use crate::{Duty, Toolset};

#[tokio::test]
async fn a_search_finds_a_tool_by_name_or_by_what_it_does_and_never_a_denied_one() {
    let tree = Worktree::new().await;
    let search = async |query| tree.ok("ToolSearch", json!({"query": query})).await;
    for (query, tool) in [
        ("select:LSP", "LSP"),
        ("find references", "LSP"),
        ("web page", "WebFetch"),
        ("todo", "TodoWrite"),
    ] {
        assert!(
            search(query).await.starts_with(&format!("Call these with UseTool.\n\n## {tool}\n")),
            "{query}"
        );
    }
    assert_has(&search("MultiEdit").await, r#""required":["old_string","new_string"]"#);
    assert_has(&search("zzzz").await, "No tool matches.\n\nOthers: MultiEdit");
    tree.desk.add(Effect::Deny, "WebFetch");
    assert!(!search("WebFetch").await.contains("WebFetch"));
}

#[tokio::test]
async fn a_role_and_a_duty_bound_the_deferred_tools_too() {
    let listed = Some(vec!["Read".to_owned(), "Edit".to_owned()]);
    for (toolset, has, lacks) in [
        (
            Toolset { listed, ..Toolset::default() },
            "MultiEdit",
            ["BashOutput", "WebFetch", "AskUser"],
        ),
        (
            Toolset { duty: Duty::Reviewer, ..Toolset::default() },
            "LSP",
            ["MultiEdit", "KillShell", "AskUser"],
        ),
    ] {
        let tree = Worktree::new().await.with(|workspace| workspace.toolset = toolset);
        assert_has(&tree.error(has, json!({})).await, "Bad arguments");
        for tool in lacks {
            assert_has(&tree.error(tool, json!({})).await, "There is no tool");
        }
    }
}

#[tokio::test]
async fn git_shows_the_tasks_changes_however_they_are_staged_and_touches_nothing() {
    let tree = Worktree::new().await;
    let commit = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm x";
    let start = tree
        .sh(&format!(
            "echo a > kept; echo b > gone; echo c > private; {commit}; git rev-parse HEAD"
        ))
        .await;
    let tree = tree.with(|workspace| workspace.start = start.lines().next().unwrap().into());
    assert_eq!(tree.ok("Git", json!({})).await, "[No changes.]");
    tree.sh(&format!(
        "git rm -q gone; {commit}; echo more >> kept; echo new > 'é n'; echo canary >> private"
    ))
    .await;
    tree.desk.add(Effect::Ask, "Read(private)");
    let before = tree.sh("git status --short").await;

    let status = tree.ok("Git", json!({"view": "status"})).await;

    assert_has(&status, "D\tgone\nM\tkept\nA\té n\n[Changed files left out");
    assert!(!tree.ok("Git", json!({})).await.contains("canary"));
    assert!(tree.ok("Git", json!({"path": "kept"})).await.ends_with(" a\n+more"));
    assert_eq!(tree.sh("git status --short").await, before);
}

#[tokio::test]
async fn lsp_says_what_is_missing_before_it_starts_anything() {
    let tree = Worktree::new().await;
    tree.put("a.txt", "x");
    tree.put("a.lua", "local answer = 1\n");
    let ask = async |file, line, symbol| {
        tree.error(
            "LSP",
            json!({"operation": "hover", "file_path": file, "line": line, "symbol": symbol}),
        )
        .await
    };
    assert_has(&ask("a.txt", 1, "x").await, "No language server is known");
    assert_has(&ask("a.lua", 2, "answer").await, "from 1 to 1");
    assert_has(&ask("a.lua", 1, "answe").await, "local answer = 1");
}
