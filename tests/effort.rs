//! What a provider is sent beside the history: headers, effort and the patch tool, and which model is asked.

use crate::kit::*;

#[test]
fn headers_reach_the_provider_and_no_job() {
    let mut world = World::new();
    world.set_env("TEAM_TOKEN", "canary-of-the-team");
    world.set_env("ANTHROPIC_CUSTOM_HEADERS", "anthropic-workspace-id: canary-workspace");
    let task = world.agent("a", [bash("env; touch f"), finish("Done.")]);
    let settings =
        "providers.anthropic.headers.x-team = 'is ${TEAM_TOKEN}'\nsandbox.env = ['TEAM_TOKEN']";

    world.run(plan([task]).with(settings)).exits(0);

    let headers = &world.model.requests("a")[0].headers;
    assert_eq!(
        [&headers["x-team"], &headers["anthropic-workspace-id"]],
        ["is canary-of-the-team", "canary-workspace"]
    );
    assert_lacks(world.model.everything_from("a"), "canary-");
    assert!(world.stored("canary-").is_empty());
}

#[test]
fn a_key_command_that_fails_pauses_the_run_with_its_words() {
    let world = World::new();
    let settings = "providers.anthropic.key_command = 'echo sign in first >&2; false'";

    let run = world.run(plan([world.agent("a", [finish("Done.")])]).with(settings)).exits(3);

    assert_contains(&run["reason"], "sign in first");
}

#[test]
fn the_supervisor_thinks_harder_than_the_makers_unless_effort_is_set() {
    let world = World::new();
    world.model.learn(SUPERVISOR, [submit([world.proposal("a", json!({}), [finish("Done.")])])]);
    world.withy_with(&["run", "Look around", "--yes"]).exits(0);
    world
        .run(
            plan([world.agent("b", [finish("Done.")]).with("effort = 'max'")])
                .with("effort = 'low'"),
        )
        .exits(0);

    let effort = |agent| world.model.requests(agent)[0].body["output_config"]["effort"].clone();
    assert_eq!([SUPERVISOR, "a", "b"].map(effort), ["high", "medium", "max"]);
}

#[test]
fn a_stronger_model_takes_over_after_the_first_repair() {
    let world = World::new();
    let replies =
        ["1", "2", "right"].into_iter().flat_map(|text| [write("f", text), finish("Done.")]);
    let plan = plan([world.agent("a", replies)]).check("test ! -e f || grep -q right f");

    let run = world.run(plan.with("escalate = 'anthropic/claude-opus-5-6'")).exits(0);

    let is_strong = Vec::from_iter(
        world.model.requests("a").iter().map(|it| it.body["model"] == "claude-opus-5-6"),
    );
    assert_eq!(is_strong, [false, false, false, false, true, true]);
    assert_contains(&run.task("a")["warnings"], "took over");
}
