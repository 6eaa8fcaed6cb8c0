//! A run outlasts a frozen process, a lost worktree and a full disk.
#![cfg(target_os = "linux")]

use crate::kit::*;

const SLOT: &str = "../state/worktrees/*/task-0";

#[test]
fn a_frozen_worker_is_replaced_and_its_work_survives() {
    let mut world = World::new();
    world.quicken_leases();
    let gate = world.gate();
    let script = [bash("echo once >> log"), bash(&gate), finish("Done.")];
    let running = world.start(world.agent("a", script));
    gate.wait_for(1);

    world.signal_worker(Signal::STOP);

    assert_eq!(running.wait().exits(0).landed("log"), "once\n");
    assert_eq!(world.model.turns("a"), [0, 1, 2]);
    assert_contains(world.model.told("a", 2), "interrupted");
}

#[test]
fn a_command_that_outlasts_both_silences_keeps_its_lease() {
    let mut world = World::new();
    world.quicken_leases();
    let gate = world.gate();
    gate.open();

    world.run(command("a", format!("{gate}; sleep 10; touch a"))).exits(0).has("a", "merged");

    assert_eq!(gate.arrivals(), 1);
}

#[test]
fn a_worker_stops_its_commands_and_exits_when_its_coordinator_freezes() {
    let mut world = World::new();
    world.quicken_leases();
    let gate = world.gate();
    let script = [bash("touch kept"), bash(&gate), finish("Done.")];
    let running = world.start(world.agent("a", script));
    gate.wait_for(1);

    world.signal_coordinator(Signal::STOP);
    until("only the client was left", || world.processes().len() == 1);
    world.signal_coordinator(Signal::CONT);

    assert_eq!(running.wait().exits(0).files(), ["README.md", "kept"]);
}

/// Kills the coordinator while `early` is in a snapshot and `late` is not, does the damage, and resumes.
fn resume_after(damage: &str) -> (World, Outcome) {
    let mut world = World::new();
    let gate = world.gate();
    let running = world.start_half_done(&gate);
    world.stop_coordinator(Signal::KILL);
    running.wait().exits(3);
    world.wait_until_idle();
    world.home.sh(&format!("cd {SLOT} && {damage}"));
    world.start_coordinator();
    assert_eq!(world.withy("status --json").task("a")["files"], json!(["early"]));

    let run = world.withy("resume --json").exits(0);
    assert_eq!(run.files(), ["README.md", "again", "early"]);
    assert_eq!(world.model.turns("a"), [0, 1, 2, 3]);
    let told = world.model.told("a", 2);
    assert_contains(&told, "echo 2 > late");
    assert_lacks(&told, "early");
    (world, run)
}

#[test]
fn files_that_a_crash_emptied_are_not_believed() {
    let (_world, run) = resume_after("truncate -s 0 tree/*/early tree/*/late");

    assert_eq!(run.landed("early"), "1");
}

#[test]
fn objects_that_a_crash_emptied_break_no_later_run() {
    let mut world = World::new();
    let work = || plan([command("a", "echo same > a")]).check("git fsck");
    world.run(work()).exits(0);
    world.stop_coordinator(Signal::KILL);
    let objects = "find ../state -path '*/objects/??/*' -type f";
    assert_ne!(world.home.sh(objects), "");
    world.home.sh(&format!("for file in $({objects}); do rm -f $file; touch $file; done"));
    world.start_coordinator();

    assert_eq!(world.run(work()).exits(0).landed("a"), "same\n");
}

#[test]
fn caches_of_an_earlier_boot_are_not_used() {
    let world = World::new();
    world.repo.commit(&[(".gitignore", "cache\n")]);
    let count = || {
        let task = command("a", "mkdir -p cache; echo x >> cache/log; cp cache/log seen");
        world.run(plan([task]).with("worktree.keep = ['cache']")).exits(0).landed("seen")
    };
    assert_eq!([count(), count()], ["x\n", "x\nx\n"]);

    world.home.sh(&format!("cd {SLOT} && echo another boot > tenant"));

    assert_eq!(count(), "x\n");
}

#[test]
fn an_agent_whose_worktree_was_deleted_is_told_which_calls_are_missing() {
    resume_after("rm -rf tree");
    resume_after("rm -rf \"$PWD\"");
}

#[test]
fn a_damaged_worktree_is_rolled_back_and_its_files_are_kept_aside() {
    for damage in ["echo junk > index", "rm -rf tree/repo/.git"] {
        let (world, run) = resume_after(damage);

        assert_contains(run["warnings"].to_string(), "its files are kept in");
        assert_eq!(world.home.sh(&format!("cat {SLOT}/../damaged/*/tree/repo/late")).trim(), "2");
        assert_contains(world.withy("gc --older-than 0s").exits(0), "damaged");
        world.withy("gc --older-than 0s --unlanded").exits(0);
        assert_eq!(world.home.sh(&format!("ls {SLOT}/../damaged")), "");
    }
}

#[test]
fn an_agent_that_adds_nothing_after_a_pause_keeps_its_earlier_commits() {
    let world = World::new();
    let gate = world.gate();
    let script = [
        bash("echo 1 > one && git add one && git commit -qm one"),
        bash("git log --oneline"),
        finish("Done.").behind(&gate),
    ];
    let running = world.start(world.agent("a", script));
    gate.wait_for(1);
    running.stop(Signal::INT).exits(130);
    gate.open();

    let run = world.withy("resume --json").exits(0).has("a", "merged");

    assert_eq!(run.landed("one"), "1\n");
    assert_lacks(world.model.everything_from("a"), "worktree was lost");
}

/// Runs an agent none of whose snapshots finds room, and then makes room.
fn pause_for_room() -> World {
    let mut world = World::new();
    let (git, full) = (world.home.sh("command -v git"), world.home.path.join("full"));
    let refusal = "echo 'fatal: write error: No space left on device' >&2; exit 128";
    let (git, flag) = (git.trim(), full.display());
    let wrapper = format!(
        "case \"$*\" in *'update-index --add'*|*'add --all'*) if [ -e '{flag}' ]; then {refusal}; fi;; esac\nexec '{git}' \"$@\""
    );
    world.install("git", &wrapper);
    world.home.write("full", "");

    let task =
        world.agent("a", [write("one", "1"), finish("Done."), write("one", "2"), finish("Again.")]);
    let paused = world.run_with(task, &["--json", "--no-sandbox"]).exits(3).has("a", "paused");
    assert_contains(paused["reason"].to_string(), "the disk is full");
    assert_contains(paused["reason"].to_string(), "withy resume");
    std::fs::remove_file(full).unwrap();
    world
}

#[test]
fn a_finish_whose_work_was_lost_does_not_stand() {
    let world = pause_for_room();
    world.home.sh(&format!("rm -r {SLOT}/tree"));

    assert_eq!(world.withy("resume --json").exits(0).landed("one"), "2");
    assert_eq!(world.model.turns("a"), [0, 1, 2, 3]);
}

#[test]
fn a_worktree_that_finds_no_room_pauses_the_run() {
    let world = pause_for_room();

    assert_eq!(world.withy("resume --json").exits(0).landed("one"), "1");
    assert_eq!(world.model.turns("a"), [0, 1]);
}

#[test]
fn a_command_that_only_speaks_of_a_full_disk_fails() {
    let world = World::new();

    world.run(command("a", "echo No space left on device; false")).exits(1).has("a", "failed");
}

#[test]
fn a_worktree_that_is_lost_under_a_live_agent_is_rolled_back() {
    for damage in [
        "rm -rf tree",
        "rm -rf tree; mkdir tree",
        "find tree -mindepth 1 -delete",
        "rm -rf \"$PWD\"",
        "echo junk > index",
    ] {
        let world = World::new();
        let gate = world.gate();
        let running = world.start_half_done(&gate);
        world.home.sh(&format!("cd {SLOT} && {damage}"));
        gate.open();
        assert_eq!(running.wait().exits(0).files(), ["README.md", "again", "early"], "{damage}");
        assert_eq!(world.model.turns("a"), [0, 1, 2, 3]);
        assert_contains(world.model.told("a", 2), "echo 2 > late");
    }
}

#[test]
fn a_check_that_loses_its_worktree_is_run_again_and_blames_nobody() {
    let world = World::new();
    let gate = world.gate();
    let check = format!("if [ -e a ]; then {gate}; fi; test -e README.md");
    let running = world.start(plan([command("a", "touch a")]).check(check).without_repairs());
    gate.wait_for(1);
    world.home.sh(&format!("rm -rf {SLOT}/../check-*/tree"));
    gate.open();
    running.wait().exits(0).has("a", "merged");
    assert_eq!(gate.arrivals(), 2);
}

#[test]
fn an_agent_whose_keeper_is_killed_goes_on_with_its_files() {
    for flags in [&["--json"][..], &["--json", "--no-sandbox"]] {
        let world = World::new();
        let gate = world.gate();
        let script = [bash("echo once >> log"), bash(&gate), write("more", ""), finish("Done.")];
        let task = plan([world.agent("a", script)]).with("permissions.allow = ['Bash']");
        let running = world.start_with(task, flags);
        gate.wait_for(1);
        world.kill_keepers();
        assert_eq!(running.wait().exits(0).landed("log"), "once\n");
        assert_contains(world.model.told("a", 2), "interrupted");
    }
}

#[test]
fn a_git_that_is_killed_pauses_the_run_and_fails_nothing() {
    let mut world = World::new();
    let (git, flag) = (world.home.sh("command -v git"), world.home.path.join("kill"));
    let wrapper = format!(
        "case \"$*\" in *'update-index --add'*|*'add --all'*) if [ -e {flag:?} ]; then kill -9 $$; fi;; esac\nexec '{}' \"$@\"",
        git.trim()
    );
    world.install("git", &wrapper);
    world.home.write("kill", "");
    let task = world.agent("a", [write("one", "1"), finish("Done.")]);
    let paused = world.run_with(task, &["--json", "--no-sandbox"]).exits(3).has("a", "paused");
    assert_contains(paused["reason"].to_string(), "git was killed");
    std::fs::remove_file(flag).unwrap();
    assert_eq!(world.withy("resume --json").exits(0).landed("one"), "1");
}
