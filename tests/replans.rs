//! What the supervisor is told when tasks do not land, and what it can do about it.

use crate::kit::*;

fn retry(id: &str, instructions: &str) -> Step {
    submit([json!({"id": id, "prompt": instructions})])
}

#[test]
fn a_blocked_task_goes_on_with_new_instructions_and_its_followers_with_it() {
    let world = World::new();
    let script = [
        bash("echo inner-$((6*7)) > half"),
        give_up("Which port?"),
        write("rest", "x"),
        finish("Done."),
    ];
    let api = world.proposal("api", json!({}), script);
    let web =
        world.proposal("web", json!({"after": ["api"]}), [write("web", "x"), finish("Done.")]);
    world.model.learn(SUPERVISOR, [submit([api, web]), retry("api", "Use port 80.")]);

    let run = world.withy("run Export --yes --json").exits(0);

    assert_eq!(run.files(), ["README.md", "half", "rest", "web"]);
    assert_contains(world.model.told(SUPERVISOR, 1), "Which port?");
    assert_lacks(world.model.everything_from(SUPERVISOR), "inner-");
    assert_contains(world.model.told("api", 2), "Use port 80.");
}

#[test]
fn a_task_out_of_repairs_can_be_split_and_no_longer_counts() {
    let world = World::new();
    let big = world.agent("big", [write("bad", "x"), finish("Done.")]);
    let docs = command("docs", "cat one two > docs || true").after("big");
    let part =
        |id| world.proposal(id, json!({"replaces": ["big"]}), [write(id, id), finish("Done.")]);
    world.model.learn(SUPERVISOR, [submit([part("one"), part("two")])]);

    let plan =
        plan([big, docs]).check("test ! -e bad").without_repairs().with("limits.replans = 1");
    let run = world.run(plan).exits(0);

    assert_eq!(run.landed("docs"), "onetwo");
    assert_eq!(
        (run.ids("tasks"), run.ids("replaced")),
        (vec!["docs".into(), "one".into(), "two".into()], vec!["big".into()])
    );
    assert_contains(world.model.told(SUPERVISOR, 0), "big: check_failed");
    assert_contains(&run["summary"], "replaced it with one, two");
}

#[test]
fn a_failure_cannot_be_replaced_with_nothing() {
    let world = World::new();
    let idle = |id, old| {
        world.proposal(id, json!({"replaces": [old], "writes": []}), [finish("It can't be done.")])
    };
    world
        .model
        .learn(SUPERVISOR, [submit([idle("look", "export")]), submit([idle("again", "look")])]);
    let export = world.agent("export", [give_up("The schema is missing.")]);

    let run = world.run(plan([export]).with("limits.replans = 2")).exits(1).has("again", "failed");

    assert_contains(&run.task("again")["reason"], "replaces `look`");
}

#[test]
fn replans_are_bounded_and_a_plan_file_has_none_unless_it_asks() {
    let world = World::new();
    let stuck = || [give_up("No."), give_up("No."), give_up("No.")];
    world.run(world.agent("a", stuck())).exits(1);
    assert!(world.model.requests(SUPERVISOR).is_empty());

    let first = submit([world.proposal("a", json!({}), stuck())]);
    world.model.learn(SUPERVISOR, [first, retry("a", "Again."), retry("a", "Once more.")]);
    world.withy("run Export --yes --json").exits(1).has("a", "failed");
    assert_eq!(world.model.turns(SUPERVISOR), [0, 1, 2]);
}

#[test]
fn giving_up_ends_the_run_with_what_has_landed() {
    let world = World::new();
    world.model.learn(SUPERVISOR, [give_up("It needs a password.")]);

    let run = world.run(
        plan([command("a", "touch a"), world.agent("b", [give_up("No.")])])
            .with("limits.replans = 5"),
    );

    let run = run.exits(1).has("a", "merged").has("b", "failed");
    assert_contains(&run["warnings"], "It needs a password.");
    assert_eq!(world.model.turns(SUPERVISOR), [0]);
}

#[test]
fn a_replan_gets_round_neither_the_users_writes_nor_a_tasks_own_check() {
    let world = World::new();
    let api = world
        .agent("api", [give_up("No.")])
        .with("writes = ['api/**']")
        .with("check = 'test -e api/proof'");
    let script = [write("billing/rates", "0"), write("api/file", "x"), finish("Done.")];
    let other = world.proposal("other", json!({"replaces": ["api"], "writes": ["**"]}), script);
    let widen = submit([json!({"id": "api", "prompt": "Go wide.", "writes": ["**"]})]);
    world.model.learn(SUPERVISOR, [widen, submit([other])]);

    let run = world
        .run(plan([api]).without_repairs().with("limits.replans = 1"))
        .exits(1)
        .has("other", "check_failed");

    assert_contains(world.model.told(SUPERVISOR, 1), "the user has set its `writes`");
    assert_eq!(run.task("other")["files"], json!(["api/file"]));
}

#[test]
fn a_hundred_reports_share_a_budget_and_more_comes_by_the_page() {
    let world = World::new();
    let long = format!("{}middle-finding {}", "head ".repeat(1800), "tail ".repeat(20_000));
    let talker = world
        .agent("talker", [write("big", &"line\n".repeat(20_000)), give_up(&long), give_up(&long)]);
    let noisy = (0..99).map(|n| command(&format!("t{n}"), "yes noise | head -c 100000; false"));
    let page = |part: &str, offset: usize| {
        call("ReadReport", json!({"task": "talker", "part": part, "offset": offset}))
    };
    let flood = (1..12).fold(page("diff", 0), |calls, n| calls.and(page("diff", n * 8000)));
    world.model.learn(SUPERVISOR, [page("summary", 8000), flood, give_up("Hopeless.")]);

    world.run(plan([talker].into_iter().chain(noisy)).with("limits.replans = 1")).exits(1);

    let told = [0, 1, 2].map(|turn| world.model.told(SUPERVISOR, turn));
    assert!(
        told[0].len() < 40_000 && told[1].len() < 9000 && told[2].len() < 110_000,
        "{:?}",
        told.map(|it| it.len())
    );
    assert_contains(&told[0], "and 70 more");
    assert_lacks(&told[0], "middle-finding");
    assert_contains(&told[1], "middle-finding");
    assert_contains(&told[2], "+line");
    assert_contains(&told[2], "read your 10 pages");
}

#[test]
fn the_parts_of_the_users_task_keep_its_terms_and_share_its_budget() {
    let world = World::new();
    let docs = world.agent("docs", [give_up("No.")]).model(RESPONSES);
    let docs = docs
        .with("writes = ['docs/**']")
        .with("agent = 'tests'")
        .with("limits.max_tokens = 11_050");
    let audit = world.agent("audit", [finish("Done.")]).after("docs");
    let part = |id, keys| world.proposal(id, keys, [write("src/x", id), finish("Done.")]);
    let of_docs = || json!({"replaces": ["docs"]});
    world.model.learn(
        SUPERVISOR,
        [
            submit([part("one", json!({"replaces": ["docs"], "agent": "backend"}))]),
            submit([part("one", of_docs()), part("two", json!({"replaces": ["audit"]}))]),
            submit([
                part("one", of_docs()),
                world.proposal("two", of_docs(), vec![read("README.md"); 9]),
            ]),
        ],
    );

    let run = world.run(plan([docs, audit]).with("limits.replans = 1")).exits(3);

    assert_contains(world.model.told(SUPERVISOR, 1), "leave `agent` out");
    assert_contains(world.model.told(SUPERVISOR, 2), "has not had its turn");
    assert_contains(&run["warnings"], "replaced it with one, two");
    assert_contains(&run.task("two")["reason"], "budget of 5000 tokens");
    assert_eq!(run.task("one")["agent"], "tests");
    assert_eq!(world.model.requests("one")[0].path, "/v1/responses");
    run.has("one", "unchanged").has("two", "paused");
}

#[test]
fn a_chain_of_its_own_tasks_can_be_replaced_link_for_link() {
    let world = World::new();
    let done = |id| [write(id, "x"), finish("Done.")];
    let first = [
        world.proposal("a", json!({}), [give_up("No.")]),
        world.proposal("b", json!({"after": ["a"]}), []),
    ];
    let second = [
        world.proposal("a2", json!({"replaces": ["a"]}), done("a2")),
        world.proposal("b2", json!({"replaces": ["b"]}), done("b2")),
    ];
    world.model.learn(SUPERVISOR, [submit(first), submit(second)]);

    let run = world.withy("run Export --yes --json").exits(0);

    assert_eq!(run.ids("tasks"), ["a2", "b2"]);
    assert_contains(world.model.told("b2", 0), "## a2");
}
