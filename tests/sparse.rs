//! Agents' worktrees can be as sparse as the checkout.

use crate::kit::*;

fn monorepo() -> World {
    let world = World::new();
    let far = ["far/kept", "far/edited", "far/deleted", "other/kept"].map(|it| (it, "old\n"));
    world.repo.commit(&[&far[..], &[("near/a", "old\n")]].concat());
    world.repo.git("sparse-checkout set --sparse-index near");
    world
}

fn sparse(task: Task) -> Plan {
    plan([task]).with("worktree.sparse = true").check("test -e other/kept")
}

#[test]
fn an_agent_has_the_files_of_the_checkout_and_the_check_has_all() {
    let world = monorepo();
    for id in ["first", "second"] {
        let look =
            bash(format!("seen=$(ls -d */; git status --short); echo \"$seen\" > near/{id}"));
        let widen =
            bash("git sparse-checkout add far; echo junk > far/junk; git add far; rm far/junk");

        let run = world.run(sparse(world.agent(id, [look, widen, finish("Done.")]))).exits(0);

        assert_eq!(run.landed(&format!("near/{id}")), "near/\n");
        assert_eq!(run.task(id)["files"], serde_json::json!([format!("near/{id}")]));
        world.wait_until_idle();
    }
}

#[test]
fn what_an_agent_does_outside_the_sparse_folders_lands() {
    let world = monorepo();
    let steps = [
        bash("mkdir -p other; echo new > other/added; echo blind > other/kept"),
        bash("git sparse-checkout add far; echo new > far/edited; rm far/deleted"),
        finish("Done."),
    ];

    let run = world.run(sparse(world.agent("a", steps))).exits(0);

    let landed = ["other/added", "other/kept", "far/edited", "far/kept"].map(|it| run.landed(it));
    assert_eq!(landed, ["new\n", "blind\n", "new\n", "old\n"]);
    assert!(!run.files().contains(&"far/deleted".to_owned()));
}

#[test]
fn an_agent_that_starts_its_git_anew_deletes_nothing() {
    let world = monorepo();
    let steps = [bash("rm -rf .git; git init -q; echo new > near/a; git add -A"), finish("Done.")];

    let run = world.run(sparse(world.agent("a", steps))).exits(0);

    assert_eq!(run.task("a")["files"], serde_json::json!(["near/a"]));
}

#[test]
fn a_command_has_every_file_and_so_has_an_agent_by_default() {
    let world = monorepo();
    world.run(sparse(command("a", "cp far/kept a"))).exits(0);

    let run = world.run(world.agent("b", [bash("cp far/kept b"), finish("Done.")])).exits(0);

    assert_eq!(run.landed("b"), "old\n");
}

#[test]
fn a_denied_file_outside_the_sparse_folders_is_neither_shown_nor_lost() {
    let world = monorepo();
    let steps = [bash("git sparse-checkout add far; ls far > near/seen"), finish("Done.")];
    let plan = sparse(world.agent("a", steps)).with("permissions.deny = ['Read(far/kept)']");

    let run = world.run(plan.set("setup", "true")).exits(0);

    assert_eq!(run.landed("near/seen"), "deleted\nedited\n");
    assert_eq!(run.task("a")["files"], serde_json::json!(["near/seen"]));
}

#[test]
fn what_git_changes_outside_the_sparse_folders_lands_and_nothing_else() {
    let world = monorepo();
    world.repo.git("sparse-checkout disable");
    world.repo.commit(&[("near/a", "new\n"), ("far/edited", "new\n"), ("far/new", "")]);
    world.repo.git("sparse-checkout set near");
    let narrowed = "git sparse-checkout add far; echo own > far/edited; git commit -qam Edit; git sparse-checkout set near";
    let cases: [(&[&str], &[&str]); 4] = [
        (&["git checkout -q HEAD~1", "git checkout -q -"], &[]),
        (&["git read-tree HEAD"], &[]),
        (&["git revert --no-edit HEAD"], &["far/edited", "far/new", "near/a"]),
        (&[narrowed], &["far/edited"]),
    ];
    for (number, (commands, changed)) in cases.into_iter().enumerate() {
        let steps = commands.iter().map(bash).chain([bash("touch near/z"), finish("Done.")]);
        let id = format!("case-{number}");

        let run = world.run(sparse(world.agent(&id, steps))).exits(0);

        let expected = [changed, &["near/z"]].concat();
        assert_eq!(run.task(&id)["files"], serde_json::json!(expected), "{commands:?}");
    }
}
