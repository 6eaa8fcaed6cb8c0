//! The user sends an agent a message, or has a task tried again.

use serde_json::json;

use crate::kit::*;

const MARK: &str = "# A message from the user";

fn give_up() -> Step {
    call("Finish", json!({"ok": false, "summary": "Stuck."}))
}

#[test]
fn a_message_to_a_pending_task_outlives_a_crash_and_arrives_once() {
    let mut world = World::new();
    let (first, second) = (world.gate(), world.gate());
    let script = [write("one", "").behind(&second), finish("Done.")];
    let running =
        world.start(plan([command("first", &first), world.agent("a", script).after("first")]));
    first.wait_for(1);
    world.withy("steer last a use tabs").exits(0);
    world.withy("steer last first hurry").refuses(&["is a command"]);
    world.withy(&format!("steer last a {}", "x".repeat(4001))).refuses(&["shorten it"]);
    first.open();
    second.wait_for(1);
    world.stop_coordinator(Signal::KILL);
    running.wait().exits(3);
    world.wait_until_idle();
    world.start_coordinator();
    world.withy("steer last a sort imports").exits(0);
    second.open();

    world.withy("resume --json").exits(0);

    let told = world.model.told("a", 0);
    assert_eq!(told.matches(MARK).count(), 2, "{told}");
    assert!(told.contains("use tabs") && told.contains("sort imports"), "{told}");
    assert!(!world.model.told("a", 1).contains(MARK));
    world.withy("steer last a more").refuses(&["has ended as merged", "new plan"]);
}

#[test]
fn a_message_that_comes_during_the_last_turn_earns_another() {
    let world = World::new();
    let gate = world.gate();
    let script = [finish("Done.").behind(&gate), write("more", ""), finish("Done again.")];
    let running = world.start(world.agent("a", script));
    gate.wait_for(1);

    world.withy("steer last a add more").exits(0);
    gate.open();

    assert_eq!(running.wait().exits(0).files(), ["README.md", "more"]);
    assert!(world.model.told("a", 1).contains("add more"));
}

#[test]
fn a_retried_agent_goes_on_from_its_work_and_what_was_skipped_follows() {
    let world = World::new();
    let script =
        [write("half", "1"), give_up(), finish("Done."), write("whole", "2"), finish("Mended.")];
    let tasks = [
        command("other", "touch other"),
        world.agent("a", script).with("check = 'test -e whole'"),
        command("later", "cat half whole > both").after("a"),
    ];
    let first = world.run(plan(tasks)).exits(1).has("a", "failed").has("later", "skipped");
    world.withy("steer last a hurry").refuses(&["withy retry"]);
    world.withy("retry last later").refuses(&["comes after `a`"]);
    world.withy("retry last other").refuses(&["has ended as merged"]);

    let run = world.withy("retry last a --json").exits(0);

    assert_eq!((run.branch(), run.landed("both")), (first.branch(), "12".to_owned()));
    assert_eq!(world.repo.git(&format!("rev-list --count main..{}", run.branch())), "3");
    assert_eq!(world.model.turns("a"), [0, 1, 2, 3, 4]);
    assert!(world.model.told("a", 2).contains("could not do the task"));
    assert!(world.model.told("a", 3).contains("# Repair 1 of 2, in retry 1"));
    world.stored_trace().root();
}

#[test]
fn a_retried_command_runs_again_and_a_red_tree_is_checked_again() {
    let world = World::new();
    let outside = tempfile::tempdir().unwrap();
    let cure = outside.path().join("cure");
    let (runs, check) = (world.gate(), format!("test -e '{}'", cure.display()));
    runs.open();
    let tasks = plan([command("a", format!("{runs}; touch a"))]).check(check);
    let readable = format!("sandbox.read = ['{}']", outside.path().display());
    world.run(tasks.with(&readable)).exits(1).has("a", "check_failed");
    world.withy("retry last a --json").exits(1).has("a", "check_failed");
    std::fs::write(cure, "").unwrap();

    world.withy("retry last a --json").exits(0).has("a", "merged");

    assert_eq!(runs.arrivals(), 3);
}
