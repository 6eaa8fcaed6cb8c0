//! Leaving a run, watching it, and stopping it from another command.

use crate::kit::*;

/// One task that lands, one that stores a file and then waits at the gate, and one that never starts.
fn half_done(world: &World, name: &str, gate: &Gate) -> Plan {
    let script = [write("half", "done"), bash(format!("touch late; {gate}")), finish("Done.")];
    plan([
        command("first", "touch first"),
        world.agent(name, script).after("first"),
        command("never", "touch never").after(name),
    ])
}

#[track_caller]
fn assert_cancelled(run: Outcome) -> Outcome {
    let run = run.has("first", "merged").has("a", "cancelled").has("never", "cancelled");
    assert_eq!(run["status"], "cancelled");
    assert_eq!(run.files(), ["README.md", "first"]);
    assert_eq!(run.work("a", "half"), "done");
    run
}

fn kills_audited(world: &World) -> usize {
    world.withy("audit --tool Kill").exits(0).stdout.matches("withy kill").count()
}

#[test]
fn a_detached_run_outlives_its_client_and_its_viewers() {
    let world = World::new();
    let gate = world.gate();
    let started = world.run_with(half_done(&world, "a", &gate), &["--detach", "--json"]).exits(0);
    assert_eq!(started["status"], "running");
    gate.wait_for(1);

    let [killed, one, other] = [(); 3].map(|()| world.start_withy("attach --json"));
    for viewer in [&killed, &one, &other] {
        until("a viewer showed the run", || !viewer.stderr().is_empty());
    }
    killed.stop(Signal::KILL);
    gate.open();

    assert_eq!(one.wait().exits(0).landed("half"), "done");
    let result = other.wait().exits(0);
    assert_eq!(world.withy("attach --json").exits(0).json(), result.json());
}

#[test]
fn a_viewer_at_a_terminal_is_asked_for_approval() {
    let (world, terminal) = (World::new(), Terminal::open());
    let gate = world.gate();
    let asker = world.agent("asker", [bash("touch leave").behind(&gate), finish("Done.")]);
    let plan = plan([asker]).with("permissions.ask = ['Bash(touch:*)']");
    world.run_with(plan, &["--detach"]).exits(0);
    let viewer = world.start_withy_on(&terminal, "attach");
    terminal.wait_for_line(&["asker"]);
    gate.open();

    terminal.wait_for_line(&["| touch leave"]);
    terminal.type_line("y");

    viewer.wait().exits(0);
    assert_eq!(world.withy("status --json").files(), ["README.md", "leave"]);
}

#[test]
fn pause_waits_for_the_run_and_ctrl_c_in_a_viewer_pauses_too() {
    let world = World::new();
    let (first, second) = (world.gate(), world.gate());
    let running = world.start(world.agent("a", [bash(&first), bash(&second), finish("Done.")]));
    first.wait_for(1);

    assert_eq!(world.withy("pause --json").exits(0)["status"], "paused");
    running.wait().exits(3);
    world.withy("attach").exits(3);

    world.withy("resume --detach").exits(0);
    second.wait_for(1);
    let viewer = world.start_withy("attach --json");
    until("the viewer showed the run", || !viewer.stderr().is_empty());
    viewer.stop(Signal::INT).exits(130).has("a", "paused");
    world.withy("resume").exits(0);
}

#[test]
fn cancel_keeps_what_landed_and_snapshots_the_rest() {
    let world = World::new();
    let gate = world.gate();
    let running = world.start(half_done(&world, "a", &gate));
    gate.wait_for(1);

    let run = assert_cancelled(world.withy("cancel --json").exits(0));

    assert_eq!(run.work("a", "late"), "");
    assert_cancelled(running.wait().exits(1));
    assert_cancelled(world.withy("resume --json").exits(1));
}

#[test]
fn a_paused_run_can_be_cancelled() {
    let world = World::new();
    let gate = world.gate();
    let running = world.start(half_done(&world, "a", &gate));
    gate.wait_for(1);
    running.stop(Signal::INT).exits(130);

    assert_cancelled(world.withy("cancel --json").exits(0));
}

#[test]
fn kill_keeps_the_last_snapshot_even_after_an_earlier_pause() {
    let world = World::new();
    let (first, second) = (world.gate(), world.gate());
    let script = [write("note", "old"), bash(&first), write("note", "new"), bash(&second)];
    let running = world.start(world.agent("a", script));
    first.wait_for(1);
    running.stop(Signal::INT).exits(130);
    let running = world.start_withy("resume --json");
    second.wait_for(1);

    world.withy("kill").exits(0);

    assert_eq!(running.wait().exits(1).has("a", "cancelled").work("a", "note"), "new");
    world.wait_until_idle();
    assert_eq!(kills_audited(&world), 1);
}

#[test]
fn kill_all_ends_running_runs_and_leaves_paused_ones() {
    let world = World::new();
    let gate = world.gate();
    let paused = world.start(command("a", &gate));
    gate.wait_for(1);
    let paused = paused.stop(Signal::INT).exits(130).id();
    let running = [(); 2].map(|()| world.start(command("a", &gate)));
    gate.wait_for(3);

    world.withy("kill --all").exits(0);

    for run in running {
        run.wait().exits(1).has("a", "cancelled");
    }
    assert_eq!(world.withy(&format!("status {paused} --json"))["status"], "paused");
}

#[test]
fn kill_reaches_the_workers_of_a_frozen_coordinator_whether_it_wakes_or_dies() {
    for (arguments, wakes) in [("kill last --json", true), ("kill --all --json", false)] {
        let mut world = World::new();
        let gate = world.gate();
        let run = world.run_with(half_done(&world, "a", &gate), &["--detach", "--json"]).id();
        gate.wait_for(1);
        world.signal_coordinator(Signal::STOP);

        let killed = world.withy(arguments).exits(0);

        assert_eq!((&killed["killed"], &killed["confirmed"]), (&json!([run]), &json!(false)));
        world.wait_until_idle();
        if wakes {
            world.signal_coordinator(Signal::CONT);
        } else {
            world.stop_coordinator(Signal::KILL);
            world.start_coordinator();
        }
        assert_cancelled(world.withy("attach --json").exits(1));
        assert_eq!((kills_audited(&world), gate.arrivals()), (1, 1));
    }
}

#[test]
fn a_stopped_viewer_does_not_hold_up_a_run() {
    let world = World::new();
    let gate = world.gate();
    let failing = |id| command(&format!("t{id}"), "seq 100000; false").after("first");
    let tasks = [command("first", &gate)].into_iter().chain((0..40).map(failing));
    world.run_with(plan(tasks), &["--detach"]).exits(0);
    let viewer = world.start_withy("attach --json");
    until("the viewer showed the run", || !viewer.stderr().is_empty());
    viewer.signal(Signal::STOP);
    gate.open();
    world.wait_for_run("failed");
    viewer.stop(Signal::CONT).exits(1).has("t39", "failed");
}

#[test]
fn logs_follow_shows_each_turn_once_and_ends_with_the_task() {
    let world = World::new();
    let gate = world.gate();
    let running =
        world.start(world.agent("a", [bash("echo $((6*7))"), finish("All done.").behind(&gate)]));
    gate.wait_for(1);
    let logs = world.start_withy("logs last a --follow");
    until("the first turn was shown", || logs.stdout().contains("42"));
    gate.open();
    running.wait().exits(0);
    assert_eq!(logs.wait().exits(0).stdout, world.withy("logs last a").stdout);
}
