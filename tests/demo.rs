//! The first thing that a new user runs.

use crate::kit::*;

#[test]
fn the_demo_lands_three_agents_work_with_no_key_no_repository_and_no_git_identity() {
    let mut world = World::new();
    world.enter("empty");
    world.home.write(".gitconfig", "");
    world.unset_env("ANTHROPIC_API_KEY");
    world.unset_env("OPENAI_API_KEY");

    let run = world.withy("demo --json").exits(0);

    assert_contains(&run.stderr, "scripted");
    assert_eq!(run["check"], "passed");
    run.has("backend", "merged").has("frontend", "merged").has("tests", "merged");
    assert!(world.collector.trace().named("execute_tool").len() >= 6);
}

#[test]
fn the_demo_repairs_one_conflict_refuses_a_skipped_test_and_shows_its_proof() {
    let mut world = World::new();

    let shown = world.withy("demo").exits(0);

    let demo = std::fs::read_dir(world.state().join("demos")).unwrap().next().unwrap().unwrap();
    world.enter(&demo.path().to_string_lossy());
    let run = world.withy("status --json");
    let repaired: Vec<_> =
        items(&run["tasks"]).iter().filter(|task| task["attempts"] == 2).collect();
    let [task] = repaired[..] else { panic!("one task should have had a conflict:\n{run}") };
    let story = shown.stdout.lines().find(|line| line.starts_with("What happened")).unwrap();
    assert_contains(story, &string(&task["id"]));
    assert_contains(story, "repair");
    assert_contains(run.landed("NEWS.txt"), "/notes.csv, and an export link");
    assert_eq!(run.task("tests")["attempts"], 3);
    assert_contains(&shown.stdout, "withy refused the skip");
    assert_contains(&world.withy("logs last tests").stdout, "`ids are unique` is skipped now");
    assert_lacks(run.landed("tests/notes_test.sh"), "skip");
    assert!(items(&run["proof"]["changed"]).is_empty(), "{run}");
    assert_contains(&shown.stdout, "3 new tests, failing without the change");
    assert_eq!(world.withy("replay --json").exits(0)["same"], true);
    world.withy(&format!("apply {}", run.id())).exits(0);
    assert_contains(world.repo.sh("sh tests/run.sh"), "10 passed, 0 failed");
}

#[test]
fn the_scripted_demo_asks_nothing_at_a_terminal() {
    let world = World::new();
    let terminal = Terminal::open();

    let running = world.start_withy_on(&terminal, "demo");

    terminal.wait_for_line(&["3 new tests, failing without the change"]);
    running.wait().exits(0);
}

#[test]
fn the_demo_asks_a_real_model_when_one_is_named() {
    let world = World::new();
    world.model.learn(SUPERVISOR, [refuse(401, "Who are you?")]);

    let run = world.withy(&format!("demo --json --model {ANTHROPIC}")).exits(3);

    assert_contains(&run["reason"], "Who are you?");
    assert_lacks(run, "scripted");
}
