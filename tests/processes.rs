//! Nothing that a run starts can hang it or outlive it. Each world also checks that as it ends.
#![cfg(target_os = "linux")]

use crate::kit::*;

/// One helper stays in the command's process group, and one leaves it and loses its parent.
const HELPERS: &str = "sleep 100 & (setsid sleep 101 &)";

/// Starts a run, and gives it once its agent's helpers are alive and its command waits at the gate.
fn start_helpers(world: &World, gate: &Gate) -> Process {
    let script = [bash(format!("{HELPERS}; {gate}")), finish("Done.")];
    let running = world.start(world.agent("a", script));
    gate.wait_for(1);
    until("both helpers were alive", || {
        ["sleep 100", "sleep 101"].iter().all(|line| world.processes().contains(&line.to_string()))
    });
    running
}

#[test]
fn no_process_outlives_its_run() {
    let world = World::new();
    let gate = world.gate();
    let running = start_helpers(&world, &gate);
    gate.open();
    running.wait().exits(0);
    world.wait_until_idle();

    let task = command("a", format!("{HELPERS}; touch a"));
    world.run(plan([task]).check(HELPERS)).exits(0).has("a", "merged");
    world.wait_until_idle();
}

#[test]
fn ctrl_c_ends_every_process_of_the_run() {
    let world = World::new();

    start_helpers(&world, &world.gate()).stop(Signal::INT).exits(130);

    world.wait_until_idle();
}

#[test]
fn the_clients_death_pauses_the_run_and_ends_its_processes() {
    let world = World::new();

    start_helpers(&world, &world.gate()).stop(Signal::KILL);

    world.wait_for_run("paused");
    world.wait_until_idle();
}

#[test]
fn workers_and_their_processes_end_with_a_killed_coordinator() {
    let mut world = World::new();
    let running = start_helpers(&world, &world.gate());

    world.stop_coordinator(Signal::KILL);

    assert_contains(running.wait().exits(3), "withy resume");
    world.wait_until_idle();
}

#[test]
fn a_killed_workers_processes_do_not_outlive_the_run() {
    let world = World::new();
    let running = start_helpers(&world, &world.gate());

    world.kill_worker();

    running.wait().exits(0);
    world.wait_until_idle();
}

#[test]
fn neither_a_background_child_nor_a_slow_pipeline_hangs_a_tool_call() {
    let world = World::new();
    let script = [
        bash("sleep 100 & echo started"),
        call("Bash", json!({"command": "sleep 101 | cat", "timeout": 200})),
        finish("Done."),
    ];

    world.run(world.agent("a", script)).exits(0);

    assert_contains(world.model.told("a", 1), "started");
    assert_contains(world.model.told("a", 1), "code 0");
    assert_contains(world.model.told("a", 2), "timed out");
}
