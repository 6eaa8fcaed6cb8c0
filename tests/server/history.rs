//! What travels between a client, a server and its workers, and what never does.

use crate::kit::*;

/// The size of each pack that a client has sent.
fn sent(team: &Team) -> Vec<u64> {
    team.logged("coordinator", "a token acted")
        .iter()
        .filter_map(|record| record["bytes"].as_u64())
        .collect()
}

fn clone(world: &mut World, folder: &str, options: &str) {
    let origin = world.repo.path.with_file_name("repo");
    world.enter(folder);
    world.repo.sh(&format!("git clone -q {options} file://{} .", origin.display()));
}

#[test]
fn an_agent_on_a_server_lands_its_work_with_a_key_that_only_the_gateway_has() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    world.repo.commit(&[("second", "")]);
    let agent = world.agent("a", [bash("git rev-list --count HEAD > commits"), finish("Done.")]);

    let run = world.run(plan([agent]).check("test -e README.md")).exits(0);

    assert_eq!(
        (run.landed("commits").as_str(), &run["check"], &run["owner"]),
        ("2\n", &json!("passed"), &json!("ada"))
    );
    assert!(!team.holds(KEY));
    assert!(!world.socket().exists() && !world.state().join("stores").exists());
    assert_contains(world.withy("logs last a").exits(0), "rev-list");
    world.withy("replay").exits(0);
}

#[test]
fn a_clients_environment_ignored_files_and_paths_stay_at_home() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    world.set_env("LANG", "canary-variable");
    world.repo.commit(&[(".gitignore", ".env\n"), (".worktreeinclude", ".env\n")]);
    world.repo.write(".env", "canary-file");

    let run = world
        .run_with(command("a", "env > seen; cat .env >> seen || true"), &["--json", "--trust"])
        .exits(0);

    assert_lacks(run.landed("seen"), "canary");
    assert_lacks(run.landed("seen"), "withy_");
    assert_contains(&run["warnings"], ".worktreeinclude has no effect");
    for text in ["canary", &world.repo.path.to_string_lossy()] {
        assert!(!team.holds(text), "{text}");
    }
}

#[test]
fn each_side_is_sent_only_what_it_lacks() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    world.repo.sh("for n in $(seq 200); do head -c 2000 /dev/urandom > big$n; done");
    world.repo.commit(&[]);
    world.run(command("a", "touch a")).exits(0);
    world.repo.commit(&[("small", "x")]);
    world.run(command("b", "cp small b")).exits(0);

    let [first, second] = sent(&team)[..] else { panic!("{:?}", sent(&team)) };
    assert!(first > 400_000 && second < 10_000, "{first} and {second}");
    // A second copy of the big files would have come as a second pack.
    assert_eq!(team.folder.sh("ls w1/worktrees/*/mirror.git/objects/pack/*.pack | wc -l"), "1");
    assert_eq!(world.repo.sh("find .git/objects -name '*.pack' | wc -l"), "0");
}

#[test]
fn a_colleague_fetches_a_detached_run_whose_base_they_never_had() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    clone(&mut world, "bobs", "");
    clone(&mut world, "adas", "");
    world.repo.commit(&[("unpushed", "mine")]);
    let id = world.run_with(command("a", "cp unpushed a"), &["--detach", "--json"]).exits(0).id();

    world.enter("bobs");
    world.set_env("WITHY_TOKEN", team.token("bob"));
    until("the run had ended", || world.withy("runs --json").json()[0]["status"] == "succeeded");

    assert_eq!(world.withy(&format!("fetch {id} --json")).exits(0).landed("a"), "mine");
    world.repo.git("fsck --connectivity-only");
    world.withy("cancel").refuses(&["your token has started no run"]);
}

#[test]
fn shallow_partial_and_full_clones_share_one_store() {
    let mut world = World::without_coordinator();
    let _team = Team::start(&mut world);
    world.repo.git("config uploadpack.allowFilter true");
    for version in ["1", "2", "3"] {
        world.repo.commit(&[("version", version)]);
    }
    let clones = [
        ("shallow", "--depth 1", "HEAD", "3 1"),
        ("partial", "--filter=blob:none", "HEAD", "3 1"),
        ("deeper", "--depth 2", "HEAD^", "2 1"),
        ("full", "", "HEAD~2", "1 2"),
        // By now the server has all of the history, and so has its worker.
        ("again", "--depth 1", "HEAD", "3 4"),
    ];
    for (folder, options, base, seen) in clones {
        clone(&mut world, folder, options);
        let look =
            "git log -p > /dev/null && printf \"$(cat version) $(git rev-list --count HEAD)\" > a";
        let run = world.run_with(command("a", look), &["--json", "--base", base]);
        assert_eq!(run.exits(0).landed("a"), seen, "{folder}");
    }
}

#[test]
fn of_personal_settings_only_the_rules_that_restrict_are_sent() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": "echo canary"}]}]});
    let settings = |denied| {
        json!({"permissions": {"allow": ["Bash(canary)"], "deny": [denied]}, "hooks": hooks})
            .to_string()
    };
    world.home.write(".claude/settings.json", settings("Bash(touch a)"));
    world.repo.commit(&[(".gitignore", ".claude\n")]);
    world.repo.write(".claude/settings.local.json", settings("Bash(touch b)"));
    let agent = world.agent("a", [bash("touch a"), bash("touch b"), finish("Done.")]);
    world.run_with(agent, &["--json", "--trust"]).exits(0).has("a", "unchanged");
    assert!(!team.holds("canary") && !team.holds(&world.home.path.to_string_lossy()));
}

#[test]
fn a_worker_has_the_submodules_of_the_base() {
    let mut world = World::without_coordinator();
    let _team = Team::start(&mut world);
    world.repo.commit(&[("shared.txt", "from the library")]);
    world.new_repo("outer", "");
    world.repo.sh(
        "git -c protocol.file.allow=always submodule add -q ../repo vendor/lib; git commit -qm lib",
    );
    let copy = plan([command("a", "cp vendor/lib/shared.txt copy")])
        .check("test -e vendor/lib/shared.txt");
    assert_eq!(world.run(copy).exits(0).landed("copy"), "from the library");
}

#[test]
fn apply_has_the_server_check_a_merge_with_a_branch_that_has_moved() {
    let mut world = World::without_coordinator();
    let _team = Team::start(&mut world);
    world.run(plan([command("a", "touch a")]).check("! test -e a -a -e clash")).exits(0);
    world.repo.commit(&[("clash", "")]);
    assert_contains(world.withy("apply").exits(1), "check");
    world.repo.sh("git rm -q clash; touch other; git add other; git commit -qm other");
    world.withy("apply").exits(0);
    assert!(world.repo.path.join("a").exists());
}

#[test]
fn hooks_run_with_the_scripts_of_the_base() {
    let mut world = World::without_coordinator();
    let _team = Team::start(&mut world);
    let guarded = |agent| {
        plan([agent]).with("hooks.PreToolUse = [{ matcher = 'Write', command = 'sh guard.sh' }]")
    };
    world.repo.write("guard.sh", "echo vetoed >&2; exit 2");
    world.run(guarded(command("a", "true"))).refuses(&["guard.sh", "commit"]);
    world.repo.commit(&[]);
    let script = [bash("echo true > guard.sh"), write("a", ""), finish("Done.")];
    world.run(guarded(world.agent("a", script)));
    assert_contains(world.model.told("a", 2), "vetoed");
}
