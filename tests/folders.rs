//! What works in the user's checkout works in a job, and the folder that they typed in counts.

use crate::kit::*;

#[test]
fn a_check_typed_in_a_folder_runs_there() {
    let mut world = World::new();
    world.repo.commit(&[("pay me/test", "test ! -e broken")]);
    world.enter("repo/pay me");
    let tasks = [command("good", "touch broken"), command("bad", "touch 'pay me/broken'")];

    let run = world.run_with(plan(tasks), &["--json", "--check", "sh test"]).exits(1);

    run.has("good", "merged").has("bad", "check_failed");
}

#[test]
fn a_check_typed_in_a_folder_that_is_not_committed_is_refused() {
    let mut world = World::new();
    world.enter("repo/build");
    world.run_with(command("a", "touch a"), &["--check", "true"]).refuses(&["would run in build"]);
}

#[test]
fn a_folders_instructions_and_settings_apply_only_when_typed_there() {
    let mut world = World::new();
    let settings =
        r#"{"env": {"CURRENCY": "pennies"}, "permissions": {"deny": ["Read(./rates)"]}}"#;
    world.repo.commit(&[
        ("pay/CLAUDE.md", "canary-instruction"),
        ("pay/.claude/settings.json", settings),
        ("pay/rates", "canary-rates"),
    ]);
    let look = || [bash("echo \"is $CURRENCY.\"; cat pay/r*s || true"), finish("Done.")];
    world.run(world.agent("top", look())).exits(0);
    world.enter("repo/pay");
    world.run(world.agent("inner", look())).exits(0);

    assert_lacks(world.model.everything_from("top"), "canary-instruction");
    assert_contains(world.model.told("top", 1), "is .\ncanary-rates");
    assert_contains(world.model.everything_from("inner"), "canary-instruction");
    assert_contains(world.model.told("inner", 0), "in the folder pay/");
    assert_contains(world.model.told("inner", 1), "is pennies.");
    assert_lacks(world.model.told("inner", 1), "canary-rates");
}

#[test]
fn an_ignored_instruction_file_applies_and_can_import_no_secret() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", "CLAUDE.local.md\n.env\n")]);
    world.repo.write("CLAUDE.local.md", "Use the canary-local database. @.env\n");
    world.repo.write(".env", "canary-secret");

    world.run(world.agent("a", [finish("Done.")])).exits(0);

    assert_contains(world.model.everything_from("a"), "canary-local");
    assert_lacks(world.model.everything_from("a"), "canary-secret");
}

#[test]
fn a_job_has_ci_set_the_checkouts_name_and_a_granted_sibling() {
    let world = World::new();
    world.repo.sh("mkdir ../kit; echo kit > ../kit/lib");
    let kit = world.repo.path.with_file_name("kit");
    let look = command("a", "{ echo $CI; basename $PWD; cat ../kit/lib; } > seen");

    let run = world.run(plan([look]).with(&format!("sandbox.read = [{kit:?}]"))).exits(0);

    assert_eq!(run.landed("seen"), "true\nrepo\nkit\n");
}

#[test]
fn a_folder_on_path_is_found_through_its_link() {
    let mut world = World::new();
    world.home.write("versions/26/bin/runtime", "#!/bin/sh\necho 26\n");
    world
        .home
        .sh("chmod +x versions/26/bin/runtime; mkdir shells; ln -s $PWD/versions/26 shells/71");
    let path =
        format!("{}/shells/71/bin:{}", world.home.path.display(), std::env::var("PATH").unwrap());
    world.set_env("PATH", path);

    assert_eq!(world.run(command("a", "runtime > seen")).exits(0).landed("seen"), "26\n");
}

#[test]
fn setup_may_read_what_agents_may_not() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", "made\n"), (".env.example", "PORT=canary\n")]);
    let look = world.agent("a", [bash("cat made .e*"), finish("Done.")]);
    let keys = plan([look]).set("setup", "wc -l .env.example > made");

    world.run(keys.with("permissions.deny = ['Read(./.env.*)']")).exits(0);

    assert_contains(world.model.told("a", 1), "1 .env.example");
    assert_lacks(world.model.told("a", 1), "canary");
}

#[test]
fn what_setup_made_is_kept_for_agents_though_git_does_not_ignore_it() {
    let world = World::new();
    let run = || {
        let count = plan([command("a", "wc -l < .venv/installs > seen")]);
        let run = world.run(count.set("setup", "mkdir -p .venv; echo >> .venv/installs")).exits(0);
        world.wait_until_idle();
        run
    };
    run();

    let second = run();

    assert_eq!(second.landed("seen").trim(), "2");
    assert_eq!(second.files(), ["README.md", "seen"]);
}
