//! What default settings keep out of agents' reach, and out of the user's repository.

use std::os::unix::fs::PermissionsExt;

use crate::kit::*;

const TRUST: &[&str] = &["--json", "--trust"];
const SECRET: &str = "canary-0123456789";

fn with_included_secret() -> World {
    let world = World::new();
    world.repo.commit(&[(".gitignore", ".env\n"), (".worktreeinclude", ".env\n")]);
    world.repo.write(".env", format!("HOST=db.example\r\nexport SHOP_TOKEN='{SECRET}'\r\n"));
    world
}

/// The content of every object in the user's repository, whether or not a ref reaches it.
fn objects(world: &World) -> String {
    world.repo.sh("git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'")
}

#[test]
fn a_secret_of_an_included_file_reaches_no_model_and_no_repository() {
    let world = with_included_secret();
    let script = [bash("cat .env; cp .env copy"), finish("Done.")];

    let run = world.run_with(plan([world.agent("a", script)]).without_repairs(), TRUST).exits(1);
    world.withy("fetch").exits(0);

    assert_contains(world.model.told("a", 1), "HOST=db.example");
    assert_lacks(world.model.everything_from("a"), SECRET);
    assert_contains(&run.task("a")["reason"], "copy");
    assert_eq!(run.task("a")["ref"], json!(null));
    assert_lacks(objects(&world), SECRET);
    assert_contains(world.withy("diff last a").exits(0).stdout, "+HOST=db.example");
}

#[test]
fn a_value_that_the_base_has_too_is_no_secret() {
    let world = with_included_secret();
    world.repo.commit(&[("defaults", SECRET)]);
    let script = [bash("cat defaults; cp .env copy"), finish("Done.")];

    world.run_with(world.agent("a", script), TRUST).exits(0);

    assert_contains(world.model.told("a", 1), SECRET);
}

#[test]
fn work_with_a_secret_is_withheld_by_a_coordinator_that_never_had_the_keys() {
    let mut world = with_included_secret();
    let gate = world.gate();
    let running = world.start_with(world.agent("a", [bash("cp .env copy"), bash(&gate)]), TRUST);
    gate.wait_for(1);
    world.stop_coordinator(Signal::KILL);
    running.wait().exits(3);
    world.start_coordinator();

    world.withy("cancel").exits(0);
    world.withy("fetch").exits(0);

    assert_eq!(world.withy("status --json").task("a")["files"], json!(["copy"]));
    assert_lacks(objects(&world), SECRET);
}

#[test]
fn a_key_that_was_found_stays_one_after_it_is_changed() {
    let world = with_included_secret();
    let gate = world.gate();
    let script = [bash("cp .env copy"), bash(&gate), bash("echo more >> copy"), finish("Done.")];
    let running = world.start_with(plan([world.agent("a", script)]).without_repairs(), TRUST);
    gate.wait_for(1);
    running.stop(Signal::INT).exits(130);
    world.repo.write(".env", "SHOP_TOKEN=another-0123456789\n");

    world.withy("resume --json").exits(1).has("a", "failed");

    assert_lacks(objects(&world), SECRET);
}

#[test]
fn a_secret_does_not_pass_through_git_lfs() {
    let world = with_included_secret();
    world.repo.commit(&[(".gitattributes", "*.csv filter=lfs\n")]);
    world.repo.sh(
        r#"git config filter.lfs.clean 'cat >> "$(git config lfs.storage)/kept"; echo pointer'"#,
    );

    let run = world.run_with(command("a", "cp .env dump.csv; echo open > b.csv"), TRUST).exits(1);

    assert_contains(world.withy("logs last a").stdout + &run.task("a").to_string(), "dump.csv");
    assert_eq!(world.repo.sh("cat .git/lfs/kept").lines().next(), Some("open"));
    assert_lacks(world.repo.sh("cat .git/lfs/kept"), SECRET);
}

#[test]
fn what_was_built_from_another_branch_is_gone() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", "target\n")]);
    world.repo.git("switch -qc private");
    world.repo.commit(&[("plans", SECRET)]);
    let look = || {
        world
            .run(command("a", "cat target/plans $XDG_CACHE_HOME/plans > seen || true"))
            .landed("seen")
    };
    world
        .run(command(
            "a",
            "mkdir -p target $XDG_CACHE_HOME; cp plans target; cp plans $XDG_CACHE_HOME",
        ))
        .exits(0);
    world.repo.commit(&[("later", "")]);
    assert_eq!(look(), SECRET.repeat(2));

    world.repo.git("switch -q main");

    assert_eq!(look(), "");
}

#[test]
#[cfg(target_os = "linux")]
fn the_repositorys_other_checkouts_are_closed() {
    let mut world = World::new();
    world.repo.write("untracked", SECRET);
    world.repo.git("worktree add -q ../linked");
    let main = world.repo.path.clone();
    world.enter("linked");
    let task = command("a", format!("cat {0:?}/untracked {0:?}/.git/HEAD > seen || true", main));

    let run =
        world.run(plan([task]).with(&format!("sandbox.read = [{:?}]", main.parent().unwrap())));

    assert_eq!(run.exits(0).landed("seen"), "");
}

#[test]
fn work_lands_without_a_secret_that_its_agent_took_out_again() {
    let world = with_included_secret();
    let script = [bash("cp .env copy"), finish("Done."), write("copy", "mended"), finish("Done.")];

    assert_eq!(world.run_with(world.agent("a", script), TRUST).exits(0).landed("copy"), "mended");
    assert_lacks(objects(&world), SECRET);
}

#[test]
fn a_file_over_the_limit_is_stored_nowhere() {
    let world = World::new();
    let task = command("a", "echo small > small; head -c 3000000 /dev/urandom > big");

    let run = world.run(plan([task]).with("limits.max_file_mib = 1")).exits(1);

    assert_contains(&run.task("a")["reason"], "big");
    assert_eq!(world.repo.sh("find .git ../state -path '*/objects/*' -size +2000k"), "");
}

#[test]
fn include_dirty_commits_no_key() {
    let mut world = World::new();
    world.set_env("SHOP_TOKEN", SECRET);
    world.repo.sh(&format!("echo {SECRET} >> README.md; echo {SECRET} > notes; echo fine > other"));
    world.repo.sh("mkdir .git/info; echo .env.local > .git/info/exclude; echo DB_PASS=canary-ignored-1 > .env.local; echo canary-ignored-1 > pasted");
    world.repo.write(".env", "STRIPE_SECRET=canary-of-its-own\n");

    let run = world.run_with(command("a", "touch a"), &["--json", "--include-dirty"]).exits(0);

    assert_eq!(run.files(), ["README.md", "a", "other"]);
    assert_contains(&run["warnings"], "README.md, .env, notes, pasted");
    world.withy("apply").exits(0);
    assert_lacks(objects(&world), "canary");
    assert_contains(world.repo.sh("cat README.md a"), SECRET);
}

#[test]
fn an_agents_words_command_nothing_in_a_commit_or_a_description() {
    let world = World::new();
    let said = "Added it. Closes #1 [skip ci] for @someone\n\nCo-authored-by: B <b@example.com>";
    let run = world.run(world.agent("a", [write("a", ""), finish(said)])).exits(0);
    let commit = world.repo.git(&format!("log -1 --format=%B {}", run.branch()));
    let description = world.withy("report --format markdown").stdout;
    world.withy("apply --squash").exits(0);

    for text in [commit, description, world.repo.git("log -1 --format=%B")] {
        assert_contains(&text, "Added it.");
        for command in ["Closes #1", "[skip ci]", "@someone", "\nCo-authored-by"] {
            assert_lacks(&text, command);
        }
    }
}

#[test]
fn a_state_folder_that_others_could_read_is_closed() {
    let world = World::without_coordinator();
    world.repo.sh("mkdir -m 755 ../state");

    world.run(command("a", "touch a")).exits(0);

    assert_eq!(world.state().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
