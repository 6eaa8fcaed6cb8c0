//! When tasks start, and with what.

use crate::kit::*;

#[test]
fn no_more_than_parallel_tasks_run_at_once() {
    let world = World::new();
    let (first, rest) = (world.gate(), world.gate());
    let tasks = [("a", &first), ("b", &rest), ("c", &rest), ("d", &rest)];
    let running = world.start(plan(tasks.map(|(id, gate)| command(id, gate))).with("parallel = 2"));

    first.wait_for(1);
    rest.wait_for(1);
    world.withy("status --json").has("b", "running").has("c", "pending").has("d", "pending");
    first.open();
    rest.wait_for(2);
    world.withy("status --json").has("a", "unchanged").has("c", "running").has("d", "pending");
    rest.open();

    running.wait().exits(0);
}

#[test]
fn a_task_starts_from_the_work_of_all_that_it_comes_after() {
    let world = World::new();
    let tasks = [
        command("join", "cat left right > both").with("after = ['left', 'right']"),
        command("left", "echo L > left"),
        command("right", "echo R > right"),
    ];

    let run = world.run(plan(tasks)).exits(0);

    assert_eq!(run.landed("both"), "L\nR\n");
    assert_eq!(run.task("join")["files"], json!(["both"]));
}

#[test]
fn a_failure_skips_what_comes_after_it_and_nothing_else() {
    let world = World::new();
    let tasks = [
        command("broken", "echo half > draft; echo no-such-$((6*7)); exit 3"),
        command("child", "touch child").after("broken"),
        command("grandchild", "touch grandchild").after("child"),
        command("other", "touch other"),
    ];

    let run = world.run(plan(tasks)).exits(1).has("broken", "failed");

    let run = run.has("child", "skipped").has("grandchild", "skipped");
    assert_eq!(run.files(), ["README.md", "other"]);
    assert_eq!(run.work("broken", "draft"), "half\n");
    assert_contains(&run.task("broken")["reason"], "code 3");
    assert_contains(&run.task("child")["reason"], "broken");
    assert_contains(&run["summary"], "no-such-42");
    assert_contains(world.withy("logs last broken").stdout, "no-such-42");
}

#[test]
fn commands_know_their_run_and_task_and_use_their_clients_path() {
    let mut world = World::new();
    world.install("describe", r#"echo "$WITHY_RUN $WITHY_TASK ${WITHY_JOB:+job}""#);

    let run = world.run(command("a", "describe > a")).exits(0);

    assert_eq!(run.landed("a"), format!("{} a job\n", run.id()));
}
