//! `withy loop` goes on until its goal holds, or until one of its exits.

use crate::kit::*;

const THREE: &str = "echo has $(wc -l < count); test $(wc -l < count) -ge 3";

/// Each round's supervisor plans one task, which runs `command`.
pub fn counting(world: &World, command: &str) {
    world.repo.commit(&[("count", "")]);
    let task = world.proposal("step", json!({}), [bash(command), finish("Counted once.")]);
    world.model.learn(SUPERVISOR, [submit([task])]);
}

fn start(world: &World, until: &str, flags: &str) -> Process {
    let mut words = vec!["loop", "Count to three.", "--until", until, "--json"];
    words.extend(flags.split_whitespace());
    world.start_withy_with(&words)
}

#[test]
fn rounds_build_on_each_other_and_only_the_progress_is_carried_over() {
    let world = World::new();
    counting(&world, "echo x >> count; echo only-in-a-transcript");

    let result = start(&world, THREE, "--yes").wait().exits(0);

    assert_eq!([&result["status"], &result["ended_by"]], ["succeeded", "success"]);
    assert_eq!(result.landed("count"), "x\nx\nx\n");
    assert_eq!(
        Vec::from_iter(items(&result["rounds"]).iter().map(|it| &it["until"])),
        ["failed", "failed", "passed"]
    );
    assert_eq!(
        (items(&result["tasks"]).len(), &result["usage"]["input_tokens"]),
        (3, &json!(9 * INPUT_TOKENS))
    );
    assert_eq!(result["base"], world.repo.git("rev-parse HEAD"));
    let last = world.model.told(SUPERVISOR, 0);
    ["Round 3", "step: merged. It said: Counted once.", "has 2"]
        .iter()
        .for_each(|it| assert_contains(&last, it));
    assert_lacks(world.model.everything_from(SUPERVISOR), "only-in-a-transcript");
    assert_eq!(world.repo.git("status --porcelain"), "");
    assert_contains(world.withy("status"), "passes after 3 rounds");

    world.withy("apply").exits(0);
    let again = start(&world, THREE, "--yes").wait().exits(0);
    assert_eq!((&again["rounds"], world.model.requests(SUPERVISOR).len()), (&json!([]), 3));
}

#[test]
fn a_loop_ends_after_its_rounds() {
    let world = World::new();
    counting(&world, "echo x >> count");
    let result = start(&world, "false", "--yes").wait().exits(1);
    assert_eq!([&result["status"], &result["ended_by"]], ["partial", "rounds"]);
    assert_eq!(result.landed("count"), "x\n".repeat(5));
}

#[test]
fn a_loop_ends_when_two_rounds_only_go_back_and_forth() {
    let world = World::new();
    counting(&world, "if test -e flag; then rm flag; else touch flag; fi");
    let result = start(&world, "false", "--yes").wait().exits(1);
    assert_eq!((&result["ended_by"], items(&result["rounds"]).len()), (&json!("no_progress"), 3));
}

#[test]
fn a_loop_ends_at_its_time_even_in_a_round() {
    let world = World::new();
    counting(&world, "sleep 600");
    let result = start(&world, "false", "--yes --max-time 3s").wait().exits(1);
    assert_eq!(result["ended_by"], "time");
    assert_contains(&world.withy("status --json")["reason"], "time limit");
}

#[test]
fn one_budget_holds_for_all_rounds_and_a_higher_one_goes_on() {
    let world = World::new();
    counting(&world, "echo x >> count");

    let paused = start(&world, THREE, "--yes --max-tokens 6500").wait().exits(3);
    assert_contains(&paused["reason"], "budget");
    assert_eq!(items(&paused["rounds"]).len(), 2);
    let result = world.withy("resume --max-tokens 30000 --json").exits(0);

    assert_eq!(result["usage"]["input_tokens"], 9 * INPUT_TOKENS);
    assert_eq!(result.landed("count"), "x\nx\nx\n");
}

#[test]
fn the_default_budget_is_for_all_rounds_together() {
    let world = World::new();
    counting(&world, "echo x >> count");
    // A round is three calls of $4.
    let price = "prices.'anthropic/mock' = { input = 0, cache_read = 9500, output = 4000 }";
    world.home.sh(&format!("echo \"{price}\" >> .config/withy/config.toml"));

    let paused = start(&world, THREE, "--yes --model anthropic/mock").wait().exits(3);

    assert_contains(&paused["reason"], "default budget");
    assert_eq!((items(&paused["rounds"]).len(), &paused["usage"]["usd"]), (2, &json!(20.0)));
    assert_eq!(world.withy("resume --max-usd 40 --json").exits(0)["usage"]["usd"], 36.0);
}

#[test]
fn a_loop_survives_sigkill_in_a_round_and_between_two() {
    let mut world = World::new();
    let (in_round, between) = (world.gate(), world.gate());
    counting(&world, &format!("test -s count && {in_round}; echo x >> count"));
    let running =
        start(&world, &format!("test $(wc -l < count) = 2 && {between}; {THREE}"), "--yes");
    in_round.wait_for(1);
    world.withy("resume").refuses(&["still running"]);

    running.stop(Signal::KILL);
    world.stop_coordinator(Signal::KILL);
    world.wait_until_idle();
    world.start_coordinator();
    in_round.open();
    // The call that was cut short is not made again, so this round adds nothing.
    let resumed = world.start_withy("resume --json");
    between.wait_for(1);
    resumed.stop(Signal::KILL);
    between.open();

    let result = world.withy("resume --json").exits(0);
    assert_eq!(result.landed("count"), "x\nx\nx\n");
    assert_eq!(world.model.requests(SUPERVISOR).len(), items(&result["rounds"]).len());
    assert_eq!(world.withy("resume --json").exits(0)["head"], result["head"]);
}

#[test]
fn a_plan_waits_for_a_person_and_a_command_that_cannot_start_is_refused() {
    let world = World::new();
    counting(&world, "echo x >> count");
    start(&world, "no-such-linter", "--yes").wait().refuses(&["--until", "no-such-linter"]);
    assert!(world.model.requests(SUPERVISOR).is_empty());

    assert_contains(&start(&world, THREE, "").wait().exits(3)["plan"], "step");
    assert_eq!(world.withy("resume --yes --json").exits(0).landed("count"), "x\nx\nx\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_loop_and_the_memory_work_on_a_teams_server() {
    let mut world = World::new();
    let _team = Team::start(&mut world);
    counting(&world, "echo x >> count");
    world.withy("memory pin Count-slowly.").exits(0);

    assert_eq!(start(&world, THREE, "--yes").wait().exits(0).landed("count"), "x\nx\nx\n");
    assert_contains(world.model.told("step", 0), "pinned] Count-slowly.");
}
