//! The user's checkout is theirs.

use std::path::Path;

use crate::kit::*;

/// Everything but git's objects, the result branch and the refs under `refs/withy/`.
fn users_files(repo: &Repo) -> Vec<(String, Vec<u8>)> {
    let may_change = |path: &Path| {
        let in_git = path.strip_prefix(".git").unwrap_or(Path::new(""));
        let in_git = in_git.strip_prefix("logs").unwrap_or(in_git);
        ["objects", "refs/withy", "refs/heads/withy"].iter().any(|ours| in_git.starts_with(ours))
    };
    let files = repo.contents().into_iter().filter(|(path, _)| !may_change(path));
    files.map(|(path, bytes)| (path.display().to_string(), bytes)).collect()
}

#[track_caller]
fn assert_untouched(repo: &Repo, before: &[(String, Vec<u8>)]) {
    let after = users_files(repo);
    let differing = before.iter().chain(&after).filter(|f| before.contains(f) != after.contains(f));
    assert_eq!(differing.map(|(path, _)| path.as_str()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_run_leaves_the_checkout_byte_for_byte() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", "*.log\n"), ("app.txt", "one\n")]);
    world.repo.sh("echo stashed >> app.txt; git stash -q; echo staged >> app.txt; git add app.txt");
    world.repo.sh("echo edited >> README.md; echo new > notes.txt; echo ignored > debug.log");
    let before = users_files(&world.repo);
    let busy = bash(
        "git config core.abbrev 20 && git tag v1 && git branch side && echo x > app.txt \
         && git stash && git stash clear && echo theirs > README.md && git commit -am wip \
         && git gc --prune=now && touch done",
    );
    let tasks = [world.agent("busy", [busy, finish("Done.")]), command("fails", "touch x; false")];

    let run = world.run(plan(tasks).check("touch checked")).exits(1).has("busy", "merged");

    assert_eq!(run.files(), [".gitignore", "README.md", "app.txt", "done"]);
    assert_untouched(&world.repo, &before);
    world.repo.git("fsck --strict");
}

#[test]
fn uncommitted_edits_are_named_to_the_user_and_the_agent_but_not_used() {
    let world = World::new();
    world.repo.sh("echo unsaved-thought >> README.md; touch notes.txt");

    let run = world.run(world.agent("a", [read("README.md"), finish("Read it.")])).exits(0);

    for file in ["README.md", "notes.txt"] {
        assert_contains(&run["warnings"], file);
        assert_contains(world.model.told("a", 0), file);
    }
    assert_contains(world.model.told("a", 1), "A sample.");
    assert_lacks(world.model.everything_from("a"), "unsaved-thought");
}

#[test]
fn git_variables_that_a_hook_would_pass_on_do_not_lead_back_to_the_checkout() {
    let mut world = World::new();
    let before = users_files(&world.repo);
    world.set_env("GIT_DIR", world.repo.path.join(".git"));
    world.set_env("GIT_INDEX_FILE", world.repo.path.join(".git/index"));
    world.set_env("GIT_WORK_TREE", world.repo.path.clone());
    let task = command("a", "touch a && git add a && git commit -m wip");

    let run = world.run(plan([task]).check("git rm a").without_repairs()).exits(0);

    assert_eq!(run.files(), ["README.md", "a"]);
    assert_untouched(&world.repo, &before);
}

#[test]
fn the_user_can_go_on_committing_during_a_run() {
    let world = World::new();
    let (base, gate) = (world.repo.head(), world.gate());
    let running = world.start(command("a", format!("{gate}; touch a")));
    gate.wait_for(1);
    let mine = world.repo.commit(&[("mine", "")]);
    gate.open();

    let run = running.wait().exits(0);

    assert_eq!(run["base"], base);
    assert_eq!(run.files(), ["README.md", "a"]);
    assert_eq!(world.repo.head(), mine);
}

#[test]
fn fetch_removes_the_locks_that_a_killed_git_left_on_its_refs_and_no_others() {
    let world = World::new();
    let run = world.run(plan([command("a", "touch a")])).exits(0);
    let (branch, head) = (run.branch(), format!("refs/withy/v1/{}/head", run.id()));
    world.repo.sh(&format!("git update-ref -d {head}; git branch -qD {branch}"));
    world.repo.sh(&format!(
        "cd .git; mkdir -p refs/heads/withy; touch -t 202001010000 {head}.lock refs/heads/{branch}.lock refs/heads/mine.lock"
    ));

    world.withy("fetch last").exits(0);

    assert_eq!(run.landed("a"), "");
    assert_eq!(world.repo.sh("find .git/refs -name '*.lock'").trim(), ".git/refs/heads/mine.lock");
}

#[test]
fn fetch_keeps_the_commits_that_the_user_has_added_to_the_branch() {
    let world = World::new();
    let branch = world.run(command("a", "touch a")).exits(0).branch();
    world.repo.git(&format!("switch {branch}"));
    let mine = world.repo.commit(&[("mine", "")]);
    world.repo.git("switch main");

    world.withy("fetch last");

    assert_eq!(world.repo.git(&format!("rev-parse {branch}")), mine);
}
