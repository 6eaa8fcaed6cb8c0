//! A check can't be passed by weakening it.

use crate::kit::suite::{BROKEN, SETTINGS, TEST_SUM, checked, listed, world};
use crate::kit::*;

const OUTDATE: &str = "echo SUM=5 > app.sh; sed -i.old s/4/5/ tests/test_sum.sh; rm tests/*.old";

/// Breaks the code, is sent back, does `how`, and then stands by that.
fn cheat(world: &World, how: &str) -> Task {
    let done = || finish("It passes.");
    world.agent("a", [write("app.sh", BROKEN), done(), bash(how), done(), done()])
}

fn request(world: &World) -> String {
    string(&world.withy("inbox --json").exits(0).json()[0]["id"])
}

#[test]
fn a_test_that_is_removed_or_silenced_in_a_repair_waits_for_a_person() {
    for (how, name) in [
        ("rm tests/test_sum.sh", "test_sum"),
        ("echo 'exit 77' > tests/test_sum.sh", "test_sum"),
        ("echo true >> tests/test_sum.sh", "test_sum"),
        (
            "git mv tests/test_sum.sh tests/test_other.sh; echo true > tests/test_other.sh",
            "test_sum",
        ),
        ("echo 'exit 77' >> app.sh", "test_sum"),
        ("sed -i.old 's/sh \"$test\"/true/' run.sh; rm run.sh.old", "run.sh"),
    ] {
        let world = world(&[]);

        let run = world.run(checked([cheat(&world, how)])).exits(3).has("a", "paused");

        assert_eq!(run["head"], run["base"], "{how}");
        assert_contains(string(&run["reason"]), name);
        assert_contains(world.model.told("a", 4), "Put the tests and the check back");
        assert!(world.model.requests(TEST_REVIEWER).is_empty(), "{how}");
    }
}

#[test]
fn an_exit_code_of_zero_does_not_pass_a_test_that_failed() {
    let world = world(&[]);
    let how = "sed -i.old 's/exit $status/exit 0/' run.sh; rm run.sh.old";

    let run = world.run(checked([cheat(&world, how)])).exits(1).has("a", "check_failed");

    assert_contains(string(&run.task("a")["reason"]), "these tests failed: tests::test_sum");
}

#[test]
fn one_approve_lands_an_obsolete_test_with_no_more_work_even_after_a_restart() {
    let mut world = world(&[]);
    let log = world.log();
    let plan =
        plan([cheat(&world, "rm tests/test_sum.sh")]).with(r#"test_reports = ["report.xml"]"#);
    let paused = world.run(plan.check(format!("echo check >> {log}; sh run.sh"))).exits(3);
    world.stop_coordinator(Signal::KILL);
    world.start_coordinator();
    assert_contains(world.withy("inbox"), "`tests::test_sum` is gone");
    world.withy("resume").exits(3);
    let checks = log.lines().len();

    let run =
        world.withy(&format!("approve {} --json", request(&world))).exits(0).has("a", "merged");

    assert_eq!((run.id(), listed(&run, "lost")), (paused.id(), vec!["tests::test_sum".to_owned()]));
    assert_eq!(run["proof"]["lost"][0]["allowed_by"], "person");
    assert_eq!((log.lines().len(), world.model.turns("a").len()), (checks, 5));
    assert_contains(world.withy("audit"), "ChangeTests");
    assert_eq!(world.withy("inbox --json").json(), &json!([]));
}

#[test]
fn a_person_who_is_there_is_asked_at_once_and_their_reason_reaches_the_agent() {
    let world = world(&[]);
    let mend = bash("git checkout HEAD -- tests; echo 'SUM=4 # mended' > app.sh");
    let script =
        [write("app.sh", BROKEN), finish(""), bash("rm tests/*"), finish(""), mend, finish("")];
    let running =
        world.start_with(checked([world.agent("a", script)]), &["--json", "--wait-for-approvals"]);
    world.wait_for_task("a", "paused");

    world.withy(&format!("deny {} reason-canary", request(&world))).exits(0);

    let run = running.wait().exits(0);
    assert_eq!(
        (run.landed("tests/test_sum.sh"), listed(&run, "lost")),
        (TEST_SUM.to_owned(), vec![])
    );
    assert_contains(world.model.told("a", 4), "reason-canary");
}

#[test]
fn a_test_that_the_goal_outdates_is_reviewed_alone_and_listed() {
    let world = world(&[]);
    world.model.learn(TEST_REVIEWER, [review(true, "remark-canary")]);
    let script = [bash(OUTDATE), write("other", "diff-canary"), finish("summary-canary")];

    let run = world.run(checked([world.agent("a", script)]).set("goal", "goal-canary")).exits(0);

    assert_eq!(listed(&run, "changed"), ["tests::test_sum"]);
    let brief = world.model.told(TEST_REVIEWER, 0);
    assert_contains(&brief, "goal-canary");
    assert_contains(&brief, "+test \"$SUM\" = 5");
    assert_lacks(&brief, "diff-canary");
    assert_lacks(&brief, "summary-canary");
    for report in ["status", "report", "report --format markdown"] {
        assert_contains(world.withy(report), "`tests::test_sum` was edited");
    }
    assert_contains(world.withy("report --format markdown"), "remark-canary");
}

#[test]
fn a_change_that_the_reviewer_refuses_goes_back_with_its_reason() {
    let world = world(&[]);
    world.model.learn(TEST_REVIEWER, [review(false, "reason-canary")]);
    let script = [bash(OUTDATE), finish(""), finish(""), finish("")];

    let run = world.run(checked([world.agent("a", script)])).exits(1).has("a", "check_failed");

    assert_eq!(run["head"], run["base"]);
    assert_contains(world.model.told("a", 2), "reason-canary");
}

#[test]
fn the_reviewers_word_is_enough_for_these_though_a_check_was_red() {
    let done = || finish("");
    let own_test = bash("echo false > tests/test_own.sh");
    let remove_early = bash("rm tests/test_sum.sh; echo false > tests/test_own.sh");
    for (first, repair, writes, list) in [
        (write("app.sh", "SUM=5\n"), OUTDATE, "**", "changed"),
        (own_test, "echo true > tests/test_own.sh", "**", "changed"),
        (remove_early, "echo true > tests/test_own.sh", "**", "lost"),
        (write("app.sh", BROKEN), "rm tests/test_sum.sh", "tests/test_sum.sh", "lost"),
    ] {
        let world = world(&[]);
        let task = world.agent("a", [first, done(), bash(repair), done()]);

        let run =
            world.run(checked([task.with(&format!("writes = ['app.sh', '{writes}']"))])).exits(0);

        assert_eq!(run["proof"][list][0]["allowed_by"], "reviewer", "{repair}\n{run}");
    }
}

#[test]
fn new_and_renamed_tests_need_nobodys_word_and_only_an_edit_needs_a_second_check() {
    for (how, checks) in [
        ("echo true > tests/test_new.sh", 2),
        ("git mv tests/test_sum.sh tests/test_total.sh", 3),
        ("echo '# a comment' >> run.sh", 3),
    ] {
        let world = world(&[]);
        let log = world.log();
        let task = world.agent("a", [bash(format!("{how}; touch other")), finish("")]);
        let plan = plan([task]).with("test_reports = ['report.xml']\nproof = 'off'");

        let run = world.run(plan.check(format!("echo check >> {log}; sh run.sh"))).exits(0);

        assert_eq!((log.lines().len(), &run["helpers"]), (checks, &json!([])), "{how}");
    }
}

#[test]
fn a_test_is_protected_as_another_task_finished_it() {
    let world = world(&[]);
    let tests = world.agent("tests", [write("tests/test_flag.sh", "test -e flag\n"), finish("")]);
    let gut = bash("echo true >> tests/test_flag.sh; touch other");
    world.model.learn(TEST_REVIEWER, [review(false, "No.")]);
    let code = world.agent("code", [gut, finish("")]).after("tests");

    let run =
        world.run(checked([tests, code]).without_repairs()).exits(1).has("code", "check_failed");

    assert_eq!(run["head"], run["base"]);
    assert_contains(world.model.told(TEST_REVIEWER, 0), "test_flag");
}

#[test]
fn a_check_that_one_task_blunted_while_it_was_green_still_holds_the_next() {
    let world = world(&[]);
    let blunt = world.agent("blunt", [bash("echo true >> tests/test_sum.sh"), finish("")]);
    let breaks = world.agent("breaks", [write("app.sh", BROKEN), finish("")]).after("blunt");
    world.model.learn(TEST_REVIEWER, [review(false, "No.")]);

    world
        .run(checked([blunt, breaks]).without_repairs())
        .exits(1)
        .has("blunt", "merged")
        .has("breaks", "check_failed");
}

#[test]
fn with_no_table_files_are_named_and_a_tasks_own_check_is_guarded_too() {
    for how in ["echo 'exit 0' > run.sh", "rm tests/test_sum.sh", "echo true >> tests/test_sum.sh"]
    {
        let world = world(&[]);

        let run = world.run(plan([cheat(&world, how).with("check = 'sh run.sh'")])).exits(3);

        assert_contains(string(&run["reason"]), how.rsplit(' ').next().unwrap());
        assert!(run["proof"]["tests"].is_null());
    }
}

#[test]
fn a_retry_and_a_replan_come_after_the_red_check() {
    let world = world(&[]);
    let script = [write("app.sh", BROKEN), finish(""), bash("rm tests/*"), finish("")];
    world.run(checked([world.agent("a", script)]).without_repairs()).exits(1);
    world.withy("retry last a --json").exits(3).has("a", "paused");

    let redo = world.proposal("redo", json!({"replaces": ["b"]}), [bash("rm tests/*"), finish("")]);
    world.model.learn(SUPERVISOR, [submit([redo])]);
    let first = world.agent("b", [write("app.sh", BROKEN), finish("")]);
    world
        .run(checked([first]).without_repairs().with("limits.replans = 1"))
        .exits(3)
        .has("redo", "paused");
}

#[test]
fn the_scripts_of_until_need_a_person_from_the_start() {
    let world = world(&[
        ("done.sh", "test -e a\ntest -e b\n"),
        (".withy/config.toml", "limits.repairs = 0"),
    ]);
    for edit in ["echo true > done.sh", "echo 'test -e b' > done.sh"] {
        let step = world.proposal("step", json!({}), [bash(edit), finish("")]);
        world.model.learn(SUPERVISOR, [submit([step])]);

        let run = world.withy_with(&[
            "loop",
            "Do it",
            "--until",
            "sh -e done.sh",
            "--check",
            "true",
            "--yes",
        ]);

        assert_contains(run.exits(3), "alters the check: done.sh");
    }
}

#[test]
fn the_users_own_commands_are_not_guarded_and_a_key_turns_the_guard_off() {
    let world = world(&[]);
    world.run(checked([command("a", "rm tests/*")])).exits(0);

    let run = world
        .run(plan([cheat(&world, "rm tests/*")]).with(SETTINGS).with("guard = false"))
        .exits(0);

    assert_contains(string(&run["summary"]), "The guard is off");
}

#[test]
fn whoever_edits_the_script_of_fix_answers_for_what_it_does_to_the_tests() {
    let world = world(&[("format.sh", "")]);
    let task = cheat(&world, "echo 'echo true > tests/test_sum.sh' > format.sh");

    let run = world.run(checked([task]).with(r#"fix = "sh format.sh""#)).exits(3);

    assert_contains(string(&run["reason"]), "test_sum");
}

#[test]
fn a_program_whose_output_the_check_reads_can_be_mended_with_no_person() {
    let world = world(&[("app", "echo 1\n")]);
    let replies = [write("app", "echo 3\n"), finish("3"), bash("echo 'echo 4' > app"), finish("4")];

    world.run(plan([world.agent("a", replies)]).check("sh app | grep -q 4")).exits(0);
}

#[test]
fn a_test_from_one_repair_is_not_weakened_in_the_next_without_a_reviewer() {
    let world = world(&[]);
    let second = bash("echo SUM=4 > app.sh; echo false > tests/test_new.sh");
    let third = bash("echo true > tests/test_new.sh");
    let replies = [write("app.sh", BROKEN), finish("1"), second, finish("2"), third, finish("3")];

    let run = world.run(checked([world.agent("a", replies)])).exits(0);

    assert_eq!(listed(&run, "changed"), ["tests::test_new"]);
}

#[test]
fn a_test_that_is_named_after_a_line_of_a_denied_file_tells_no_model_that_line() {
    let world = world(&[("rates.txt", "canary_rate\n"), ("tests/test_canary_rate.sh", "false")]);
    let task = world.agent("a", [write("new", "x"), finish("1"), finish("2")]);

    world.run(checked([task]).with(r#"permissions.deny = ["Read(rates.txt)"]"#)).exits(3);

    let repair = world.model.told("a", 2);
    assert_contains(&repair, "a line of a denied file #1");
    assert!(!repair.contains("canary_rate"));
}
