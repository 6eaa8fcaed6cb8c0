//! Repositories whose files are partly elsewhere: submodules, Git LFS and partial clones.

use crate::kit::*;

/// A world whose repository has the submodule `libs/outer`, which has `inner`.
fn with_submodules() -> World {
    let mut world = World::new();
    world.home.git("config --global protocol.file.allow always");
    world.new_repo("inner", "");
    world.repo.commit(&[("deep", "from inner\n")]);
    world.new_repo("outer", "");
    world.repo.git("submodule add -q ../inner inner");
    world.repo.commit(&[("near", "from outer\n")]);
    world.enter("repo");
    world
        .repo
        .sh("git submodule add -q ../outer libs/outer; git submodule update -q --init --recursive");
    world.repo.commit(&[]);
    world
}

#[test]
fn submodules_are_there_for_tasks_and_checks() {
    let world = with_submodules();
    let read = "cat libs/outer/near libs/outer/inner/deep";

    let run = world.run(plan([command("a", format!("{read} > seen"))]).check(read)).exits(0);

    assert_eq!(run.landed("seen"), "from outer\nfrom inner\n");
    assert_eq!((&run.task("a")["files"], &run["warnings"]), (&json!(["seen"]), &json!([])));
}

#[test]
fn a_submodules_stash_can_not_be_read() {
    let world = with_submodules();
    world.repo.sh("cd libs/outer; echo stash-canary > near; git stash -q");
    let list = "git -C libs/outer cat-file --batch-all-objects --batch | tr -cd '[:print:]' > seen";

    let seen = world.run(command("a", list)).exits(0).landed("seen");

    assert_contains(&seen, "from outer");
    assert_lacks(&seen, "stash-canary");
}

#[test]
fn a_submodule_that_the_user_lacks_is_said_to_be_empty() {
    let mut world = with_submodules();
    let list = || command("a", "ls -A libs/outer > seen");
    world.repo.git("clone -q . ../clone");
    world
        .repo
        .git("update-index --cacheinfo 160000,1111111111111111111111111111111111111111,libs/outer");
    world.repo.git("commit -qm Move");

    for folder in ["repo", "clone"] {
        world.enter(folder);
        let run = world.run(list()).exits(0);
        assert_eq!(run.landed("seen"), "");
        assert_contains(
            &run["warnings"],
            "empty for the agents: libs/outer; `git submodule update",
        );
    }
}

#[test]
fn a_commit_inside_a_submodule_is_kept_and_does_not_land() {
    let world = with_submodules();
    let before = world.repo.sh("git -C libs/outer rev-parse HEAD");
    let script = "touch a; cd libs/outer; echo precious > near; git -c user.name=A -c user.email=a@b commit -qam Edit";

    let run = world.run(plan([command("a", script)]).without_repairs());

    assert_contains(run.task("a"), "libs/outer");
    assert_eq!(run.work("a", "libs/outer/near"), "precious\n");
    assert_eq!(world.repo.git(&format!("rev-parse {}:libs/outer", run.branch())), before);
    assert_eq!(world.repo.sh("git -C libs/outer rev-parse HEAD"), before);
}

fn with_lfs_file() -> World {
    let world = World::new();
    world.repo.commit(&[
        ("art/.gitattributes", "*.bin filter=lfs -text\r\n"),
        ("art/a.bin", "pointer\n"),
    ]);
    world
}

#[test]
fn lfs_without_its_program_is_named() {
    let world = with_lfs_file();
    let copy = || command("a", "cp art/a.bin seen");
    assert_contains(&world.run(copy()).exits(0)["warnings"], "agents see pointer files");

    world.repo.sh("git config filter.lfs.process 'absent-lfs filter-process'");
    let run = world.run(copy()).exits(0);
    assert_contains(&run["warnings"], "absent-lfs is not installed");
    assert_eq!(run.landed("seen"), "pointer\n");

    world.repo.git("config filter.lfs.required true");
    world.run(copy()).refuses(&["Git LFS", "absent-lfs", "install git-lfs"]);
}

#[test]
fn a_broken_lfs_filter_that_nothing_uses_does_no_harm() {
    let world = World::new();
    world.repo.commit(&[(".gitattributes", "# *.bin filter=lfs\n")]);
    world.repo.sh("git config filter.lfs.process absent-lfs; git config filter.lfs.required true");

    assert_lacks(world.run(command("a", "touch a")).exits(0), "LFS");
}

#[test]
fn worktrees_use_the_users_lfs_store() {
    let world = with_lfs_file();
    let smudge = r#"cat "$(git config lfs.storage)/$(cat)""#;
    world.repo.sh(&format!("git config filter.lfs.smudge '{smudge}'"));
    world.repo.sh("git config filter.lfs.clean 'sed s/content/pointer/'");
    world.repo.git("config lfs.storage big");
    world.repo.write(".git/big/pointer", "content\n");

    let run = world.run(command("a", "cp art/a.bin seen")).exits(0);
    assert_eq!(run.landed("seen"), "content\n");

    // A command's own git may write to the user's store only without the sandbox.
    let ask = command("a", "git config lfs.storage > seen");
    let run = world.run(plan([ask]).with("sandbox.enabled = false")).exits(0);
    assert_eq!(run.landed("seen"), format!("{}/.git/big\n", world.repo.path.display()));
}

#[test]
fn a_partial_clone_works_once_it_has_the_base() {
    for filter in ["blob:none", "tree:0"] {
        let mut world = World::new();
        let old = world.repo.commit(&[("data/file", "old\n")]);
        world.repo.commit(&[("data/file", "new\n")]);
        world.repo.git("config uploadpack.allowFilter true");
        world.repo.git(&format!("clone -q --no-local --filter={filter} . ../partial"));
        world.enter("partial");
        let copy =
            || plan([command("a", "cp data/file seen; echo more >> data/file")]).check("true");
        assert_eq!(world.run(copy()).exits(0).landed("seen"), "new\n");
        let (from_old, before) = (["--json", "--base", &old], world.repo.contents());

        let refusal = world.run_with(copy(), &from_old).refuses(&["partial clone"]);

        assert_eq!(world.repo.contents(), before);
        world.repo.sh(refusal.stderr.split_once("fetch them: ").unwrap().1);
        assert_eq!(world.run_with(copy(), &from_old).exits(0).landed("seen"), "old\n");
    }
}
