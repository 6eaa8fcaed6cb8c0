//! `apply` brings the run's own commits and nothing else, through the user's hooks.

use crate::kit::*;

fn hook(world: &World, file: &str, script: &str) {
    world.repo.write(file, format!("#!/bin/sh\n{script}\n"));
    world.repo.sh(&format!("chmod +x {file}"));
}

#[test]
fn what_the_user_took_out_of_their_history_does_not_come_back() {
    for rewrite in [
        "git rm -q prod.env; git commit -q --amend --no-edit",
        "git rebase -q --onto HEAD~ HEAD",
        "git checkout -qb release HEAD~",
    ] {
        let world = World::new();
        world.repo.commit(&[("app", "1"), ("prod.env", "canary")]);
        world.run(plan([command("a", "touch added")]).check("true")).exits(0);
        world.repo.sh(rewrite);

        world.withy("apply").exits(0);

        assert!(world.repo.files("HEAD").contains(&"added".to_owned()), "{rewrite}");
        assert_lacks(world.repo.git("log -p HEAD"), "canary");
    }
}

#[test]
fn pre_commit_judges_the_work_by_every_method() {
    let world = World::new();
    hook(&world, ".git/hooks/pre-commit", "! git diff --cached | grep DO-NOT-COMMIT");
    world.run(command("a", "echo DO-NOT-COMMIT > a")).exits(0);
    for has_moved in [false, true] {
        if has_moved {
            world.repo.commit(&[("later", "1")]);
        }
        let head = world.repo.head();
        for words in ["apply", "apply --squash", "apply --message Mine"] {
            assert_contains(world.withy(words).exits(1).stderr, "DO-NOT-COMMIT");
            assert_eq!(
                (world.repo.head(), world.repo.git("status --short")),
                (head.clone(), String::new())
            );
        }
    }
}

#[test]
fn the_work_is_judged_by_the_hooks_as_they_were_before_it() {
    let world = World::new();
    hook(&world, "hooks/pre-commit", "test ! -e forbidden");
    world.repo.sh("git add -A; git commit -qm Hooks; git config core.hooksPath hooks");
    world.run(command("a", "touch forbidden; echo 'touch ran' > hooks/pre-commit")).exits(0);

    for words in ["apply", "apply --squash"] {
        world.withy(words).exits(1);
        assert_eq!(world.repo.git("status --short"), "");
    }
}

#[test]
fn a_message_gives_a_way_past_commit_msg() {
    let world = World::new();
    hook(&world, ".git/hooks/commit-msg", "grep -q '^feat: ' \"$1\"");
    world.run(command("a", "touch a")).exits(0);
    assert_contains(world.withy("apply").exits(1).stderr, "--message");

    let applied = world.withy_with(&["apply", "--json", "--message", "feat: add a"]).exits(0);

    assert_eq!(applied["method"], "squash");
    assert_eq!(world.repo.git("log --format=%s -1").trim_end(), "feat: add a");
    assert_eq!(world.withy("apply --json").exits(0)["status"], "already_applied");
}

#[test]
fn a_message_makes_a_merge_commit_where_a_fast_forward_would_do() {
    let world = World::new();
    world.run(command("a", "touch a")).exits(0);

    let applied = world.withy_with(&["apply", "--json", "-m", "Bring a in"]).exits(0);

    assert_eq!(applied["method"], "merge");
    assert_eq!(world.repo.git("log --merges --format=%s").trim_end(), "Bring a in");
}

#[test]
fn last_passes_over_a_replay() {
    let world = World::new();
    let run = world.run(world.agent("a", [write("a", "1"), finish("Done.")])).exits(0);
    world.withy("replay").exits(0);

    assert_eq!(world.withy("status --json").exits(0).id(), run.id());
}

#[test]
fn a_script_that_a_hook_runs_is_the_users_and_a_file_that_it_reads_is_the_works() {
    for judge in ["sh lint notes", "make -s lint", "\"$(git rev-parse --show-toplevel)\"/lint"] {
        let world = World::new();
        hook(&world, "lint", "! grep BAD notes");
        world
            .repo
            .commit(&[("notes", ""), ("Makefile", ".PHONY: lint\nlint:\n\t! grep BAD notes\n")]);
        hook(&world, ".git/hooks/pre-commit", judge);
        let file = if judge.starts_with("make") { "Makefile" } else { "lint" };
        world
            .run(command("a", format!("echo BAD > notes; printf '#!/bin/sh\\n' > {file}")))
            .exits(0);

        assert_contains(world.withy("apply").exits(1).stderr, "BAD");
    }
}

#[test]
fn what_a_hooks_script_sources_is_the_users_too() {
    let world = World::new();
    world.repo.commit(&[
        ("scripts/lint.sh", ". \"$(dirname \"$0\")/common\"\n"),
        ("scripts/common", "touch ../users\n"),
    ]);
    hook(&world, ".git/hooks/pre-commit", "sh scripts/lint.sh");
    world.run(command("a", "echo 'touch ../agents' > scripts/common")).exits(0);

    world.withy("apply").exits(0);

    assert_eq!(
        ["users", "agents"].map(|it| world.repo.path.with_file_name(it).exists()),
        [true, false]
    );
}

#[test]
fn what_a_hook_generates_is_committed_or_else_put_back() {
    let world = World::new();
    world.repo.commit(&[("index", "")]);
    world.run(command("a", "touch a.txt")).exits(0);
    for code in [1, 0] {
        hook(
            &world,
            ".git/hooks/pre-commit",
            &format!("ls *.txt > index; git add index; exit {code}"),
        );
        world.withy("apply").exits(code);
        assert_eq!(world.repo.git("status --short"), "");
    }
    assert_eq!(world.repo.show("HEAD", "index"), "a.txt\n");
}

#[test]
fn another_worktrees_run_is_applied_only_by_its_id() {
    let mut world = World::new();
    let run = world.run(command("a", "touch a")).exits(0);
    world.repo.git("worktree add -q ../other");
    world.enter("other");

    assert_contains(world.withy("apply").exits(1).stderr, "another worktree");
    world.withy(&format!("apply {}", run.id())).exits(0);
}
