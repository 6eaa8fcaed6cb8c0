//! What a job finds in its worktree, and what it never does.

use crate::kit::*;

#[test]
fn a_slot_is_used_again_with_its_caches_and_nothing_else() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", "*.log\ntarget/\n")]);
    let messy = "pwd > place; mkdir target; touch target/cache old.log; echo edit > README.md; \
                 git config left.behind yes; git tag old; touch untracked; false";
    let first = world.run(command("first", messy)).exits(1);
    world.wait_until_idle();

    let look = "found=$(git status --short --ignored; git tag; git config left.behind || true); \
                echo \"$found\" > found; pwd > place";
    let second = world.run(command("second", look)).exits(0);

    assert_eq!(second.landed("place"), first.work("first", "place"));
    assert_eq!(second.landed("found"), "!! target/\n");
}

#[test]
fn a_check_never_sees_a_tasks_ignored_files() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", ".env\ntarget/\n")]);
    let task = command("a", "mkdir target; touch target/stale .env a");
    let check = "test -e a && test ! -e .env && test ! -e target";

    world.run(plan([task]).check(check).without_repairs()).exits(0).has("a", "merged");
}

#[test]
fn each_task_has_a_stash_of_its_own_and_none_sees_the_users() {
    let world = World::new();
    world.repo.sh("echo mine > README.md; git stash -q");
    let gate = world.gate();
    let stashes = |id| {
        let push = format!("echo {id} > {id}; git stash -u; {gate}");
        command(id, format!("{push}; git stash pop && git stash list >> {id} && ! git stash pop"))
    };
    let running = world.start(plan(["a", "b"].map(stashes)));
    gate.wait_for(2).open();

    let run = running.wait().exits(0);

    for id in ["a", "b"] {
        assert_eq!(run.task(id)["files"], json!([id]));
        assert_eq!(run.landed(id), format!("{id}\n"));
    }
    assert_eq!(world.repo.show("stash", "README.md"), "mine\n");
}

#[test]
fn eight_tasks_start_at_once_from_a_remote_branch_while_the_config_is_locked() {
    let world = World::new();
    world.repo.sh("git remote add origin .; git fetch -q origin; touch .git/config.lock");
    let gate = world.gate();
    let tasks = (0..8).map(|n| command(&format!("t{n}"), format!("{gate}; touch {n}")));
    let flags = ["--base", "origin/main", "--parallel", "8", "--json"];
    let running = world.start_with(plan(tasks), &flags);
    gate.wait_for(8).open();

    let run = running.wait().exits(0);

    assert_eq!(run.files().len(), 9);
    let branches = world.repo.git("branch --format=%(refname:short)");
    assert_eq!(branches, format!("main\n{}", run.branch()));
    assert_eq!(world.repo.git("worktree list").lines().count(), 1);
}

#[test]
fn worktrees_follow_the_users_line_ending_settings() {
    let world = World::new();
    world.home.git("config --global core.autocrlf true");
    let task = command("a", r"wc -c < README.md > size; printf 'More.\r\n' >> README.md");

    let run = world.run(task).exits(0);

    assert_eq!(run.landed("size").trim(), "A sample.\r\n".len().to_string());
    assert_eq!(run.landed("README.md"), "A sample.\nMore.\n");
}

#[test]
fn worktrees_follow_the_users_ignore_lists() {
    let world = World::new();
    world.home.write(".config/git/ignore", "*.swp\n");
    world.repo.write(".git/info/exclude", "scratch\n");

    let run = world.run(command("a", "touch a a.swp scratch")).exits(0);

    assert_eq!(run.files(), ["README.md", "a"]);
}
