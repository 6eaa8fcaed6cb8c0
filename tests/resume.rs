//! A run that is stopped, or loses a process, goes on from where it was.

use crate::kit::*;

#[test]
fn ctrl_c_pauses_and_resume_repeats_only_the_call_in_flight() {
    let world = World::new();
    let gate = world.gate();
    let slow = [write("one", "1"), write("two", "2").behind(&gate), finish("Done.")];
    let running = world.start(plan([
        world.agent("quick", [write("quick", ""), finish("Done.")]),
        world.agent("slow", slow).after("quick"),
        command("last", "cat one two > both").after("slow"),
    ]));
    gate.wait_for(1);

    let paused = running.stop(Signal::INT).exits(130).has("slow", "paused").has("last", "pending");
    assert_eq!(paused["status"], "paused");
    assert_eq!(paused.files(), ["README.md", "quick"]);
    assert_eq!(paused.work("slow", "one"), "1");
    gate.open();

    let run = world.withy("resume --json").exits(0);
    assert_eq!(run.landed("both"), "12");
    assert_eq!(world.model.turns("quick"), [0, 1]);
    assert_eq!(world.model.turns("slow"), [0, 1, 1, 2]);
    assert_eq!(run["usage"]["output_tokens"], 5 * OUTPUT_TOKENS);
    assert_eq!(world.repo.git(&format!("rev-list --count main..{}", run.branch())), "3");
}

#[test]
fn a_check_that_was_interrupted_runs_again_but_its_task_does_not() {
    let world = World::new();
    let (task, check) = (world.gate(), world.gate());
    task.open();
    let running = world.start(plan([command("a", format!("{task}; touch a"))]).check(&check));
    check.wait_for(1);
    let paused = running.stop(Signal::INT).exits(130);
    assert_eq!(paused["head"], paused["base"]);
    check.open();

    world.withy("resume --json").exits(0).has("a", "merged");

    assert_eq!((task.arrivals(), check.arrivals()), (1, 2));
}

#[test]
fn resume_of_a_run_that_has_ended_prints_its_result() {
    let world = World::new();
    let run = world.run(command("a", "false")).exits(1);

    assert_eq!(world.withy("resume --json").exits(1).json(), run.json());
}

#[test]
fn a_run_goes_on_under_a_new_coordinator_however_the_old_one_ended() {
    let mut world = World::new();
    for (name, signal) in [("stopped", Signal::TERM), ("killed", Signal::KILL)] {
        let gate = world.gate();
        let script = [write("kept", "before"), bash(&gate), finish("Done.")];
        let running = world.start(world.agent(name, script));
        gate.wait_for(1);
        world.stop_coordinator(signal);
        running.wait().exits(3);
        world.wait_until_idle();
        world.start_coordinator();

        assert_eq!(world.withy("status --json")["status"], "paused");
        assert_eq!(world.withy("resume --json").exits(0).landed("kept"), "before");
        assert_eq!(world.model.turns(name), [0, 1, 2]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_worker_is_replaced_and_its_work_survives() {
    let world = World::new();
    let gate = world.gate();
    let script = [bash("echo once >> log"), write("more", "").behind(&gate), finish("Done.")];
    let running = world.start(world.agent("a", script));
    gate.wait_for(1);
    until("the snapshot was stored", || {
        !world.repo.sh("find ../state/stores -path '*/snapshots/*'").is_empty()
    });

    world.kill_worker();
    gate.wait_for(2).open();

    let run = running.wait().exits(0);
    assert_eq!(run.files(), ["README.md", "log", "more"]);
    assert_eq!(run.landed("log"), "once\n");
    assert_eq!(world.model.turns("a"), [0, 1, 1, 2]);
    world.collector.trace().root();
}

#[test]
fn a_run_whose_store_has_gone_is_not_resumed_as_if_it_were_whole() {
    let world = World::new();
    let gate = world.gate();
    let running = world.start(plan([command("a", "touch a"), command("b", &gate).after("a")]));
    gate.wait_for(1);
    running.stop(Signal::INT).exits(130);
    std::fs::remove_dir_all(world.state().join("stores")).unwrap();

    assert_contains(world.withy("resume").exits(2), "missing from its store");
}
