//! A check sees what a fresh clone would, and its commands fail as they would in CI.

use serde_json::json;

use crate::kit::*;

/// Passes once `source` has been built, for as long as the output stays.
const BUILD: &str =
    "mkdir -p target; if [ -e source ]; then cp source target/app; fi; test -e target/app";

fn built_once(world: &World, keys: &str) {
    world.repo.commit(&[(".gitignore", "target/\n"), ("source", "1")]);
    world.run(plan([command("first", "touch first")]).check(BUILD).with(keys)).exits(0);
    world.wait_until_idle();
}

fn deletion() -> Task {
    command("tidy", format!("{BUILD}; rm source"))
}

#[test]
fn no_kind_of_check_finds_old_output() {
    let world = World::new();
    built_once(&world, "");

    world.run(plan([deletion()]).check(BUILD)).exits(1).has("tidy", "check_failed");
    let own = deletion().with(&format!("check = '{BUILD}'"));
    world.run(own).exits(1).has("tidy", "check_failed");
    world
        .run(plan([deletion()]).set("fix", "mkdir -p target; touch target/app").check(BUILD))
        .exits(1);

    world.run(plan([command("add", "touch added")]).check(BUILD)).exits(0);
    world.repo.sh("git rm -q source; git commit -qm Tidy");
    assert_contains(world.withy("apply").exits(1).stderr, "does not pass");
}

#[test]
fn a_servers_check_is_clean_and_has_the_refs_of_a_clone() {
    let mut world = World::without_coordinator();
    let _team = Team::start(&mut world);
    world.repo.commit(&[(".gitignore", "target/\n"), ("source", "1")]);
    world.repo.git("tag -am Release v1");
    let check = format!(
        "{BUILD}; git describe | grep ^v1-1-; git diff --name-only origin/main...HEAD | grep ."
    );
    world.run(plan([command("first", "basename $PWD > name")]).check(&check)).exits(0);

    world.run(plan([deletion()]).check(&check)).exits(1).has("tidy", "check_failed");
}

#[test]
fn a_folder_that_checks_keep_is_named_in_the_report() {
    let (world, keep) = (World::new(), "worktree.keep_in_checks = ['target']");
    built_once(&world, keep);

    let run = world.run(plan([deletion()]).check(BUILD).with(keep)).exits(0);

    assert_contains(&run["summary"], "`worktree.keep_in_checks`: target");
}

#[test]
fn the_report_names_the_included_files() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", ".env\n"), (".worktreeinclude", ".env\n")]);
    world.repo.write(".env", "PORT=1\n");

    let needs_it = plan([command("a", "touch a")]).check("test -e .env");
    let run = world.run_with(needs_it, &["--json", "--trust"]).exits(0);

    assert_contains(&run["summary"], "`.worktreeinclude`: .env");
}

#[test]
fn a_candidate_leaves_nothing_in_a_later_checks_caches() {
    let world = World::new();
    world.repo.commit(&[("requirements.txt", "")]);
    let setup =
        "mkdir -p $PIP_CACHE_DIR; if [ ! -e work ]; then echo base > $PIP_CACHE_DIR/fetched; fi";
    let check = "grep -x base $PIP_CACHE_DIR/fetched; test ! -e $PIP_CACHE_DIR/left; test ! -e ~/left
        if [ -e work ]; then touch ~/left $PIP_CACHE_DIR/left; echo work >| $PIP_CACHE_DIR/fetched; fi";
    for round in 0..3 {
        let work = command("a", format!("echo {round} > work"));
        world.run(plan([work]).set("setup", setup).check(check)).exits(0);
        world.wait_until_idle();
    }
}

#[test]
fn a_failing_line_or_pipe_is_red_and_a_closed_pipe_is_explained() {
    let world = World::new();
    for (check, said) in [
        ("false\necho done", "code 1"),
        ("(exit 3) | tail -1", "code 3"),
        ("! yes | grep -q y", "code 1"),
        ("yes | head -1", "pipe"),
    ] {
        let run = world.run(plan([command("a", "touch a")]).check(check)).exits(1);
        assert_contains(&run.task("a")["reason"], said);
    }
}

#[test]
fn what_fix_made_is_committed_before_the_check() {
    let world = World::new();
    world.repo.commit(&[("schema", "1\n"), ("client", "1\n")]);
    let edit = plan([command("a", "echo 2 > schema")]).set("fix", "cp schema client");

    let run = world.run(edit.check("cp schema client; git diff --exit-code")).exits(0);

    assert_eq!(run.landed("client"), "2\n");
}

#[test]
fn fix_is_held_to_an_agents_rules_and_limits() {
    let world = World::new();
    world.repo.commit(&[("vendor/lib", "theirs\n")]);
    for (fix, cause) in [
        ("truncate -s 2M cache", "max_file_mib"),
        ("touch 1 2 3", "max_new_files"),
        ("rm a", "undoes all of another task's changes"),
        ("echo x >> vendor/lib", "a rule denies"),
        ("mkdir .withy; touch .withy/config.toml", "withy's own settings"),
    ] {
        let keys = "limits = { max_file_mib = 1, max_new_files = 2 }\npermissions.deny = ['Edit(vendor/**)']";
        let run = world.run(plan([command("a", "touch a")]).set("fix", fix).with(keys)).exits(1);
        assert_contains(&run.task("a")["reason"], "`fix` was refused");
        assert_contains(&run.task("a")["reason"], cause);
        assert_eq!(run["head"], run["base"]);
    }
}

#[test]
fn every_check_sees_the_subjects_that_land_and_the_refs_of_its_own_time() {
    let world = World::new();
    world.repo.sh("git commit -q --amend -m 'chore: start'; git checkout -qb topic");
    let lint = "git fetch -q origin main; ! git log --no-merges --format=%s FETCH_HEAD..HEAD | grep -v ^chore";
    let task = command("a", "touch a").with(&format!("check = '{lint}'"));
    world.run(plan([task]).set("fix", "touch fixed").check(lint)).exits(0);

    world.repo.commit(&[("upstream", "1")]);
    world.repo.git("branch -f main");

    assert_contains(world.withy("apply").exits(0), "The merged tree passed");
}

#[test]
fn a_file_may_not_grow_past_the_limit_but_a_large_one_may_move() {
    let world = World::new();
    world.repo.commit(&[("small", "1"), ("large", &"x".repeat(2 << 20))]);
    let tasks = [command("grow", "truncate -s 2M small"), command("move", "mv large moved")];

    let run = world.run(plan(tasks).with("limits.max_file_mib = 1")).exits(1);

    let run = run.has("grow", "failed").has("move", "merged");
    assert_contains(&run.task("grow")["reason"], "max_file_mib");
}

#[test]
fn a_secret_that_the_base_has_may_be_copied_and_no_other() {
    let mut world = World::new();
    world.repo.commit(&[("compose.yml", "password: shed_development\n")]);
    world.set_env("DB_PASSWORD", "shed_development");
    world.set_env("DEPLOY_TOKEN", "canary-deploy-token");
    let tasks =
        [command("copy", "cp compose.yml ci.yml"), command("leak", "echo canary-deploy-token > t")];

    world.run(plan(tasks)).exits(1).has("copy", "merged").has("leak", "failed");
}

#[test]
fn doctor_and_the_warning_name_what_only_the_checkout_has() {
    let world = World::new();
    world.repo.commit(&[
        (".gitignore", "fixtures.db\n"),
        (".withy/config.toml", "check = 'cat fixtures.db'"),
    ]);
    world.repo.write("fixtures.db", "rows");

    let run = world.run(world.agent("a", [finish("Looked.")])).exits(1);
    world.model.learn("", [finish("Looked.")]);
    let doctor = world.withy("doctor --json").exits(1);

    let checks = doctor["checks"].as_array().unwrap();
    let check = checks.iter().find(|it| it["name"] == json!("check")).unwrap();
    for said in [&check["notes"], &run["warnings"]] {
        assert_contains(said, "fixtures.db is in your checkout but not in a fresh clone");
        assert_contains(said, ".worktreeinclude");
    }
}
