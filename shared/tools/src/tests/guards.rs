//! Rules, approvals, scope and the audit.

use std::os::unix::fs::symlink;

use withy_policy::Effect::{Ask, Deny};

use super::*;
use crate::{file, permission::Permission};

fn write(path: &str) -> Value {
    json!({"file_path": path, "content": "x"})
}

#[tokio::test]
async fn a_rule_counts_from_when_it_is_added_and_the_denial_names_it() {
    let tree = Worktree::new().await;
    tree.sh("touch before").await;
    tree.desk.add(Deny, "Bash(touch *)");
    let error = tree.error("Bash", json!({"command": "true && touch after"})).await;
    assert_has(&error, "Bash(touch *)");
    assert_has(&error, "another way");
    assert!(!error.contains("checkout") && !tree.root.join("after").exists(), "{error}");
}

#[tokio::test]
async fn a_bare_deny_hides_and_refuses_any_tool_but_finish() {
    let tree = Worktree::new().await;
    tree.desk.add(Deny, "*");
    assert_eq!(Vec::from_iter(tree.tools.specs().into_iter().map(|spec| spec.name)), ["Finish"]);
    assert_has(&tree.error("Write", write("a")).await, "denied");
    tree.ok("Finish", json!({"ok": true, "summary": ""})).await;
}

#[tokio::test]
async fn no_file_tool_gives_a_denied_file_however_it_is_named() {
    let tree = Worktree::new().await;
    tree.put("private.txt", "canary");
    tree.put("sub/open.txt", "canary");
    tree.sh("ln -s private.txt link").await;
    tree.desk.add(Deny, "Read(./private.txt)");
    let absolute = tree.root.join("private.txt");
    for path in ["./private.txt", absolute.to_str().unwrap(), "sub/../private.txt", "link"] {
        assert_has(&tree.error("Read", json!({"file_path": path})).await, "denied");
        assert_has(&tree.error("Grep", json!({"pattern": "c", "path": path})).await, "denied");
    }
    assert_eq!(tree.ok("Grep", json!({"pattern": "canary"})).await, "sub/open.txt:1:canary");
    assert_eq!(tree.desk.last().files, [".", "sub/open.txt"]);
    assert_eq!(tree.ok("Glob", json!({"pattern": "*.txt"})).await, "sub/open.txt");
}

#[tokio::test]
async fn an_asked_call_runs_only_if_approved_and_cancel_ends_the_wait() {
    let tree = Worktree::new().await;
    tree.desk.add(Ask, "Edit(./asked/**)");
    tree.desk.will_answer(false);
    assert_has(&tree.error("Write", write("asked/a")).await, "not today");
    assert!(!tree.root.join("asked").exists());

    tree.desk.will_answer(true);
    tree.ok("Write", write("asked/a")).await;
    let record = tree.desk.last();
    assert_eq!((record.verdict, record.answered_by.as_deref()), (Verdict::Approved, Some("ada")));
    assert_eq!(tree.desk.questions.lock().unwrap()[1].input, write("asked/a").to_string());

    let unanswered = call("Write", write("asked/b"));
    let cancel = unanswered.cancel.clone();
    let (outcome, ()) = tokio::join!(tree.tools.call(unanswered), async {
        tree.desk.is_waiting.notified().await;
        cancel.cancel();
    });
    assert_has(&outcome.output, "cancelled");
    assert!(!tree.root.join("asked/b").exists());
}

#[tokio::test]
async fn every_call_is_audited_once_with_valid_bounded_json() {
    let tree = Worktree::new().await;
    tree.desk.records.lock().unwrap().clear();
    tree.ok("Write", json!({"file_path": "./a", "content": "語".repeat(90_000)})).await;
    tree.error("Write", write("locked/a")).await;
    tree.tools.call(call("Write", "{cut")).await;
    tree.tools.skip(&call("Read", "{}"), "Not run.").await;

    let records = tree.desk.records.lock().unwrap();
    let verdicts = Vec::from_iter(records.iter().map(|record| record.verdict));
    assert_eq!(verdicts, [Verdict::Allowed, Verdict::Denied, Verdict::Invalid, Verdict::Invalid]);
    assert_eq!([&records[0].files[..], &records[1].files].concat(), ["a", "locked/a"]);
    for record in records.iter() {
        assert!(record.input.len() < 20_000 && record.tokens > 0);
        serde_json::from_str::<Value>(&record.input).unwrap();
    }
}

#[tokio::test]
async fn a_stray_is_named_once_even_if_committed_and_what_setup_left_is_not() {
    let tree = Worktree::new().await;
    let commit = "git -c user.name=a -c user.email=a@example.com commit -qm a";
    tree.sh(&format!("mkdir locked; touch locked/old; git add .; {commit}; touch locked/set-up"))
        .await;
    let tree = tree.with(|workspace| workspace.watch = Watch::Everything);

    let output = tree.sh(&format!("touch fine locked/new; git rm -q locked/old; {commit}")).await;
    assert_has(&output, "outside your scope: locked/new, locked/old (it is not yours.)");
    assert_eq!(tree.desk.last().files, ["fine", "locked/new", "locked/old"]);
    assert!(!tree.sh("echo more >locked/new").await.contains("scope"));
    assert_has(&tree.sh("echo mine >locked/set-up").await, "scope: locked/set-up (");
}

#[tokio::test]
async fn single_files_are_watched_without_git() {
    let watch = Watch::Files(vec!["locked/settings".into()]);
    let tree = Worktree::new().await.with(|workspace| workspace.watch = watch);
    assert!(!tree.sh("rm .git; mkdir locked").await.contains("scope"));
    assert_has(&tree.sh("touch locked/settings").await, "scope: locked/settings");
}

#[tokio::test]
async fn a_path_in_the_checkout_is_answered_with_the_worktrees_and_a_link_gives_nothing_away() {
    let tree = Worktree::new().await;
    tree.put("../checkout/new/deep/a", "");
    let path = tree.workspace.places.checkout.join("new/deep/a");
    symlink(&path, tree.root.join("link")).unwrap();
    assert_has(&tree.sh(&format!("test -e '{}'", path.display())).await, "as in `new/deep/a`");
    let error = tree.error("Write", write("link")).await;
    assert!(error.contains("as in `new/deep/a`") && !error.contains("checkout"), "{error}");
}

#[tokio::test]
async fn a_folder_that_becomes_a_link_after_the_decision_leads_nowhere() {
    let tree = Worktree::new().await;
    tree.put("../other/old", "canary");
    tree.put("folder/old", "");
    let targets = ["folder/old", "folder/new", "folder/deep/new"]
        .map(|path| Permission::Write(path.into()).decide(&tree.workspace).unwrap());
    tree.sh("rm -r folder; ln -s ../other folder").await;
    for target in &targets {
        assert!(file::open_found(target).is_err() && file::confirm_found(target).is_err());
        assert!(file::save(target, b"changed").is_err());
    }
    assert_eq!(tree.get("../other/old"), "canary");
    assert_eq!(fs::read_dir(tree.root.join("../other")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_write_to_the_checkout_names_the_worktrees_path_in_full() {
    let tree = Worktree::new().await;
    tree.put("../checkout/a", "");
    let stray = tree.workspace.places.checkout.join("stray");
    let error = tree.error("Write", write(stray.to_str().unwrap())).await;
    assert_has(&error, &format!("`{}`", tree.root.join("stray").display()));
    assert!(!stray.exists());
}

#[tokio::test]
async fn a_search_skips_and_counts_files_under_an_ask_rule_until_it_is_approved() {
    let tree = Worktree::new().await;
    for file in ["asked/a", "asked/b", "open"] {
        tree.put(file, "canary");
    }
    tree.desk.add(Ask, "Read(./asked/**)");
    for (tool, pattern) in [("Grep", "canary"), ("Glob", "*")] {
        let found = tree.ok(tool, json!({"pattern": pattern})).await;
        assert!(found.starts_with("open") && !found.contains("asked/"), "{found}");
        assert_has(&found, "approval: 2.");
    }
    for path in ["asked", "asked/a"] {
        tree.desk.will_answer(true);
        let found = tree.ok("Grep", json!({"pattern": "canary", "path": path})).await;
        assert_has(&found, "asked/a:1:canary");
        assert_eq!(tree.desk.last().verdict, Verdict::Approved);
    }
}
