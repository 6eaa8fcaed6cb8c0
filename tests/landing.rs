//! What reaches the result branch, and what becomes of work that does not.

use crate::kit::*;

#[test]
fn the_branch_never_points_at_a_red_tree() {
    let world = World::new();
    let (good_landed, red_check) = (world.gate(), world.gate());
    let tasks = [
        command("good", "touch good"),
        command("bad", format!("{good_landed}; echo oops > broken")),
        command("later", "touch later").after("bad"),
    ];
    let check = format!("if [ -e broken ]; then {red_check}; echo failure-$((6*7)); exit 1; fi");
    let running = world.start(plan(tasks).check(check).without_repairs());
    let good = world.wait_for_task("good", "merged");
    good_landed.open();

    red_check.wait_for(1);
    world.withy("fetch last").exits(0);
    assert_eq!(world.repo.git(&format!("rev-parse {}", good.branch())), good["head"]);
    red_check.open();

    let run = running.wait().exits(1).has("bad", "check_failed").has("later", "skipped");
    assert_eq!([&run["status"], &run["check"]], ["partial", "passed"]);
    assert_eq!(run["head"], good["head"]);
    assert_eq!(run.files(), ["README.md", "good"]);
    assert_eq!(run.work("bad", "broken"), "oops\n");
    assert_contains(&run.task("bad")["reason"], "failure-42");
}

#[test]
fn tasks_that_pass_alone_but_not_together_do_not_both_land() {
    let world = World::new();
    let gate = world.gate();
    let tasks = [
        command("first", "touch 0002_users.sql"),
        command("second", format!("{gate}; touch 0002_notes.sql")),
    ];
    let running = world.start(plan(tasks).check("set -- 0002_*; test $# = 1").without_repairs());
    world.wait_for_task("first", "merged");
    gate.open();

    let run = running.wait().exits(1).has("second", "check_failed");
    assert_eq!(run.files(), ["0002_users.sql", "README.md"]);
}

#[test]
fn a_conflict_loses_neither_side() {
    let world = World::new();
    world.repo.commit(&[("colour.txt", "grey\n")]);
    let gate = world.gate();
    let tasks = [
        command("red", "echo red > colour.txt"),
        command("blue", format!("{gate}; echo blue > colour.txt")),
    ];
    let running = world.start(plan(tasks).without_repairs());
    world.wait_for_task("red", "merged");
    gate.open();

    let run = running.wait().exits(1).has("blue", "conflict");
    assert_eq!(run["status"], "partial");
    assert_eq!(run.landed("colour.txt"), "red\n");
    assert_eq!(run.work("blue", "colour.txt"), "blue\n");
    assert_contains(&run.task("blue")["reason"], "colour.txt");
}

#[test]
fn edits_to_different_lines_of_one_file_both_land() {
    let world = World::new();
    world.repo.commit(&[("list", "1\n2\n3\n4\n5\n")]);
    let edit = |id, line| command(id, format!("sed s/{line}/{id}/ list > new; mv new list"));

    let run = world.run(plan([edit("one", 1), edit("five", 5)]).without_repairs()).exits(0);

    assert_eq!(run.landed("list"), "one\n2\n3\n4\nfive\n");
}

#[test]
fn work_that_waits_for_the_check_is_kept_and_not_called_merged() {
    let world = World::new();
    let gate = world.gate();
    let tasks = ["a", "b"].map(|id| command(id, format!("echo {id} > {id}")));
    let running = world.start(plan(tasks).with("parallel = 1").check(&gate));
    gate.wait_for(1);

    let waiting = world.wait_for_task("b", "queued").has("a", "queued");
    assert_eq!(waiting["head"], waiting["base"]);
    world.withy("fetch last").exits(0);
    assert_eq!(world.withy("status --json").work("a", "a"), "a\n");
    gate.open();

    assert_eq!(running.wait().exits(0).files(), ["README.md", "a", "b"]);
}

#[test]
fn the_branch_is_a_straight_line_of_one_commit_for_each_task() {
    let world = World::new();
    let commits_twice = bash(
        "touch a; git add a; git commit -m wip; git switch -c mine; echo x > a; git commit -am x",
    );
    let api = world.agent_told("api", "Add the route.", [commits_twice, finish("It streams CSV.")]);

    let run = world.run(plan([api, command("docs", "touch docs")])).exits(0);

    let log = |options| world.repo.git(&format!("log {options} main..{}", run.branch()));
    assert_eq!(run.branch(), format!("withy/{}", run.id()));
    assert_eq!(log("-1 --format=%H"), run["head"]);
    assert_eq!(log("--merges"), "");
    assert_eq!(log("--format=%an,%ae,%cn,%ce").lines().collect::<Vec<_>>(), [USER; 2]);
    let message = log("--grep=^Withy-Task:.api$ --format=%s|%b");
    let (subject, body) = message.split_once('|').unwrap();
    assert_contains(subject, "Add the route");
    assert_eq!(body, format!("It streams CSV.\n\nWithy-Run: {}\nWithy-Task: api", run.id()));
    assert_eq!(run.landed("a"), "x\n");

    const USER: &str = "Ada Tester,ada@example.com,Ada Tester,ada@example.com";
}

#[test]
fn a_result_with_no_check_is_called_unchecked_everywhere() {
    let world = World::new();

    let printed = world.run_with(command("a", "touch a"), &[]).exits(0);

    assert_contains(printed, "unchecked");
    for command in ["status", "status --json", "report last"] {
        assert_contains(world.withy(command).stdout, "unchecked");
    }
    assert_eq!(world.withy("status --json")["check"], "none");
}

#[test]
fn what_a_check_leaves_behind_does_not_land() {
    let world = World::new();
    let tasks = [command("a", "touch a"), command("b", "touch b").after("a")];
    let check = "test ! -e coverage && touch coverage && echo checked >> README.md";

    let run = world.run(plan(tasks).check(check).without_repairs()).exits(0);

    assert_eq!(run.files(), ["README.md", "a", "b"]);
    assert_eq!(run.landed("README.md"), "A sample.\n");
    assert_lacks(run, "unchecked");
}

#[test]
fn a_task_that_strays_from_its_writes_does_not_land() {
    let world = World::new();
    let tasks = [
        command("inside", "mkdir api; touch api/a").with("writes = ['api/**']"),
        command("outside", "mkdir web; touch web/b stray").with("writes = ['web/**']"),
        command("reader", "rm README.md").with("writes = []"),
    ];

    let run = world.run(plan(tasks)).exits(1);

    let run = run.has("outside", "out_of_scope").has("reader", "out_of_scope");
    assert_eq!(run.files(), ["README.md", "api/a"]);
    assert_contains(&run.task("outside")["reason"], "stray");
    assert_eq!(run.work("outside", "stray"), "");
}

#[test]
fn a_task_that_changes_nothing_succeeds_with_no_commit() {
    let world = World::new();

    let run = world.run(command("idle", "true")).exits(0).has("idle", "unchanged");

    assert_eq!(run["head"], world.repo.head());
    assert_eq!(run.task("idle")["ref"], json!(null));
}

#[test]
fn a_file_of_several_chunks_travels_both_ways() {
    let world = World::new();
    let tasks = [
        command("make", "dd if=/dev/urandom of=noise bs=1024 count=1000; cksum noise > sum"),
        command("verify", "cksum noise | cmp - sum").after("make"),
    ];

    let run = world.run(plan(tasks)).exits(0);

    assert_eq!(world.repo.git(&format!("cat-file -s {}:noise", run.branch())), "1024000");
}
