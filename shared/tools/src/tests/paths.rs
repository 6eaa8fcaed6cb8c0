use super::*;

fn any_tool(path: &str) -> Value {
    json!({
        "file_path": path, "path": path, "pattern": "canary",
        "content": "changed", "old_string": "canary", "new_string": "changed",
    })
}

#[tokio::test]
async fn no_file_tool_leaves_the_worktree() {
    let tree = Worktree::new().await;
    tree.put("../tree-2/secret", "canary");
    tree.sh("ln -s ../tree-2 folder; ln -s folder/secret file; ln -s ../tree-2/new dangling").await;
    let absolute = tree.outside.path().join("tree-2/secret");
    for path in [
        absolute.to_str().unwrap(),
        "../tree-2/secret",
        "missing/../../tree-2/secret",
        "missing/../file",
        "folder/secret",
        "folder/new/deep",
        "folder/../new",
        "file",
        "dangling",
        "~/secret",
    ] {
        for tool in ["Read", "Write", "Edit", "Grep", "Glob"] {
            assert_has(
                &tree.error(tool, tree.fit(tool, any_tool(path))).await,
                "outside your worktree",
            );
        }
    }
    assert_has(&tree.ok("Grep", json!({"pattern": "canary"})).await, "No matches");
    assert_eq!(tree.ok("Glob", json!({"pattern": "**"})).await, "dangling\nfile\nfolder");
    assert_eq!(tree.get("../tree-2/secret"), "canary");
    assert_eq!(fs::read_dir(tree.outside.path().join("tree-2")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_path_in_another_checkout_is_answered_with_the_worktrees_own() {
    let tree = Worktree::new().await;
    tree.put("src/app.py", "");
    tree.put("app.py", "");
    for name in ["src/app.py", "src/new.py", "new.py"] {
        let path = tree.outside.path().join("checkout").join(name);
        let error = tree.error("Write", tree.fit("Write", any_tool(path.to_str().unwrap()))).await;
        assert_has(&error, &format!("as in `{name}`"));
    }
}

#[tokio::test]
async fn any_path_that_ends_inside_works_and_links_stay_links() {
    let tree = Worktree::new().await;
    tree.sh("ln -s src/real link; ln -s tree ../alias; ln -s loop loop").await;
    let (absolute, alias) = (tree.root.join("src/real"), tree.outside.path().join("alias/link"));
    for path in ["link", "./x/../src//real", absolute.to_str().unwrap(), alias.to_str().unwrap()] {
        tree.ok("Write", json!({"file_path": path, "content": path})).await;
        assert_eq!(tree.get("src/real"), path);
    }
    assert!(tree.root.join("link").is_symlink());
    assert_has(&tree.error("Read", tree.fit("Read", any_tool("loop"))).await, "form a loop");
}

#[tokio::test]
async fn writes_to_git_data_and_refused_paths_are_judged_after_resolving() {
    let tree = Worktree::new().await;
    tree.put("locked/a", "canary");
    tree.sh("ln -s .git to-git; ln -s locked to-locked").await;
    for tool in ["Write", "Edit"] {
        for path in [".git", ".git/config", ".GIT/hooks/x", "sub/.git/config", "to-git"] {
            assert_has(&tree.error(tool, tree.fit(tool, any_tool(path))).await, "git's own data");
        }
        for path in ["locked/a", "x/../locked/a", "to-locked/a"] {
            let outcome = tree.call(tool, tree.fit(tool, any_tool(path))).await;
            assert_eq!(outcome.output, "You may not write `locked/a`: it is not yours.");
            assert!(outcome.is_error && !outcome.may_have_written);
        }
    }
    assert_eq!(tree.ok("Read", tree.fit("Read", any_tool("locked/a"))).await, "1\tcanary");
    tree.ok("Write", tree.fit("Write", any_tool(".github/.gitignore"))).await;
}

#[tokio::test]
async fn a_pipe_is_refused_and_never_waited_on() {
    let tree = Worktree::new().await;
    tree.sh("mkfifo pipe").await;
    for tool in ["Read", "Write", "Edit"] {
        assert_has(
            &tree.error(tool, tree.fit(tool, any_tool("pipe"))).await,
            "only on ordinary files",
        );
    }
    for path in ["pipe", "."] {
        assert_has(&tree.ok("Grep", tree.fit("Grep", any_tool(path))).await, "No matches");
    }
}
