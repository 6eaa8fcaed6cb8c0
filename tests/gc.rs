//! What `withy gc` frees and keeps, and repositories that change under their runs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::kit::*;

const OLD: &str = "gc --json --older-than 0s";

#[test]
fn idle_worktrees_are_listed_with_sizes_and_freed_but_not_through_links() {
    let world = World::new();
    world.home.write("shared/library", "precious");
    world.repo.commit(&[(".gitignore", "target\ndeps\n")]);
    let shared = world.home.path.join("shared");
    let build = format!(
        "mkdir target; head -c 300000 /dev/urandom > target/big; chmod 500 target; ln -s {} deps; touch a",
        shared.display()
    );
    let run = world.run(command("a", build)).exits(0);
    world.wait_until_idle();

    let dry = world.withy("gc --dry-run --json").exits(0);
    let slot = &items(&dry, "worktree")[0];
    assert_eq!((&slot["state"], &slot["action"]), (&json!("idle"), &json!("free")));
    assert!(slot["bytes"].as_u64().unwrap() >= 300_000, "{slot}");
    assert!(path(slot).join("tree/repo/target/big").exists());

    assert_contains(&world.withy("gc").exits(0).stdout, "freed");

    assert!(!path(slot).join("tree").exists());
    assert_eq!(fs::read_to_string(shared.join("library")).unwrap(), "precious");
    let left = world.withy("gc --json").exits(0);
    assert_eq!(left["items"], json!(items(&left, "store")));
    assert!(left["kept_bytes"].as_u64().unwrap() > 0);
    assert_eq!(world.withy("status --json")["run"], run["run"]);
    world.run(command("b", "touch b")).exits(0);
}

#[test]
fn unstored_work_is_kept_however_old_and_whatever_git_says_of_it() {
    let mut world = World::new();
    let gate = world.gate();
    let work = "git checkout -q --detach; git commit -q --allow-empty -m mine; echo x > unsaved";
    let running = world.start(command("a", format!("{work}; {gate}")));
    gate.wait_for(1);
    let busy = world.withy(&format!("{OLD} --unlanded")).exits(0);
    assert_eq!(items(&busy, "worktree")[0]["state"], "in_use");
    assert_eq!(busy["freed_bytes"], 0);
    world.stop_coordinator(Signal::KILL);
    running.wait().exits(3);
    world.wait_until_idle();
    world.start_coordinator();
    let slot = path(&items(&busy, "worktree")[0]);
    for index in ["index", "tree/repo/.git/index"] {
        fs::write(slot.join(index), "damaged").unwrap();
    }

    let kept = world.withy(OLD).exits(0);

    let reason = items(&kept, "worktree")[0]["reason"].to_string();
    assert_contains(&reason, &world.withy("status --json").id());
    assert_contains(&reason, &slot.to_string_lossy());
    assert_eq!(items(&kept, "run")[0]["action"], "keep");
    assert!(slot.join("tree/repo/unsaved").exists());

    world.withy(&format!("{OLD} --unlanded")).exits(0);
    assert!(!slot.join("tree").exists());
    assert_eq!(world.withy("runs --json").json(), &json!([]));
}

#[test]
fn an_old_run_goes_with_its_refs_and_never_its_branch_while_unlanded_work_stays() {
    let world = World::new();
    let landed = world
        .run_with(world.agent("a", [write("a", "1"), finish("Done.")]), &["--json", "--no-sandbox"])
        .exits(0);
    let failed = world.run(command("b", "echo 2 > b; false")).exits(1);
    let branchless = world.run(command("c", "touch c")).exits(0);
    world.repo.git(&format!("branch -D {}", branchless.branch()));
    world.wait_until_idle();

    let freed = world.withy(OLD).exits(0);

    let actions: Vec<_> = items(&freed, "run").iter().map(|run| run["action"].clone()).collect();
    assert_eq!(actions, ["keep", "keep", "free"]);
    let id = landed.id();
    world.withy(&format!("status {id}")).exits(2);
    assert_eq!(world.repo.git(&format!("for-each-ref refs/withy/v1/{id}")), "");
    assert_eq!(world.repo.sh(&format!("find {} -name '{id}*'", world.state().display())), "");
    world.repo.git("gc -q --prune=now");
    assert_eq!(landed.landed("a"), "1");
    assert_contains(&world.withy(&format!("diff {} b", failed.id())).exits(0).stdout, "+2");

    world.withy(&format!("{OLD} --unlanded")).exits(0);
    assert_eq!(world.repo.git("for-each-ref refs/withy"), "");
    assert_eq!(fs::read_dir(world.state().join("stores")).unwrap().count(), 0);
    world.run(command("d", "touch d")).exits(0);
}

#[test]
fn idle_worktrees_beyond_the_cap_go_when_a_run_ends() {
    let world = World::new();
    world.run(command("a", "touch a")).exits(0);
    let first = path(&items(&world.withy("gc --dry-run --json"), "worktree")[0]);
    for number in 1..12 {
        fs::create_dir_all(first.with_file_name(format!("task-{number}")).join("tree")).unwrap();
    }

    world.run(command("b", "touch b")).exits(0);

    assert_eq!(items(&world.withy("gc --dry-run --json"), "worktree").len(), 8);
}

#[test]
fn a_demo_is_freed_only_while_it_is_untouched() {
    let world = World::new();
    world.withy("demo --json").exits(0);
    let demo = path(&items(&world.withy(&format!("{OLD} --dry-run")), "demo")[0]);
    fs::write(demo.join("mine"), "").unwrap();
    assert_eq!(items(&world.withy(OLD).exits(0), "demo")[0]["state"], "changed");
    fs::remove_file(demo.join("mine")).unwrap();

    world.withy(OLD).exits(0);

    assert!(!demo.exists());
}

#[test]
fn runs_follow_a_repository_that_is_moved_but_not_one_that_is_copied() {
    let mut world = World::new();
    let gate = world.gate();
    let running = world.start(plan([
        command("a", "echo one > a"),
        command("b", format!("{gate}; cp a b")).after("a"),
    ]));
    gate.wait_for(1);
    let paused = running.stop(Signal::INT).exits(130);
    gate.open();
    let old = world.repo.path.clone();
    world.repo.sh("cp -R . ../copy");
    world.enter("copy");
    world.withy("status").refuses(&["no runs"]);

    world.enter("moved");
    fs::rename(old, &world.repo.path).unwrap();

    assert_contains(&world.withy("diff").exits(0).stdout, "+one");
    let run = world.withy(&format!("resume {} --json", paused.id())).exits(0);
    world.repo.git(&format!("branch -D {}", run.branch()));
    world.withy("fetch").exits(0);
    assert_eq!(world.repo.show(&run.branch(), "b"), "one\n");
}

#[test]
fn a_run_whose_base_is_gone_says_so_and_new_runs_work() {
    let world = World::new();
    let gate = world.gate();
    let running = world.start(plan([command("a", "touch a"), command("b", &gate).after("a")]));
    gate.wait_for(1);
    running.stop(Signal::INT).exits(130);
    world.wait_until_idle();
    world.repo.sh("rm -rf .git README.md; git init -q -b main --template=");
    world.repo.commit(&[("other", "Another history.\n")]);

    for command in ["resume", "diff", "fetch"] {
        world.withy(command).refuses(&["is gone", "re-cloned"]);
    }

    assert_eq!(world.run(command("c", "touch c")).exits(0).files(), ["c", "other"]);
}

fn items(outcome: &Outcome, kind: &str) -> Vec<serde_json::Value> {
    let all = outcome["items"].as_array().unwrap();
    all.iter().filter(|item| item["kind"] == kind).cloned().collect()
}

fn path(item: &serde_json::Value) -> PathBuf {
    Path::new(item["path"].as_str().unwrap()).to_owned()
}

#[test]
fn a_repository_that_is_moved_under_a_live_run_pauses_it() {
    let mut world = World::new();
    let gate = world.gate();
    let script = [
        write("early", "1"),
        bash(&gate),
        write("late", "2"),
        finish("Done."),
        write("late", "2"),
        finish("Again."),
    ];
    // The run stops at the first object that it has not read yet, and a check needs them all.
    let plan = plan([world.agent("a", script)]).check("true");
    let id = world.run_with(plan, &["--detach", "--json"]).id();
    gate.wait_for(1);
    let old = world.repo.path.clone();
    world.enter("moved");
    fs::rename(old, &world.repo.path).unwrap();
    gate.open();
    world.wait_for_run("paused");
    assert_eq!(
        world.withy(&format!("resume {id} --json")).exits(0).files(),
        ["README.md", "early", "late"]
    );
}

#[test]
fn worktrees_are_kept_while_a_paused_runs_store_is_damaged() {
    let world = World::new();
    let gate = world.gate();
    let running = world.start(world.agent("a", [write("only", "copy"), bash(&gate)]));
    gate.wait_for(1);
    running.stop(Signal::INT).exits(130);
    world.wait_until_idle();
    fs::remove_dir_all(world.state().join("stores")).unwrap();
    world.withy("resume").refuses(&["missing from its store", "worktrees"]);
    assert!(
        path(&items(&world.withy(OLD).exits(0), "worktree")[0]).join("tree/repo/only").exists()
    );
}

#[test]
fn old_runs_and_their_refs_go_after_a_later_run() {
    let mut world = World::new();
    let old = world.run(command("a", "touch a")).exits(0);
    let unlanded = world.run(plan([command("b", "touch b")]).check("! test -e b")).exits(1).id();
    world.set_env("WITHY_KEEP", "1ms");
    world.run(command("c", "touch c")).exits(0);

    let kept = format!("{}{}", world.withy("runs"), world.repo.git("for-each-ref refs/withy"));
    assert_lacks(&kept, &old.id());
    assert_contains(&kept, &unlanded);
    assert_eq!(world.repo.show(&old.branch(), "a"), "");
}
