//! Work that is red alone waits for the work that it passes with.

use crate::kit::*;

const PARTS: [&str; 3] = ["api", "tests", "web"];
const ALL_PARTS: &str = "test -e api -a -e tests -a -e web";
const NO_PART: &str = "test ! -e api -a ! -e tests -a ! -e web";

#[test]
fn work_that_passes_only_together_lands_together_with_no_repair() {
    let green_base = format!("{NO_PART} || {ALL_PARTS}");
    for (parallel, check) in [(1, &*green_base), (3, &green_base), (1, ALL_PARTS), (3, ALL_PARTS)] {
        let world = World::new();
        let tasks = PARTS.map(|id| world.agent(id, [write(id, id), finish("Done.")]));

        let run = world.run(plan(tasks).check(check).with(&format!("parallel = {parallel}")));

        assert_eq!(run.exits(0).files(), ["README.md", "api", "tests", "web"]);
        assert_eq!(PARTS.map(|id| world.model.turns(id)), [[0, 1]; 3]);
    }
}

#[test]
fn held_work_stays_off_the_branch_and_lands_once_its_partner_has() {
    let world = World::new();
    let gate = world.gate();
    let tasks = [command("tests", "touch tests"), command("api", format!("{gate}; touch api"))];
    let running = world.start(plan(tasks).check("test ! -e tests -o -e api"));

    let held = world.wait_for_task("tests", "held");
    assert_eq!(held["head"], held["base"]);
    gate.open();

    let run = running.wait().exits(0);
    assert_eq!(run.files(), ["README.md", "api", "tests"]);
    assert_eq!(run.task("tests")["attempts"], 1);
}

#[test]
fn a_task_starts_from_the_held_work_that_it_comes_after() {
    let world = World::new();
    let tasks = [
        command("tests", "echo spec > tests"),
        command("api", "cp tests api").after("tests"),
        command("web", "cat tests api > web").after("api"),
    ];

    let run = world.run(plan(tasks).with("parallel = 1").check(ALL_PARTS)).exits(0);

    assert_eq!(run.landed("web"), "spec\nspec\n");
    for id in PARTS {
        assert_eq!(run.task(id)["files"], json!([id]));
    }
}

#[test]
fn a_task_lands_only_with_the_held_work_that_it_started_from() {
    let world = World::new();
    let tasks = [command("bad", "echo draft > bad"), command("later", "cp bad later").after("bad")];

    let run = world.run(plan(tasks).check("test ! -e bad")).exits(1);

    let run = run.has("bad", "check_failed").has("later", "skipped");
    assert_eq!(run["head"], run["base"]);
    assert_eq!(run.work("later", "later"), "draft\n");
}

#[test]
fn bad_tasks_do_not_sink_a_group_and_the_checks_stay_within_the_bound() {
    for ids in [&["api", "bad", "tests", "web"][..], &["api", "tests", "bad", "web", "worse"]] {
        let world = World::new();
        let checked = world.log();
        let tasks = ids.iter().map(|id| command(id, format!("touch {id}")));
        let check = format!("echo $(ls) >> {checked}; {ALL_PARTS} -a ! -e bad -a ! -e worse");

        let run = world.run(plan(tasks).with("parallel = 1").check(check)).exits(1);

        assert_eq!(run.has("bad", "check_failed").files(), ["README.md", "api", "tests", "web"]);
        let mut trees = checked.lines();
        assert!(trees.len() <= 5 * ids.len() + 10, "{trees:#?}");
        trees.sort();
        assert!(trees.is_sorted_by(|one, next| one < next), "a tree is repeated: {trees:#?}");
    }
}
