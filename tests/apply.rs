//! `withy apply`, the one command that touches the user's files.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::kit::*;

const FIVE_LINES: &str = "1\n2\n3\n4\n5\n";

/// A world whose last run has two commits: one edits `app.txt`, and one adds `lib/new.txt`.
fn world_with_run(check: &str) -> World {
    let world = World::new();
    run_in(&world, check);
    world
}

fn run_in(world: &World, check: &str) {
    world.repo.commit(&[("app.txt", "old\n"), ("notes.txt", "old\n")]);
    let edit = command("edit", "echo new > app.txt");
    let add = command("add", "mkdir lib; echo new > lib/new.txt").after("edit");
    world.run(plan([edit, add]).check(check).with("goal = 'Renew the app'")).exits(0);
}

/// HEAD, the index, the files, and whatever git says is in progress.
fn state(repo: &Repo) -> (BTreeMap<PathBuf, Vec<u8>>, String) {
    let mut files = repo.contents();
    files.retain(|path, _| !path.starts_with(".git"));
    let facts = "git rev-parse HEAD; git ls-files -sv; git status; git stash list; \
                 find . -name .git -prune -o -type d -print | sort; \
                 find .git -name '*.lock' -o -name 'MERGE_*' -o -name 'withy-*'";
    (files, repo.sh(facts))
}

#[track_caller]
fn assert_refused(world: &World, arguments: &str, parts: &[&str]) {
    let before = state(&world.repo);
    let refused = world.withy(arguments).exits(1);
    parts.iter().for_each(|part| assert_contains(&refused.stderr, part));
    assert_eq!(state(&world.repo), before);
}

#[track_caller]
fn assert_already_applied(world: &World) {
    let before = state(&world.repo);
    assert_contains(world.withy("apply").exits(0), "already applied");
    assert_eq!(state(&world.repo), before);
}

fn read(world: &World, file: &str) -> String {
    fs::read_to_string(world.repo.path.join(file)).unwrap()
}

/// Writes a program in `.git`, through a shell, since a file that this process wrote might still be open.
fn program(world: &World, path: &str, script: &str) {
    world.repo.write(".git/draft", format!("#!/bin/sh\n{script}\n"));
    world.repo.sh(&format!("cd .git; mkdir -p hooks; cp draft {path}; chmod +x {path}"));
}

fn sign_with(world: &World, script: &str) {
    program(world, "signer", script);
    world.repo.sh("git config commit.gpgsign true; git config gpg.program \"$PWD/.git/signer\"");
}

const SIGNER: &str = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; \
                      printf -- '-----BEGIN PGP SIGNATURE-----\\n\\nx\\n-----END PGP SIGNATURE-----\\n'";

#[test]
fn a_fast_forward_keeps_other_edits_staged_or_not_as_they_were() {
    let mut world = world_with_run("true");
    world.repo.sh("echo a > notes.txt; git add notes.txt; echo b > notes.txt; echo c > README.md");
    world.repo.sh("mkdir lib; echo d > lib/mine.txt; git config merge.autoStash true");
    let root = world.repo.clone();
    world.enter("repo/lib");

    let applied = world.withy("apply --json").exits(0);

    assert_eq!(applied["method"], "fast_forward");
    assert_eq!(applied["check"], "passed");
    assert_eq!(applied["files"], json!(["app.txt", "lib/new.txt"]));
    assert_eq!(root.head(), string(&world.withy("status --json")["head"]));
    assert_eq!(root.git("status --porcelain"), "M README.md\nMM notes.txt\n?? lib/mine.txt");
    world.enter("repo");
    assert_already_applied(&world);
}

#[test]
fn an_edit_in_the_way_is_named_with_its_checkout_and_never_overwritten() {
    let world = world_with_run("true");
    let checkout = world.repo.path.display().to_string();
    for (edit, file) in [
        ("echo mine > app.txt", "app.txt"),
        ("echo mine > app.txt; git add app.txt; echo old > app.txt", "app.txt"),
        ("rm app.txt", "app.txt"),
        ("rm app.txt; mkdir app.txt; echo mine > app.txt/inner", "app.txt"),
        ("git update-index --assume-unchanged app.txt; echo mine > app.txt", "app.txt"),
        ("git update-index --skip-worktree app.txt; echo mine > app.txt", "app.txt"),
        ("mkdir lib; echo mine > lib/new.txt", "lib/new.txt"),
        ("mkdir lib; echo mine > lib/new.txt; echo '*' > lib/.gitignore", "lib/new.txt"),
        ("echo mine > lib; echo lib > .gitignore", "  lib\n"),
        ("mkdir elsewhere; ln -s elsewhere lib", "  lib\n"),
        ("mkdir -p lib/new.txt; echo '*' > lib/new.txt/.gitignore", "lib/new.txt/.gitignore"),
    ] {
        world.repo.sh(edit);
        assert_refused(&world, "apply", &[&checkout, file, "overwritten"]);
        world.repo.sh("rm .git/index; git reset -q --hard; git clean -qfdx");
    }
}

#[test]
fn a_file_and_a_folder_can_change_places_and_change_back() {
    let world = World::new();
    world.repo.commit(&[("file", "1"), ("folder/inner", "2")]);
    let swap = "rm -r file folder; mkdir file; echo 3 > file/inner; ln -s file folder";
    world.run(command("swap", swap)).exits(0);
    program(&world, "hooks/pre-commit", "exit 1");
    assert_refused(&world, "apply --squash", &["`git commit` failed"]);
    assert_refused(&world, "apply", &["`pre-commit` hook failed"]);
    program(&world, "hooks/pre-commit", "exit 0");

    assert_contains(world.withy("apply").exits(0), "unchecked");

    assert_eq!(read(&world, "folder/inner"), "3\n");
}

#[test]
fn a_moved_branch_is_checked_and_then_merged() {
    let world = world_with_run("if [ -e bad ]; then echo found a bad file; exit 1; fi");
    world.repo.commit(&[("bad", "")]);
    assert_refused(&world, "apply", &["does not pass", "found a bad file"]);
    world.repo.sh("git mv bad good; git commit -qm Mend; echo mine > notes.txt; git add notes.txt");
    assert_refused(&world, "apply", &["staged", "notes.txt"]);
    world.repo.git("reset -q");
    let mine = world.repo.head();

    let applied = world.withy("apply --json").exits(0);

    assert_eq!((&applied["method"], &applied["check"]), (&json!("merge"), &json!("passed")));
    assert_eq!(world.repo.git("rev-parse HEAD^1"), mine);
    assert_eq!(world.repo.git("status --porcelain"), "M notes.txt");
    assert_eq!(world.repo.show("HEAD", "notes.txt"), "old\n");
    assert_already_applied(&world);
}

#[test]
fn a_conflict_with_the_branch_is_refused_with_its_files_and_a_remedy() {
    let world = world_with_run("true");
    world.repo.commit(&[("app.txt", "mine\n")]);
    assert_refused(&world, "apply", &["conflict", "app.txt", "git cherry-pick refs/withy/"]);
    assert_eq!(world.withy("apply --json").exits(1)["status"], "refused");
}

#[test]
fn a_commit_made_during_the_check_stops_the_apply() {
    let world = World::new();
    let checking = world.gate();
    run_in(&world, &format!("if [ -e mine ]; then {checking}; fi"));
    world.repo.commit(&[("mine", "")]);
    let applying = world.start_withy("apply");
    checking.wait_for(1);
    world.repo.git("commit -qm Meanwhile --allow-empty");
    checking.open();

    assert_contains(applying.wait().exits(1), "HEAD moved");

    assert_eq!(world.repo.git("log -1 --format=%s"), "Meanwhile");
    assert_eq!(read(&world, "app.txt"), "old\n");
}

#[test]
fn a_squash_is_one_commit_that_is_known_again_after_later_work() {
    let world = world_with_run("true");
    let base = world.repo.head();
    world.repo.sh("git switch -q --detach; echo mine > notes.txt");

    world.withy("apply --squash").exits(0);

    assert_eq!(world.repo.git("log -1 --format=%P"), base);
    assert_eq!(world.repo.git("log -1 --format=%s"), "Renew the app");
    assert_contains(world.repo.git("log -1 --format=%b"), "- add");
    let trailer = world.repo.git("log -1 --format=%(trailers:key=Withy-Run,valueonly)");
    assert_eq!(trailer, world.withy("status --json").id());
    assert_eq!(world.repo.git("status --porcelain"), "M notes.txt");
    world.repo.commit(&[("app.txt", "newer\n")]);
    assert_already_applied(&world);
}

#[test]
fn every_commit_that_lands_is_signed_if_the_config_signs() {
    let world = world_with_run("true");
    let (base, head) = (world.repo.head(), string(&world.withy("status --json")["head"]));
    let log = |tip: &str| world.repo.git(&format!("log --format=%T%an%ae%ad%B {base}..{tip}"));
    let count_signed = || world.repo.sh("git log --format=raw | grep -c ^gpgsig");
    sign_with(&world, SIGNER);

    assert_eq!(world.withy("apply --json").exits(0)["signed"], true);
    assert_eq!((log("HEAD"), count_signed()), (log(&head), "2".to_owned()));
    world.repo.commit(&[("app.txt", "newer\n")]);
    assert_already_applied(&world);

    for (arguments, signed) in [("apply", "3"), ("apply --squash", "1")] {
        world.repo.sh(&format!("git reset -q --hard {base}; touch mine; git add mine"));
        world.repo.git("commit -qm Mine --no-gpg-sign");
        world.withy(arguments).exits(0);
        assert_eq!(count_signed(), signed);
    }
}

#[test]
fn a_signer_that_refuses_is_quoted_and_one_that_hangs_is_ended_with_its_children() {
    let world = world_with_run("true");
    sign_with(&world, "echo the card is locked >&2; exit 2");
    let is_passed_on = world.repo.has_git((2, 42), "a signer's own words");
    assert_refused(&world, "apply", &[if is_passed_on { "card is locked" } else { "to sign" }]);

    sign_with(&world, "(sleep 600 &); trap '' TERM; sleep 600");
    for arguments in ["apply --timeout 1s", "apply --squash --timeout 1s"] {
        assert_refused(&world, arguments, &["did not end within 1 s", "--timeout"]);
        world.wait_until_idle();
    }
}

#[test]
fn a_hook_that_refuses_is_quoted_and_what_it_did_is_undone() {
    let world = world_with_run("true");
    world.repo.commit(&[("mine", "")]);
    world.repo.write("notes.txt", "mine\n");
    let hook = "echo tidied > app.txt; git add app.txt notes.txt; echo lint says no; exit 1";
    for (name, arguments) in
        [("pre-commit", "apply --squash"), ("pre-merge-commit", "apply"), ("commit-msg", "apply")]
    {
        program(&world, &format!("hooks/{name}"), hook);
        assert_refused(&world, arguments, &["lint says no"]);
        world.repo.sh(&format!("rm .git/hooks/{name}"));
    }
}

#[test]
fn a_hook_that_hangs_after_the_commit_leaves_it_applied_with_a_warning() {
    let world = world_with_run("");
    world.repo.commit(&[("mine", "")]);
    program(&world, "hooks/post-merge", "sleep 600");

    assert_contains(world.withy("apply --timeout 5s").exits(0).stderr, "did not end");

    assert_eq!(world.repo.show("HEAD", "app.txt"), "new\n");
    assert_contains(world.repo.git("status"), "nothing to commit");
    assert_already_applied(&world);
}

#[test]
fn an_unfinished_operation_and_a_bare_repository_are_refused() {
    let mut world = world_with_run("true");
    world
        .repo
        .sh("git switch -qc side; echo side > notes.txt; git commit -qam Side; git switch -q -");
    world.repo.commit(&[("notes.txt", "main\n")]);
    for operation in ["merge", "rebase", "cherry-pick"] {
        world.repo.sh(&format!("! git {operation} side"));
        assert_refused(&world, "apply", &[operation, "unfinished"]);
        world.repo.git(&format!("{operation} --abort"));
    }

    world.repo.git("clone -q --bare . ../bare");
    world.enter("bare");
    world.run(command("add", "touch new")).exits(0);
    assert_contains(world.withy("apply").exits(1), "is bare");
}

#[test]
fn a_run_that_landed_nothing_has_nothing_to_apply() {
    let world = World::new();
    world.run(command("broken", "false")).exits(1);
    let applied = world.withy("apply").exits(0);
    assert_contains(&applied.stdout, "nothing to apply");
    assert_contains(&applied.stderr, "broken (failed)");
}

#[test]
fn a_paused_run_is_applied_in_two_parts_but_a_running_one_is_refused() {
    let world = World::new();
    let gate = world.gate();
    let second = command("second", format!("{gate}; echo 2 > file")).after("first");
    let running = world.start(plan([command("first", "echo 1 > file"), second]));
    gate.wait_for(1);
    world.wait_for_task("first", "merged");
    assert_refused(&world, "apply", &["still running"]);
    running.stop(Signal::INT).exits(130);

    assert_eq!(world.withy("apply --squash --json").exits(0)["missing"], json!(["second"]));
    gate.open();
    world.withy("resume").exits(0);
    assert_eq!(world.withy("apply --json").exits(0)["method"], "fast_forward");

    assert_eq!(read(&world, "file"), "2\n");
    assert_eq!(world.repo.git("rev-list --count HEAD"), "3");
    assert_already_applied(&world);
}

/// The user has edited line 1 and not committed it, and the run has edited line 3 and added a file.
fn world_with_dirty_run() -> World {
    let world = World::new();
    world.repo.commit(&[("list", FIVE_LINES)]);
    world.repo.write("list", "one\n2\n3\n4\n5\n");
    let edit = command("edit", "sed s/3/three/ list > new; cp new list");
    let plan = plan([edit]).check("if [ -e bad ]; then echo found a bad file; exit 1; fi");
    world.run_with(plan, &["--include-dirty"]).exits(0);
    world
}

#[test]
fn after_include_dirty_only_the_agents_changes_are_added_to_the_files() {
    let world = world_with_dirty_run();
    world.repo.sh("git add list");
    let (head, index) = (world.repo.head(), world.repo.git("ls-files -s"));
    world.repo.write("list", "one\n2\ndrei\n4\n5\n");
    assert_refused(&world, "apply", &["conflict", "list"]);
    world.withy("apply --squash").refuses(&["--squash"]);
    world.repo.write("list", "one\n2\n3\n4\nfive\n");

    assert_eq!(world.withy("apply --json").exits(0)["method"], "files");

    assert_eq!(read(&world, "list"), "one\n2\nthree\n4\nfive\n");
    assert_eq!((world.repo.head(), world.repo.git("ls-files -s")), (head, index));
    assert_eq!(world.repo.git("status --porcelain"), "MM list\n?? new");
    assert_already_applied(&world);
}

#[test]
fn after_include_dirty_a_moved_branch_is_checked_first() {
    let world = world_with_dirty_run();
    world.repo.commit(&[("bad", "")]);
    assert_refused(&world, "apply", &["found a bad file"]);
    world.repo.sh("git mv bad good; git commit -qm Mend");

    assert_eq!(world.withy("apply --json").exits(0)["check"], "passed");

    assert_eq!(read(&world, "list"), "one\n2\nthree\n4\n5\n");
    assert_eq!(world.repo.git("status --porcelain"), "M list\n?? new");
}

#[test]
fn the_markdown_report_describes_the_result_for_a_pull_request() {
    let world = world_with_run("true");
    let description = world.withy("report --format markdown").exits(0).stdout;
    assert_contains(&description, "Renew the app");
    assert_ne!(description, world.withy("report").exits(0).stdout);
}
