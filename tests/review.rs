//! A second agent judges a task's work before it joins the train.

use crate::kit::*;

fn verdict(ok: bool, reason: &str) -> Step {
    call("Finish", json!({"ok": ok, "reason": reason}))
}

#[test]
fn a_refusal_goes_back_as_a_repair_and_each_reviewer_starts_fresh() {
    let world = World::new();
    let script = [
        bash("echo inner-$((6*7))"),
        write("export", "draft\n"),
        finish("maker-claim"),
        write("export", "quoted\n"),
        finish("Done."),
    ];
    let task = world.agent("api", script).with("acceptance = 'Commas are quoted.'");
    let judge = Step::with(|request| verdict(request.raw.contains("+quoted"), "Quote the commas."));
    world.model.learn("reviewer of api", [write("export", "mine").and(bash("touch sly")), judge]);

    let run = world.run(plan([task]).set("review", RESPONSES)).exits(0);

    assert_eq!((run.landed("export"), run.files().len()), ("quoted\n".to_owned(), 2));
    assert_eq!(run.ids("helpers"), ["api-review-1", "api-review-2"]);
    assert_contains(world.model.told("api", 3), "Quote the commas.");
    let requests = world.model.requests("reviewer of api");
    assert_eq!(world.model.turns("reviewer of api"), [0, 1, 0, 1]);
    assert_eq!(
        (requests[0].path.as_str(), requests[0].tools()),
        ("/v1/responses", ["Read", "Grep", "Glob", "Finish"].map(String::from).into())
    );
    for part in ["Do the work.", "Commas are quoted.", "+draft"] {
        assert_contains(requests[0].news(), part);
    }
    for private in ["inner-", "maker-claim"] {
        assert_lacks(world.model.everything_from("reviewer of api"), private);
    }
}

#[test]
fn work_that_is_refused_or_not_judged_never_lands_and_is_kept() {
    let world = World::new();
    let task = |id| world.agent(id, [write(id, "x"), finish("Done.")]);
    world.model.learn("reviewer of refused", [verdict(false, "It has no test.")]);
    world.model.learn("reviewer of unjudged", [say("Fine."), say("Fine."), say("Fine.")]);
    let tasks = [task("refused"), task("unjudged"), task("exempt").with("review = false")];

    let run = world
        .run(plan(tasks).with("review = true").with("parallel = 1").without_repairs())
        .exits(1);

    assert_eq!(run.files(), ["README.md", "exempt"]);
    assert_contains(&run.task("refused")["reason"], "It has no test.");
    assert_contains(&run.task("unjudged")["reason"], "without a verdict");
    assert_eq!(run.work("refused", "refused"), "x");
}

#[test]
fn a_crash_during_a_review_pays_for_the_work_once_and_still_reviews_it() {
    let mut world = World::new();
    let gate = world.gate();
    world.model.learn("reviewer of a", [verdict(true, "It is complete.").behind(&gate)]);
    let running =
        world.start(world.agent("a", [write("a", "x"), finish("Done.")]).with("review = true"));
    gate.wait_for(1);
    world.stop_coordinator(Signal::KILL);
    running.wait().exits(3);
    gate.open();
    world.start_coordinator();

    let run = world.withy("resume --json").exits(0).has("a", "merged");

    assert_eq!(
        (world.model.turns("a"), world.model.turns("reviewer of a")),
        (vec![0, 1], vec![0, 0])
    );
    assert_contains(&run["summary"], "It is complete.");
}

#[test]
fn a_reviewer_is_not_shown_a_file_that_agents_may_not_read() {
    let world = World::new();
    world.model.learn("reviewer of a", [verdict(true, "Fine.")]);
    let task = world
        .agent("a", [write("notes.key", "canary-42").and(write("a", "open")), finish("Done.")]);

    world.run(plan([task]).with("review = true").with("permissions.ask = ['Read(./notes.key)']"));

    assert_contains(world.model.told("reviewer of a", 0), "+open");
    assert_lacks(world.model.everything_from("reviewer of a"), "canary-42");
}

#[test]
fn a_message_during_the_review_still_reaches_the_maker() {
    let world = World::new();
    let gate = world.gate();
    world.model.learn("reviewer of a", [verdict(true, "Fine.").behind(&gate)]);
    let script = [write("a", "x"), finish("Done."), write("a", "y"), finish("Done.")];
    let running = world.start(world.agent("a", script).with("review = true"));
    gate.wait_for(1);

    world.withy("steer last a Make it y.").exits(0);
    gate.open();

    assert_eq!(running.wait().exits(0).landed("a"), "y");
    assert_contains(world.model.told("a", 2), "Make it y.");
}
