//! Batches, and the checks of candidates and of the base.

use crate::kit::*;

/// Lets the tasks `a` to `d` queue up while `first` is being checked. Gives the tasks in each tree whose check ran to its end.
fn run_batch(world: &World, verdict: &str) -> (Outcome, Vec<String>) {
    let (gate, checked) = (world.gate(), world.log());
    let tasks =
        ["first", "a", "b", "c", "d"].map(|id| command(id, format!("mkdir -p t; touch t/{id}")));
    let check = format!(
        "test $(ls t | wc -l) = 5 -o -s {checked} || {{ {gate}; }}; echo $(ls t) >> {checked}; {verdict}"
    );
    let running = world.start(plan(tasks).with("parallel = 1").check(check));
    (running.wait(), checked.lines())
}

#[test]
fn one_check_covers_everything_that_is_waiting() {
    let world = World::new();

    let (run, checked) = run_batch(&world, "true");

    assert_eq!(checked, ["a b c d first"]);
    assert_eq!(world.repo.git(&format!("rev-list --count main..{}", run.exits(0).branch())), "5");
}

#[test]
fn a_red_batch_is_bisected_and_no_tree_is_checked_twice() {
    let world = World::new();

    let (run, checked) = run_batch(&world, "test ! -e t/c");

    assert_eq!(checked, ["a b c d first", "a first", "a b first", "a b c first", "a b d first"]);
    let run = run.exits(1).has("c", "check_failed");
    assert_eq!(run.files(), ["README.md", "t/a", "t/b", "t/d", "t/first"]);
}

#[test]
fn a_red_tree_is_checked_again_only_on_request_and_a_flake_is_reported() {
    let world = World::new();
    for (retries, failures, checks, status) in
        [(0, 1, 1, "check_failed"), (3, 1, 2, "merged"), (2, 9, 3, "check_failed")]
    {
        let log = world.log();
        let check = format!("echo >> {log}; test $(wc -l < {log}) -gt {failures}");
        let plan = plan([command("a", "touch a")]).check(check);

        let run = world.run(plan.with(&format!("check_retries = {retries}"))).has("a", status);

        assert_eq!(log.lines().len(), checks);
        assert_eq!(string(&run["summary"]).contains("flaky"), status == "merged", "{run}");
    }
}

#[test]
fn a_check_that_hangs_is_red_at_its_time_limit() {
    let world = World::new();
    let plan = plan([command("a", "touch a")]).check(world.gate()).set("check_timeout", "1s");

    let run = world.run(plan).exits(1).has("a", "check_failed");

    assert_contains(&run.task("a")["reason"], "timed out");
}

#[test]
fn a_task_cannot_change_which_check_is_run() {
    let world = World::new();
    world.repo.commit(&[(".withy/config.toml", "check = 'test ! -e broken'\n")]);
    let tasks = [
        command("relax", "echo \"check = 'true'\" > .withy/config.toml")
            .with("writes = ['.withy/config.toml']"),
        command("break", "touch broken").after("relax"),
    ];

    world.run(plan(tasks)).exits(1).has("relax", "merged").has("break", "check_failed");
}

#[test]
fn fix_runs_between_setup_and_the_check_and_lands_as_a_commit_of_its_own() {
    let world = World::new();
    let tasks = [command("a", "echo untidy > a"), command("b", "echo TIDY > b").after("a")];
    let plan = plan(tasks)
        .set("setup", "echo 'tr a-z A-Z' > formatter")
        .set("fix", "sh formatter < a > new && mv new a")
        .check("grep UNTIDY a && touch coverage");

    let run = world.run(plan).exits(0);

    assert_eq!(run.files(), ["README.md", "a", "b"]);
    assert_eq!(world.repo.git(&format!("rev-list --count main..{}", run.branch())), "3");
    let before = |commits| world.repo.show(&format!("{}~{commits}", run.branch()), "a");
    assert_eq!([before(2), before(1)], ["untidy\n", "UNTIDY\n"]);
}

#[test]
fn a_setup_or_a_fix_that_fails_on_a_candidate_is_a_red_check() {
    let world = World::new();
    for key in ["setup", "fix"] {
        let script = [write("deps", "typo"), finish("Done."), write("deps", "ok"), finish("Done.")];
        let plan = plan([world.agent(key, script)])
            .set(key, "if grep -qs typo deps; then echo no-package-$((6*7)); exit 1; fi")
            .check("true");

        let run = world.run(plan).exits(0);

        assert_eq!(run.landed("deps"), "ok");
        assert_contains(world.model.told(key, 2), &format!("`{key}`"));
        assert_contains(world.model.told(key, 2), "no-package-42");
    }
}

#[test]
fn the_base_is_checked_beside_the_first_turns_and_a_red_one_does_not_stop_the_run() {
    let world = World::new();
    let together = world.gate();
    // A test that calls what does not exist yet exits with 127, as a shell that can't start the check does.
    world.repo.commit(&[("suite.sh", "./export-csv\n")]);
    let script =
        [bash("echo : > export-csv; chmod +x export-csv").behind(&together), finish("Ok.")];
    let check = format!("{together}; sh suite.sh");
    let running = world.start(plan([world.agent("a", script)]).check(check));
    together.wait_for(2).open();

    let run = running.wait().exits(0).has("a", "merged");

    assert_contains(&run["warnings"], "the base is red");
    assert_contains(&run["warnings"], "export-csv");
}

#[test]
fn a_check_that_cannot_start_stops_the_run_and_keeps_the_work() {
    for (setup, check, cause) in [
        ("true", "no-such-runner --all", "no-such-runner"),
        ("true", "./README.md", "Permission denied"),
        ("test -n \"$WITHY_TASK\" || { echo offline; false; }", "true", "offline"),
    ] {
        let world = World::new();
        let (base, turn) = (world.gate(), world.gate());
        let tasks = [
            world.agent("a", [write("draft", "1"), finish("Done.").behind(&turn)]),
            command("later", "touch later").after("a"),
        ];
        let setup = format!("test -n \"$WITHY_TASK\" || {base}; {setup}");
        let running = world.start(plan(tasks).set("setup", setup).check(check));
        turn.wait_for(1);
        base.open();

        let run = running.wait().exits(1).has("a", "cancelled").has("later", "cancelled");

        assert_contains(&run["reason"], "the check can't start");
        assert_contains(&run["reason"], cause);
        assert_eq!(run.work("a", "draft"), "1");
    }
}
