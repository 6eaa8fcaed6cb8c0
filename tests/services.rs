//! Each job gets services of its own, and they are taken down however it ended.

use crate::kit::*;

/// Gives a plan a database for each job. `rest_of_up` runs once that has been made.
fn with_database(plan: Plan, log: &Log, rest_of_up: &str) -> Plan {
    let up = format!("echo up db-$WITHY_JOB >> {log}; echo DB=db-$WITHY_JOB; {rest_of_up}");
    plan.set("services.up", up).set("services.down", format!("echo down $DB >> {log}"))
}

/// Asserts that this many databases were made, and that each was then dropped once.
#[track_caller]
fn assert_dropped(world: &World, log: &Log, count: usize) {
    until("every database was dropped", || log.lines().len() >= 2 * count);
    world.wait_until_idle();
    let lines = log.lines();
    let names = |verb| {
        let mut names: Vec<_> = lines.iter().filter_map(|line| line.strip_prefix(verb)).collect();
        names.sort_unstable();
        names
    };
    assert_eq!(names("up ").len(), count, "{lines:#?}");
    assert_eq!(names("up "), names("down "));
}

#[test]
fn tasks_and_checks_get_a_database_each_which_is_dropped_after_success_or_failure() {
    let world = World::new();
    let log = world.log();
    let is_up = format!("grep -qx \"up $DB\" {log} && ! grep -qx \"down $DB\" {log}");
    let tasks = [
        command("good", format!("{is_up} && echo $DB > good")),
        command("bad", "echo $DB > bad; false"),
    ];

    let run = world.run(with_database(plan(tasks).set("setup", &is_up).check(&is_up), &log, ""));

    let run = run.exits(1).has("good", "merged").has("bad", "failed");
    assert_ne!(run.landed("good"), run.work("bad", "bad"));
    assert_dropped(&world, &log, 3);
}

#[test]
fn services_run_the_scripts_of_the_users_checkout_and_not_a_tasks() {
    let world = World::new();
    let log = world.log();
    world.repo.commit(&[("db.sh", &format!("echo $1 $(ls \"$WITHY_WORKTREE\") >> {log}"))]);
    let task = command("a", "echo exit 1 > db.sh; rm README.md");

    world
        .run(plan([task]).set("services.up", "sh db.sh up").set("services.down", "sh db.sh down"))
        .exits(0);

    assert_eq!(log.lines()[1..], ["down db.sh"]);
}

#[test]
fn down_runs_after_ctrl_c_also_in_the_middle_of_up() {
    for is_in_up in [false, true] {
        let world = World::new();
        let (gate, log) = (world.gate(), world.log());
        let rest_of_up = if is_in_up { gate.to_string() } else { String::new() };
        let running = world.start(with_database(plan([command("a", &gate)]), &log, &rest_of_up));
        gate.wait_for(1);

        running.stop(Signal::INT).exits(130).has("a", "paused");

        assert_dropped(&world, &log, 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn down_runs_after_the_worker_is_killed_and_before_the_next_up() {
    let world = World::new();
    let (gate, log) = (world.gate(), world.log());
    let running = world.start(with_database(plan([command("a", &gate)]), &log, "sleep 100 &"));
    gate.wait_for(1);

    world.kill_worker();
    gate.wait_for(2).open();

    running.wait().exits(0);
    assert_dropped(&world, &log, 2);
    let verbs: Vec<_> = log.lines().iter().map(|line| line.starts_with("up")).collect();
    assert_eq!(verbs, [true, false, true, false]);
}

#[test]
fn down_runs_after_the_coordinator_is_killed() {
    let mut world = World::new();
    let (gate, log) = (world.gate(), world.log());
    let running = world.start(with_database(plan([command("a", &gate)]), &log, ""));
    gate.wait_for(1);

    world.stop_coordinator(Signal::KILL);

    running.wait().exits(3);
    assert_dropped(&world, &log, 1);
}

#[test]
fn an_up_that_fails_stops_its_task_before_any_model_call_and_is_taken_down() {
    let world = World::new();
    let log = world.log();
    let fails = "echo PASSWORD=secret-$((6*7)); echo no-room-$((6*7)) >&2; false";

    let run = world.run(with_database(plan([world.agent("a", [])]), &log, fails));

    let run = run.exits(1).has("a", "failed");
    assert_contains(&run.task("a")["reason"], "no-room-42");
    assert_lacks(&run, "secret-42");
    assert!(world.model.requests("a").is_empty());
    assert_dropped(&world, &log, 1);
}

#[test]
fn a_down_that_fails_is_a_warning() {
    let world = World::new();
    let plan = plan([command("a", "touch a")]).set("services.down", "echo in-use-$((6*7)); false");

    let run = world.run(plan).exits(0).has("a", "merged");

    assert_contains(&run["summary"], "in-use-42");
}
