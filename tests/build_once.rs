//! The base is set up once, and tasks start from the result.

use crate::kit::*;

/// Installs as Python's tools do: with absolute paths in scripts, and in a link to the project's code. Each install has
/// an id of its own.
const SETUP: &str = r#"if [ ! -e .venv/id ]; then
    mkdir -p .venv/bin; touch .venv/pyvenv.cfg; od -An -N8 -tx8 /dev/urandom > .venv/id
    echo "cat $PWD/code" > .venv/bin/tool; ln -s "$PWD/code" .venv/link; cp code .venv/built
fi"#;

fn project() -> World {
    let world = World::new();
    world.repo.commit(&[("requirements.txt", ""), (".gitignore", ".venv\n"), ("code", "base\n")]);
    world
}

fn with_setup(tasks: impl IntoIterator<Item = Task>) -> Plan {
    plan(tasks).set("setup", SETUP)
}

#[test]
fn tasks_share_one_install_and_each_sees_its_own_code_in_it() {
    let world = project();
    let gate = world.gate();
    let task = |id| {
        let look = format!("sh .venv/bin/tool | cat - .venv/link > {id}.saw; cp .venv/id {id}.id");
        command(id, format!("{gate}; echo {id} > code; {look}; git checkout -q code"))
    };

    let run = world.start(with_setup([task("a"), task("b")]).check("test -e .venv/id"));
    gate.wait_for(2).open();
    let run = run.wait().exits(0);

    assert_eq!(run.landed("a.id"), run.landed("b.id"));
    assert_eq!([run.landed("a.saw"), run.landed("b.saw")], ["a\na\n", "b\nb\n"]);
}

#[test]
fn tasks_do_not_wait_for_the_tests_of_the_base() {
    let world = project();
    let gate = world.gate();

    let task = world.agent("a", [bash(format!("{gate}; touch done")), finish("Done.")]);
    let run = world.start(with_setup([task]).check(format!("test -e done || {{ {gate}; }}")));
    gate.wait_for(2).open();

    run.wait().exits(0);
}

#[test]
fn what_a_task_or_a_candidate_installs_reaches_no_other_slot() {
    let world = project();
    let first = command("first", "touch .venv/left first");
    let check = "test ! -e first || touch .venv/left";
    let keep = "worktree.keep_in_checks = ['.venv']";
    world.run(with_setup([first]).check(check).with(keep)).exits(0);
    world.wait_until_idle();
    world.repo.commit(&[("requirements.txt", "new")]);

    let gate = world.gate();
    let look = |id| command(id, format!("{gate}; ls .venv/left > {id} || true"));
    let run = world.start(with_setup([look("a"), look("b")]).check(check).with(keep));
    gate.wait_for(2).open();
    let run = run.wait().exits(0);

    assert!(run.landed("a").is_empty() || run.landed("b").is_empty());
}

#[test]
fn what_a_task_changes_in_its_install_does_not_reach_the_next_task_in_its_slot() {
    let world = project();
    let first = command("first", "echo edit > .venv/built; touch .venv/left first");
    let next = command("next", "cat .venv/built .venv/lef* > saw || true").after("first");

    let run = world.run(with_setup([first, next])).exits(0);

    assert_eq!(run.landed("saw"), "base\n");
}

#[test]
fn a_setup_that_refuses_an_existing_install_runs_without_it() {
    let world = project();
    let setup = "mkdir .venv; touch .venv/pyvenv.cfg; cp code .venv/built";

    let run = world.run(plan([command("a", "cp .venv/built saw")]).set("setup", setup)).exits(0);

    assert_eq!(run.landed("saw"), "base\n");
}

#[test]
fn a_setup_that_times_out_is_not_run_again() {
    let world = project();
    let setup = r#"mkdir -p .venv; touch .venv/pyvenv.cfg; [ -z "$WITHY_TASK" ] || sleep 100"#;
    let plan = plan([command("a", "touch a")]).set("setup", setup).set("check_timeout", "2s");

    world.run(plan).exits(1).has("a", "failed");

    let logs = world.withy("logs last a").exits(0).stdout;
    assert_eq!(logs.matches("timed out").count(), 1, "{logs}");
}

#[test]
fn a_task_gets_nothing_that_was_built_from_another_branch() {
    let world = project();
    world.repo.git("switch -qc private");
    world.repo.commit(&[("code", "private\n")]);
    world.run(with_setup([command("a", "touch a")]).check("true")).exits(0);
    world.wait_until_idle();
    world.repo.git("switch -q -");

    let run = world.run(with_setup([command("b", "cp .venv/built saw")]).check("true")).exits(0);

    assert_eq!(run.landed("saw"), "base\n");
}

#[test]
fn an_agent_gets_nothing_that_was_built_from_a_denied_file() {
    let world = project();
    let check = "mkdir -p .venv; touch .venv/pyvenv.cfg; cp code .venv/built";
    let first = world.agent("first", [bash("touch first"), finish("Done.")]);
    world.run(plan([first]).check(check)).exits(0);
    world.wait_until_idle();
    let look = |id| {
        world.agent(id, [bash(format!("cat .venv/built > {id} || touch {id}")), finish("Done.")])
    };

    let deny = "permissions.deny = ['Read(code)']";
    let denied = world.run(plan([look("denied")]).check(check).with(deny)).exits(0);
    world.wait_until_idle();
    let open = world.run(plan([look("open")]).check(check)).exits(0);

    assert_eq!([denied.landed("denied"), open.landed("open")], ["", "base\n"]);
}

#[test]
fn a_seeded_folder_does_not_land_though_git_does_not_ignore_it() {
    let world = project();
    world.repo.commit(&[(".gitignore", "")]);

    let run = world.run(with_setup([command("a", "cp .venv/built a")]).check("true")).exits(0);

    assert_eq!(run.files(), [".gitignore", "README.md", "a", "code", "requirements.txt"]);
}

#[test]
fn a_task_gets_no_package_that_was_made_of_another_branch() {
    let world = project();
    let setup = "mkdir -p $PIP_CACHE_DIR; cat code >> $PIP_CACHE_DIR/packed";
    let look = || plan([command("a", "cp $PIP_CACHE_DIR/packed saw")]).set("setup", setup);
    world.repo.git("switch -qc private");
    world.repo.commit(&[("code", "private\n")]);
    world.run(look()).exits(0);
    world.wait_until_idle();
    world.repo.git("switch -q -");

    assert_lacks(world.run(look()).exits(0).landed("saw"), "private");
}

#[test]
fn a_slot_that_was_seeded_gives_no_agent_what_a_denied_file_built() {
    let world = project();
    let setup = "if [ -e code ]; then mkdir -p .venv; touch .venv/pyvenv.cfg; fi";
    let check = "mkdir -p .venv; cp code .venv/built";
    let plan = |task| plan([task]).set("setup", setup).check(check);
    world.run(plan(world.agent("first", [bash("touch a"), finish("Done.")]))).exits(0);
    world.wait_until_idle();
    world.run(plan(command("seeded", "cp .venv/built c"))).exits(0);
    world.wait_until_idle();

    let look = world.agent("look", [bash("cat .venv/built > saw"), finish("Done.")]);
    let run = world.run(plan(look).with("permissions.deny = ['Read(code)']")).exits(0);

    assert_eq!(run.landed("saw"), "");
}

#[test]
fn another_checkout_of_the_repository_gets_paths_of_its_own() {
    let mut world = project();
    let look = || with_setup([command("a", "sh .venv/bin/tool > saw")]);
    world.run(look()).exits(0);
    for name in ["second", "third"] {
        world.wait_until_idle();
        world.repo.git(&format!("worktree add -q ../{name}"));
        world.enter(name);

        assert_eq!(world.run(look()).exits(0).landed("saw"), "base\n");
    }
}
