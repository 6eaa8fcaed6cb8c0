//! What a repair is given, how a fault is handed on, and what keeps a red check from sinking good work.

use crate::kit::suite::{checked, world};
use crate::kit::*;

const TEST_FIVE: &str =
    ". ./app.sh\ntest \"$SUM\" = 5 || { echo \"$PWD/tests/test_five.sh:2: got $SUM\"; false; }\n";

#[test]
fn a_diagnosis_goes_to_the_task_that_it_names_and_costs_no_repair_and_no_check() {
    let world = World::new();
    let log = world.log();
    let tests =
        world.agent("tests", [write("spec", "2"), finish("A test."), give_up("`api` gives null.")]);
    let api =
        world.agent("api", [write("code", "null"), finish("1"), write("code", "2"), finish("2")]);
    let web = world.agent("web", [write("page", "x"), finish("A page.")]);
    let check = format!(
        "test -e spec -a -e code -a -e page || test ! -e spec -a ! -e code -a ! -e page || exit; test -e page || exit 0; echo >> {log}; cmp -s code spec || {{ echo FAILED spec:1; false; }}"
    );

    let run = world.run(plan([tests, api, web]).check(check).with("limits.repairs = 1")).exits(0);

    assert_contains(world.model.told("api", 2), "> `api` gives null.");
    assert_eq!((world.model.turns("web").len(), log.lines().len()), (2, 2));
    assert_eq!(run.task("tests")["summary"], "A test.");
}

#[test]
fn an_agent_whose_work_has_landed_is_called_back_for_its_bug() {
    let world = world(&[]);
    let api = world
        .agent("api", [write("lib.sh", "N=0"), finish("1"), write("lib.sh", "N=1"), finish("2")]);
    let replies = [
        write("tests/test_n.sh", ". ./lib.sh; test $N = 1"),
        finish("1"),
        give_up("lib.sh has 0."),
    ];

    let run = world.run(checked([api, world.agent("tests", replies).after("api")])).exits(0);

    assert_eq!(run.ids("tasks"), ["api", "tests", "api-repair-1"]);
    assert_eq!(run.landed("lib.sh"), "N=1");
    assert_contains(world.model.told("api", 2), "Your work has landed, but");
}

#[test]
fn a_task_that_hands_on_with_nobody_left_to_ask_fails_and_keeps_its_work() {
    let world = World::new();
    let task = world.agent("a", [write("f", "x"), finish("1"), give_up("The check is wrong.")]);

    let run = world.run(plan([task]).check("test ! -e f")).exits(1).has("a", "check_failed");

    assert_eq!((run.work("a", "f"), world.model.turns("a").len()), ("x".to_owned(), 3));
    assert_contains(&run.task("a")["warnings"], "The check is wrong.");
}

#[test]
fn a_repair_that_changes_nothing_is_not_repeated_and_its_tree_is_checked_once_more() {
    let world = World::new();
    let log = world.log();
    let task = world.agent("a", [write("f", "x"), finish("1"), finish("It passes here.")]);
    let check = format!("test ! -e f || {{ echo >> {log}; echo took 0.$RANDOM s; false; }}");

    world.run(plan([task]).check(check).with("limits.repairs = 5")).exits(1);

    assert_eq!((world.model.turns("a").len(), log.lines().len()), (3, 2));
}

#[test]
fn a_test_that_fails_once_is_named_as_flaky_and_the_work_lands() {
    let world = world(&[]);
    let log = world.log();
    let test = format!("echo >> {log}; test $(wc -l < {log}) -gt 1");
    let task = world.agent("a", [write("tests/test_net.sh", &test), finish("1")]);

    let run = world.run(checked([task]).without_repairs()).exits(0);

    assert_contains(&run["warnings"], "both failed and passed on the same tree: tests::test_net");
}

#[test]
fn a_check_that_is_killed_is_run_twice_more_before_it_is_red() {
    for (kills, code) in [(2, 0), (3, 1)] {
        let world = World::new();
        let log = world.log();
        let check =
            format!("echo >> {log}; test $(wc -l < {log}) -gt {kills} || sh -c 'kill -9 $$'");

        let run = world.run(plan([command("a", "touch f")]).check(check)).exits(code);

        assert_eq!(log.lines().len(), 3);
        assert_contains(&run["warnings"], "was run again");
    }
}

#[test]
fn a_repair_gets_the_failing_test_first_with_its_own_paths_and_a_file_with_the_whole_log() {
    let world = world(&[]);
    let search = Step::with(|request| {
        let news = request.news();
        bash(format!(
            "grep -c '^[0-9]*$' {}",
            news.split('`').find(|it| it.ends_with("check.log")).unwrap()
        ))
    });
    let task = world
        .agent("a", [write("tests/test_five.sh", TEST_FIVE), finish("1"), search, give_up("No.")]);
    let plan = plan([task]).with("test_reports = ['report.xml']").check("seq 100000; sh run.sh");

    world.run(plan).exits(1);

    let repair = world.model.told("a", 2);
    assert!(
        repair.find("> tests::test_five").unwrap()
            < repair.find("> tests/test_five.sh:2: got 4").unwrap()
    );
    assert_contains(world.model.told("a", 3), "100000\n");
}

#[test]
fn a_check_that_the_last_task_has_outdated_is_cancelled() {
    let world = World::new();
    let (check, last) = (world.gate(), world.gate());
    let tasks = [command("a", "touch a"), command("b", format!("{last}; touch b"))];

    let running = world.start(plan(tasks).check(format!("test -e b || {{ {check}; }}")));
    check.wait_for(1);
    last.open();

    running.wait().exits(0).has("a", "merged").has("b", "merged");
}

#[test]
fn edits_that_come_with_a_no_do_not_land() {
    let world = World::new();
    let replies =
        [write("spec", "2"), finish("1"), bash("touch forbidden"), give_up("`api` is wrong.")];
    let tests = world.agent("tests", replies).with("check = 'test ! -e forbidden'");
    let api =
        world.agent("api", [write("code", "null"), finish("1"), write("code", "2"), finish("2")]);
    let check =
        "test -e spec -o -e code || exit 0; cmp -s code spec || { echo FAILED spec:1; false; }";

    let run = world.run(plan([tests, api]).check(check)).exits(0);

    assert_eq!(run.task("tests")["files"].as_array().unwrap().len(), 1);
    assert_contains(&run.task("tests")["warnings"], "during that repair were left out");
}

#[test]
fn the_diagnosis_of_an_agent_that_was_called_back_goes_to_the_task_that_it_names() {
    let world = world(&[]);
    let api = world
        .agent("api", [write("lib.sh", "N=0"), finish("1"), give_up("`tests` should expect 0.")]);
    let test = |n| write("tests/test_n.sh", &format!(". ./lib.sh; test $N = {n}"));
    let replies = [test(1), finish("1"), give_up("lib.sh has 0."), test(0), finish("2")];

    world.run(checked([api, world.agent("tests", replies).after("api")]));

    assert_contains(world.model.told("tests", 3), "> `tests` should expect 0.");
}

#[test]
fn a_fault_that_is_handed_on_to_nobody_is_checked_again() {
    let world = World::new();
    let log = world.log();
    let task = world.agent("a", [write("f", "x"), finish("1"), give_up("It passes here.")]);
    let check = format!("test ! -e f || {{ echo >> {log}; test $(wc -l < {log}) -gt 1; }}");

    world.run(plan([task]).check(check)).exits(0).has("a", "merged");
}
