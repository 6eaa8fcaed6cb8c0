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
fn the_demo_asks_a_real_model_when_one_is_named() {
    let world = World::new();
    world.model.answer_unmarked([refuse(401, "Who are you?")]);

    let run = world.withy(&format!("demo --json --model {ANTHROPIC}")).exits(1);

    assert_contains(&run.task("backend")["reason"], "Who are you?");
    assert_lacks(run, "scripted");
}
