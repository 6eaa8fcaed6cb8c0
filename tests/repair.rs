//! Work that can't land goes back to its author.

use crate::kit::*;

#[test]
fn an_agent_goes_on_beside_the_head_and_the_held_work_with_the_end_of_the_output() {
    let world = World::new();
    let gate = world.gate();
    let api = [
        say("first-thought").and(write("api.py", "typo")),
        finish("Done.").behind(&gate),
        bash("echo $(ls) $(cat api.py)"),
        write("api.py", "route"),
        finish("Mended."),
    ];
    let tasks = [
        world.agent("api", api),
        world
            .agent(
                "tests",
                [write("tests", ""), finish("Done."), say("Hm."), say("Hm."), say("Hm.")],
            )
            .after("docs"),
        command("docs", "touch docs"),
    ];
    let check = "test ! -e tests -a ! -e api.py || { test -e tests && grep -q route api.py; } \
                 || { seq 10000 30000; echo failure-$((6*7)); exit 1; }";
    let running = world.start(plan(tasks).check(check));
    world.wait_for_task("tests", "held");
    gate.open();

    let run = running.wait().exits(0);

    let repair = world.model.told("api", 2);
    assert_contains(&repair, "failure-42");
    assert_contains(&repair, "the waiting work of tests");
    assert_lacks(&repair, "20000");
    assert_contains(&world.model.requests("api")[2].raw, "first-thought");
    assert_contains(world.model.told("api", 3), "api.py docs tests typo");
    assert_contains(world.model.told("tests", 2), "The agents of api have the same failures");
    assert_eq!(run.landed("api.py"), "route");
    assert_eq!(run.task("api")["files"], json!(["api.py"]));
    assert_eq!(run.task("api")["summary"], "Mended.");
}

#[test]
fn the_agent_whose_file_the_output_names_goes_back_first() {
    let world = World::new();
    let api = [write("api.py", "typo"), finish("Done."), write("api.py", "route"), finish("Done.")];
    let tasks = [world.agent("api", api), world.agent("web", [write("web", ""), finish("Done.")])];
    let check = "test -e web && grep -q route api.py || { echo 'api.py:1: error'; false; }";

    world.run(plan(tasks).with("parallel = 1").check(check)).exits(0);

    assert_eq!(world.model.turns("api"), [0, 1, 2, 3]);
    assert_eq!(world.model.turns("web"), [0, 1]);
}

#[test]
fn a_clean_merge_that_breaks_the_check_is_repaired() {
    let world = World::new();
    world.repo.commit(&[("lib.sh", "old_name() { :; }\n")]);
    let gate = world.gate();
    let caller = [
        write("main.sh", "old_name\n"),
        finish("Done.").behind(&gate),
        write("main.sh", "new_name\n"),
        finish("Done."),
    ];
    let tasks =
        [command("rename", "echo 'new_name() { :; }' > lib.sh"), world.agent("caller", caller)];
    let running = world.start(plan(tasks).check("cat *.sh | sh -e"));
    world.wait_for_task("rename", "merged");
    gate.open();

    let run = running.wait().exits(0);

    assert_contains(world.model.told("caller", 2), "old_name");
    assert_eq!(run.landed("main.sh"), "new_name\n");
}

#[test]
fn an_agent_that_only_claims_a_pass_is_sent_back_up_to_the_limit() {
    let world = World::new();
    for (id, limit, repairs) in
        [("none", "limits.repairs = 0", 0), ("one", "limits.repairs = 1", 1), ("default", "", 2)]
    {
        let claim = |text| write("broken", text).and(finish("All 12 tests pass."));
        let agent = world.agent(id, ["x", "y", "z"].map(claim));

        let run = world.run(plan([agent]).with(limit).check("test ! -e broken || exit 7"));

        let run = run.exits(1).has(id, "check_failed");
        assert_eq!(world.model.turns(id).len(), 1 + repairs);
        assert_contains(&run.task(id)["reason"], "code 7");
        assert_eq!(run["head"], run["base"]);
        assert_eq!(run.work(id, "broken"), ["x", "y", "z"][repairs]);
    }
}

#[test]
fn a_command_is_run_again_on_the_new_head_for_a_conflict_and_for_nothing_else() {
    let world = World::new();
    let (gate, log) = (world.gate(), world.log());
    let tasks = [
        command("first", "echo first >> README.md"),
        command("second", format!("{gate}; echo second | tee -a README.md >> {log}")),
        command("red", format!("echo red | tee broken >> {log}")).after("second"),
        command("unsound", format!("echo unsound | tee x >> {log}"))
            .with("check = 'false'")
            .after("red"),
    ];
    let running = world.start(plan(tasks).check("test ! -e broken"));
    world.wait_for_task("first", "merged");
    gate.open();

    let run = running.wait().exits(1).has("red", "check_failed").has("unsound", "check_failed");

    assert_eq!(run.landed("README.md"), "A sample.\nfirst\nsecond\n");
    assert_eq!(log.lines(), ["second", "second", "red", "unsound"]);
}

#[test]
fn tasks_that_conflict_in_one_file_need_one_repair_each() {
    let world = World::new();
    let keep_both = "grep -v '^[<=>]' README.md > new; mv new README.md";
    let tasks = ["a", "b", "c", "d"].map(|id| {
        let add = bash(format!("echo {id} >> README.md"));
        world.agent(id, [add, finish("Done."), bash(keep_both), finish("Kept both.")])
    });

    let run = world.run(plan(tasks).with("parallel = 4").with("limits.repairs = 1")).exits(0);

    let mut lines: Vec<_> = run.landed("README.md").lines().map(str::to_owned).collect();
    lines.sort();
    assert_eq!(lines, ["A sample.", "a", "b", "c", "d"]);
}

#[test]
fn a_tasks_own_check_goes_straight_back_to_it() {
    let world = World::new();
    let (gate, checked) = (world.gate(), world.log());
    let script =
        [write("a", "typo"), finish("Done."), bash("echo ' mended' >> a"), finish("Done.")];
    let own = "check = 'touch coverage; grep mended a || { echo own-$((6*7)); false; }'";
    let tasks = [world.agent("a", script).with(own), command("slow", &gate)];
    let running = world.start(plan(tasks).check(format!("test ! -e a || cat a >> {checked}")));

    world.wait_for_task("a", "merged").has("slow", "running");
    gate.open();

    assert_eq!(running.wait().exits(0).files(), ["README.md", "a"]);
    assert_contains(world.model.told("a", 2), "own-42");
    assert_eq!(checked.lines(), ["typo mended"]);
}

#[test]
fn files_that_may_not_land_are_sent_back_with_the_reason() {
    for (limit, mess, reason, status) in [
        ("limits.max_file_mib = 1", "head -c 1048577 /dev/zero > out/big", "out/big", "failed"),
        ("limits.max_new_files = 5", "cd out; touch 1 2 3 4 5", "most of them in out/", "failed"),
        ("writes = ['a', '.gitignore']", "touch out/stray", "out/stray", "out_of_scope"),
    ] {
        let world = World::new();
        let mess = format!("touch a; mkdir out; {mess}");
        let script = [bash(&mess), finish("Done."), write(".gitignore", "out/\n"), finish("Done.")];

        let mended = world.run(world.agent("agent", script).with(limit)).exits(0);
        let refused = world.run(command("command", &mess).with(limit)).exits(1);

        assert_contains(world.model.told("agent", 2), reason);
        assert_eq!(mended.files(), [".gitignore", "README.md", "a"]);
        let refused = refused.has("command", status);
        assert_contains(&refused.task("command")["reason"], reason);
        assert_eq!(refused["head"], refused["base"]);
    }
}

#[test]
fn a_repair_goes_on_from_where_it_was_paused() {
    for (rival, check, found) in [
        ("echo rival > a", "true", "<<<<<<< withy-head"),
        ("touch rival", "! grep -s typo a", "typo"),
    ] {
        let mut world = World::new();
        let (landed, repairing) = (world.gate(), world.gate());
        let script = [
            write("a", "typo\n"),
            finish("Done.").behind(&landed),
            bash("echo once >> notes"),
            bash("cat a; echo mended > a").behind(&repairing),
            finish("Mended."),
        ];
        let tasks = [command("rival", rival), world.agent("a", script)];
        let running = world.start(plan(tasks).check(check).with("limits.repairs = 1"));
        world.wait_for_task("rival", "merged");
        landed.open();
        repairing.wait_for(1);

        let paused = running.stop(Signal::INT).exits(130).has("a", "paused");
        assert_eq!(paused.work("a", "a"), "typo\n");
        world.stop_coordinator(Signal::TERM);
        world.start_coordinator();
        repairing.open();

        let run = world.withy("resume --json").exits(0);
        assert_eq!([run.landed("a"), run.landed("notes")], ["mended\n", "once\n"]);
        assert_contains(world.model.told("a", 4), found);
        assert_eq!(world.model.turns("a"), [0, 1, 2, 3, 3, 4]);
        assert_eq!(world.model.requests("a")[5].raw.matches("# Repair").count(), 1);
    }
}
