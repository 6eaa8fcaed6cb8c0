//! Repositories as people have them.

use crate::kit::*;

/// Runs a plan with a rename, a link, a mode and an awkward name in it.
#[track_caller]
fn assert_a_run_works(world: &World) -> Outcome {
    let tasks = [
        command("a", "echo 1 > 'né w.txt'; mv README.md README"),
        command("b", "ln -s README link; touch tool; chmod +x tool"),
    ];
    let check = "git status --short && git log --oneline";

    let run = world.run(plan(tasks).check(check).without_repairs()).exits(0);

    assert_eq!(run.task("a")["files"], json!(["README", "README.md", "né w.txt"]));
    let modes = format!("ls-tree --full-tree --format=%(objectmode) {} link tool", run.branch());
    assert_eq!(world.repo.git(&modes), "120000\n100755");
    world.repo.git("fsck");
    run
}

#[test]
fn sha256() {
    let mut world = World::new();
    world.new_repo("sha256", "--object-format=sha256");

    assert_eq!(string(&assert_a_run_works(&world)["head"]).len(), 64);
}

#[test]
fn reftable() {
    let mut world = World::new();
    if world.repo.has_git((2, 45), "a reftable repository") {
        world.new_repo("reftable", "--ref-format=reftable");
    }

    assert_a_run_works(&world);
}

#[test]
fn a_linked_worktree_starts_from_its_own_head() {
    let mut world = World::new();
    if world.repo.has_git((2, 48), "a worktree linked by relative paths") {
        world.repo.git("config worktree.useRelativePaths true");
    }
    world.repo.git("worktree add -b side ../linked");
    world.enter("linked");
    let side = world.repo.commit(&[("side", "")]);

    assert_eq!(assert_a_run_works(&world)["base"], side);
}

#[test]
fn a_long_odd_path_with_a_detached_head_from_a_subfolder() {
    let mut world = World::new();
    let folder = format!("mön repo: 'it' {}", "x".repeat(120));
    world.new_repo(&folder, "");
    world.repo.git("switch --detach");
    world.enter(&format!("{folder}/deep/inside"));

    assert_a_run_works(&world);
}

#[test]
fn a_shallow_clone() {
    let mut world = World::new();
    world.repo.commit(&[("second", "")]);
    world.repo.git("clone --no-local --depth=1 . ../shallow");
    world.enter("shallow");

    assert_a_run_works(&world);
}

#[test]
fn a_sparse_checkout_loses_no_file() {
    let world = World::new();
    world.repo.commit(&[("near/a", ""), ("far/b", "far away")]);
    world.repo.git("sparse-checkout set --sparse-index near");

    assert_eq!(assert_a_run_works(&world).landed("far/b"), "far away");
}

#[test]
fn hooks_and_a_signer_that_fail_do_not_stop_a_run() {
    let world = World::new();
    world.home.sh("git config --global commit.gpgSign true; git config --global gpg.program false");
    world.repo.sh("mkdir -p .git/hooks; ln -s /usr/bin/false .git/hooks/post-checkout");

    assert_a_run_works(&world);
}

#[test]
fn a_missing_filter_is_named_and_leaves_nothing_half_made() {
    let world = World::new();
    world.repo.commit(&[(".gitattributes", "*.bin filter=big\n"), ("data.bin", "pointer\n")]);
    world.repo.sh("git config filter.big.required true; git config filter.big.clean cat");
    world.repo.git("config filter.big.smudge absent-program");

    world.run(command("a", "touch a")).refuses(&["filter `big`", "absent-program"]);

    world.repo.git("config filter.big.smudge cat");
    assert_eq!(assert_a_run_works(&world).landed("data.bin"), "pointer\n");
}
