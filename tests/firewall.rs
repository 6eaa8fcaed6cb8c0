//! What crosses between agents, and how their words are told from facts.

use crate::kit::*;

#[test]
fn only_a_brief_goes_in_and_a_bounded_report_comes_out() {
    let world = World::new();
    let flood = finish(&format!("Added the route. {}", "zq0 ".repeat(20_000)));
    let api = [
        say("api-musing").and(bash("echo api-output-$((6*7))")).and(write("api.txt", "route-7")),
        flood.clone(),
        flood,
    ];
    let tasks = [
        world.agent_told("api", "api-prompt", api),
        world.agent("web", [read("api.txt"), finish("Read it.")]).after("api"),
        world.agent("docs", [finish("docs-summary")]).with("writes = ['manual/**']"),
    ];

    let run = world.run(plan(tasks).with("goal = 'Export notes'")).exits(0);

    let brief = world.model.told("web", 0);
    for part in ["Export notes", "docs", "manual/**", "api.txt", "> Added the route."] {
        assert_contains(&brief, part);
    }
    assert_contains(world.model.told("api", 1), "api-output-42");
    assert_contains(world.model.told("web", 1), "route-7");
    let checkout = world.repo.path.to_str().unwrap();
    for private in ["api-prompt", "api-musing", "api-output", "docs-summary", KEY, checkout] {
        assert_lacks(world.model.everything_from("web"), private);
    }
    assert!(string(&run.task("api")["summary"]).chars().count() <= 2000);
    for text in [brief, string(&run["summary"])] {
        assert!(text.matches("zq0 ").count() <= 2000 / "zq0 ".len());
    }
}

#[test]
fn claims_are_shown_beside_the_facts() {
    let world = World::new();
    let claim = |summary: &str, file: &str| {
        call("Finish", json!({"ok": true, "summary": summary, "files": [file]}))
    };
    let tasks = [
        world.agent("idle", [claim("I wrote the parser.", "parser.rs")]),
        world.agent("modest", [bash("touch named unnamed"), claim("One file.", "named")]),
        world.agent("wrong", [write("broken", "x"), claim("All tests pass.", "broken")]),
    ];

    let run = world.run(plan(tasks).check("test ! -e broken || exit 7").without_repairs()).exits(1);

    let run = run.has("idle", "failed").has("modest", "merged").has("wrong", "check_failed");
    assert_eq!(run.task("idle")["summary"], "I wrote the parser.");
    assert_eq!(run.task("idle")["files"], json!([]));
    assert_contains(&run.task("idle")["warnings"], "parser.rs");
    assert_eq!(run.task("modest")["files"], json!(["named", "unnamed"]));
    assert_contains(&run.task("modest")["warnings"], "unnamed");
    assert_eq!(run.task("wrong")["summary"], "All tests pass.");
    assert_contains(&run.task("wrong")["reason"], "code 7");
    for part in ["I wrote the parser.", "parser.rs", "unnamed", "All tests pass.", "code 7"] {
        assert_contains(&run["summary"], part);
    }
}

#[test]
fn an_agent_that_only_talks_of_its_work_is_flagged() {
    let world = World::new();

    let run = world.run(world.agent("a", [finish("Three new files now exist.")])).exits(0);

    assert_contains(&run.has("a", "unchanged").task("a")["warnings"], "without changing any file");
}

#[test]
fn a_long_summary_is_sent_back_once_to_be_shortened() {
    let world = World::new();
    let script = [finish(&"word ".repeat(30)), finish("Short.")];

    let run = world.run(world.agent("a", script).with("limits.summary_chars = 100")).exits(0);

    assert_contains(world.model.told("a", 1), "Shorten");
    assert_eq!(run.task("a")["summary"], "Short.");
}

#[test]
fn a_summary_that_stays_long_is_cut_with_a_mark_and_kept_whole() {
    let world = World::new();
    let padding = "é".repeat(2500);
    let whole = format!("{padding} the middle {padding}\nThe key finding.");

    let run = world.run(world.agent("a", [finish(&whole), finish(&whole)])).exits(0);

    let summary = &run.task("a")["summary"];
    assert_contains(summary, "cut");
    assert_contains(summary, "The key finding.");
    assert_lacks(summary, "the middle");
    assert_contains(world.withy("logs last a").exits(0).stdout, "the middle");
}

#[test]
fn an_agent_cannot_find_a_siblings_unfinished_work_in_git() {
    let world = World::new();
    let (committed, look, looked) = (world.gate(), world.gate(), world.gate());
    let drafts = bash("echo half-done > draft; git add draft; git commit -m wip");
    let searches = bash("git log --all --reflog -p").behind(&look);
    let running = world.start(plan([
        world.agent("early", [drafts, bash(&committed), finish("Done.")]),
        world.agent("curious", [searches, finish("Done.").behind(&looked)]),
    ]));
    committed.wait_for(1);
    look.open();
    looked.wait_for(1).open();
    committed.open();
    running.wait().exits(0);

    assert_contains(world.model.told("curious", 1), "A sample.");
    assert_lacks(world.model.told("curious", 1), "half-done");
}

#[test]
fn a_key_reaches_its_provider_and_nothing_else() {
    let world = World::new();
    let tasks = [world.agent("a", [bash("env"), finish("Done.")]), command("b", "env > b")];

    let run = world.run(plan(tasks).check("env; false").without_repairs()).exits(1);

    assert_eq!(world.model.requests("a")[0].headers["x-api-key"], KEY);
    for environment in [world.model.told("a", 1), run.work("b", "b")] {
        assert_contains(&environment, "WITHY_RUN=");
        assert_lacks(&environment, "WITHY_TICKET");
    }
    assert_lacks(&run, KEY);
    world.wait_until_idle();
    let stored = world.stored(KEY);
    assert!(stored.is_empty(), "the key is in {stored:?}");
}
