//! What the user is told while a run goes on.

use crate::kit::*;

#[test]
fn overlapping_writes_are_named_at_the_start() {
    let task = |id, writes| command(id, "true").with(&format!("writes = ['{writes}']"));
    let tasks = [task("api", "api/**"), task("routes", "api/routes.py"), task("web", "web/**")];

    let run = World::new().run(plan(tasks).check("true")).exits(0);

    assert_eq!(items(&run["warnings"]).len(), 1);
    assert_contains(&run.stderr, "api and routes can run together");
    assert_contains(&run.stderr, "`api/**` and `api/routes.py`");
}

#[test]
fn a_held_task_says_why_while_the_run_goes_on() {
    let world = World::new();
    let gate = world.gate();
    let tasks =
        [command("tests", "touch tests"), command("feature", format!("{gate}; touch feature"))];
    let running = world.start(plan(tasks).check("test ! -e tests -o -e feature"));

    until("the reason to be shown", || running.stderr().contains("tests: held: "));

    gate.open();
    running.wait().exits(0);
}

#[test]
fn a_red_base_is_shown_at_once_with_its_output() {
    let world = World::new();
    let gate = world.gate();
    let agent = world.agent("a", [write("fixed", "").behind(&gate), finish("Fixed it.")]);
    let running = world.start(plan([agent]).check("seq 41 42; test -e fixed"));

    until("the output to be shown", || running.stderr().contains("\n  41\n  42\n"));

    gate.open();
    running.wait().exits(0);
}
