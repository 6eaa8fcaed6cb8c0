//! A base on which some tests fail.

use crate::kit::suite::{BROKEN, SETTINGS, checked, listed, world};
use crate::kit::*;

const RED: [(&str, &str); 2] =
    [("tests/test_network.sh", "false\n"), ("tests/test_flag.sh", "test -e flag\n")];

fn adds(world: &World, file: &str) -> Task {
    world.agent(file, [write(file, "x"), finish(""), finish("")])
}

#[test]
fn work_that_adds_no_failure_is_sent_back_once_and_lands_when_those_are_accepted() {
    let world = world(&RED);
    let agents = ["a", "b", "c"];

    let paused = world.run(checked(agents.map(|it| adds(&world, it)))).exits(3);

    assert_contains(string(&paused["reason"]), "tests::test_flag, tests::test_network");
    assert_eq!((&paused["head"], &paused["check"]), (&paused["base"], &json!("none")));
    assert_eq!(agents.iter().map(|it| world.model.turns(it).len()).sum::<usize>(), 7);
    world.withy("resume").exits(3);

    let run = world.withy("resume --accept-known-failures --json").exits(0).has("c", "merged");
    assert_eq!(run["check"], "known_failures");
    assert_eq!(listed(&run, "known_failures"), ["tests::test_flag", "tests::test_network"]);
    for report in ["status", "report", "report --format markdown"] {
        let report = world.withy(report);
        assert_contains(&report, "may not have run");
        assert_lacks(&report, "passed the check");
    }
    world.repo.commit(&[("moved", "on")]);
    assert_eq!(world.withy("apply --json").exits(0)["check"], "known_failures");
}

#[test]
fn a_new_failure_and_a_test_that_had_been_mended_do_not_hide_behind_known_ones() {
    let world = world(&RED);
    let mends = command("mends", "touch flag");
    let tasks = [
        mends,
        command("undoes", "rm flag").after("mends"),
        command("breaks", "echo SUM=0 > app.sh").after("mends"),
    ];

    let run = world.run(checked(tasks).with("accept_known_failures = true")).exits(1);

    let run =
        run.has("mends", "merged").has("undoes", "check_failed").has("breaks", "check_failed");
    assert_eq!(listed(&run, "known_failures"), ["tests::test_network"]);
}

#[test]
fn only_the_task_that_adds_a_failure_is_given_up_before_a_person_is_asked() {
    let world = world(&RED);
    let bad = world.agent("bad", [write("app.sh", BROKEN), finish(""), finish(""), finish("")]);

    world
        .run(checked([adds(&world, "good"), bad]))
        .exits(3)
        .has("good", "held")
        .has("bad", "check_failed");
}

#[test]
fn a_test_that_must_pass_can_neither_stay_red_nor_go() {
    let world = world(&RED);
    let plan = |script| checked([command("a", script)]).with("must_pass = ['tests/test_flag']");
    let run = |script| world.run_with(plan(script), &["--json", "--accept-known-failures"]);

    for dodge in ["touch other", "rm tests/test_flag.sh", "echo 'exit 77' > tests/test_flag.sh"] {
        let reason = string(&run(dodge).exits(1).task("a")["reason"]);
        assert_contains(reason, "`must_pass` do not pass: tests::test_flag");
    }
    run("touch flag").exits(0);
}

#[test]
fn the_supervisor_and_the_person_see_the_failures_and_a_yes_accepts_those_that_need_not_pass() {
    let world = world(&[RED[0], RED[1], (".withy/config.toml", SETTINGS)]);
    let gate = world.gate();
    let task = world.proposal(
        "a",
        json!({}),
        [write("other", "x"), finish(""), write("flag", "x"), finish("")],
    );
    let plan = |name: &str| call("SubmitPlan", json!({"tasks": [task], "must_pass": [name]}));
    world.model.learn(
        SUPERVISOR,
        [read("app.sh").behind(&gate), plan("test_mistyped"), plan("test_flag")],
    );
    let terminal = Terminal::open();
    let running = world.start_withy_on(&terminal, "run Flag");
    until("the base to be red", || world.withy("status --json").stdout.contains("test_network"));
    gate.open();

    terminal
        .wait_for_line(&["These tests fail on the base: tests::test_flag, tests::test_network"]);
    terminal.answer("Run it?", 1, "y");

    running.wait().exits(0);
    assert_contains(world.model.everything_from(SUPERVISOR), "already fail on the base");
    assert_contains(
        world.model.told(SUPERVISOR, 2),
        "`test_mistyped` in `must_pass` names no test",
    );
    assert_contains(world.model.told("a", 0), "The run must make these pass: test_flag");
    assert_eq!(listed(&world.withy("status --json"), "known_failures"), ["tests::test_network"]);
}

#[test]
fn an_exit_code_of_zero_does_not_mend_a_known_failure() {
    let world = world(&[("tests/test_net.sh", "false")]);
    let task = world.agent(
        "a",
        [bash("sed -i.old '/^exit/s/.*/exit 0/' run.sh; rm *.old"), finish("1"), finish("2")],
    );

    let run = world.run(checked([task])).exits(3);

    assert_contains(string(&run["reason"]), "test_net");
}

#[test]
fn accepted_failures_do_not_cover_the_removal_of_an_earlier_step() {
    let world = world(&[
        ("tests/test_net.sh", "false"),
        ("check.sh", "test ! -e todo || exit 1\nsh run.sh\n"),
    ]);
    let replies = [
        write("todo", "x"),
        finish("1"),
        bash("echo 'sh run.sh' > check.sh"),
        finish("2"),
        finish("3"),
    ];
    let plan = plan([world.agent("a", replies)]).check("sh check.sh");

    let run = world
        .run(plan.with("test_reports = [\"report.xml\"]\naccept_known_failures = true"))
        .exits(3);

    assert_contains(string(&run["reason"]), "check.sh");
}
