//! Budgets for a run and for a task, and the bill.

use serde_json::Value;

use crate::kit::*;

/// Both a reply and the reservation for it come to $1, whatever the size of the request.
const A_DOLLAR_A_CALL: &str =
    "prices.'anthropic/mock' = { input = 0, cache_read = 2375, output = 1000 }";

/// An agent that needs this many calls.
fn worker(world: &World, id: &str, calls: usize) -> Task {
    let writes = (1..calls).map(|turn| write(&format!("{id}.{turn}"), ""));
    world.agent(id, writes.chain([finish("Done.")])).model(ANTHROPIC)
}

#[track_caller]
fn assert_costs(usage: &Value, usd: f64) {
    assert!(usage["usd"].as_f64().is_some_and(|it| (it - usd).abs() < 1e-9), "{usage} for ${usd}");
}

#[test]
fn thirty_two_agents_overshoot_one_budget_only_by_the_replies_in_flight() {
    let world = World::new();
    let gate = world.gate();
    let names: Vec<_> = (0..32).map(|number| format!("agent-{number}")).collect();
    let tasks = names.iter().map(|name| world.agent(name, [finish("Done.").behind(&gate)]));
    // A call reserves $1 and costs $1.50, so eight fit at once, and each is $0.50 over.
    let plan = plan(tasks)
        .model(ANTHROPIC)
        .with("prices.'anthropic/mock' = { input = 0, cache_read = 3625, output = 1000 }")
        .with("limits.max_usd = 8.25\nparallel = 32\nproviders.anthropic.concurrency = 32");
    let running = world.start(plan);
    gate.wait_for(8);
    let has_begun =
        |name: &String| world.withy(&format!("logs last {name}")).stdout.contains("Do the work.");
    names.iter().for_each(|name| until(&format!("{name} has its brief"), || has_begun(name)));
    gate.open();

    let paused = running.wait().exits(3);

    assert_eq!(gate.arrivals(), 8);
    assert_costs(&paused["usage"], 12.0);
    assert_costs(&world.withy("resume --json --max-usd 100").exits(0)["usage"], 48.0);
    for name in names {
        assert_eq!(world.model.turns(&name), [0], "{name}");
    }
}

#[test]
fn a_dollar_budget_warns_then_pauses_until_it_is_raised() {
    let world = World::new();
    let plan = plan([worker(&world, "a", 6)]).with(A_DOLLAR_A_CALL).with("limits.max_usd = 4.5");

    let paused = world.run(plan).exits(3).has("a", "paused");

    assert_costs(&paused["usage"], 4.0);
    assert_contains(&paused["warnings"], "80% of the run's budget of $4.50");
    assert_contains(&paused["reason"], "withy resume --max-usd");
    assert_costs(&world.withy("resume --json").exits(3)["usage"], 4.0);

    let run = world.withy("resume --json --max-usd 20").exits(0).has("a", "merged");

    assert_eq!(run["budget"], json!({"max_tokens": null, "max_usd": 20.0}));
    assert_costs(&run["usage"], 6.0);
    assert_eq!(world.model.turns("a"), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_call_that_does_not_fit_a_token_budget_is_never_made() {
    let world = World::new();

    let paused = world.run_with(worker(&world, "a", 2), &["--json", "--max-tokens", "500"]);

    assert_contains(&paused.exits(3)["reason"], "withy resume --max-tokens");
    assert!(world.model.turns("a").is_empty());
    let run = world.withy("resume --json --max-tokens 100000").exits(0).has("a", "merged");
    assert_lacks(&run["warnings"], "80%");
}

#[test]
fn a_task_at_its_own_limit_pauses_while_the_others_go_on() {
    let world = World::new();
    let tasks = [worker(&world, "a", 3).with("limits.max_usd = 2.25"), worker(&world, "b", 4)];
    // One at a time, so that `b` begins only after `a` has been refused.
    let plan = plan(tasks).with(A_DOLLAR_A_CALL).with("parallel = 1");

    let paused = world.run(plan).exits(3).has("a", "paused").has("b", "merged");

    assert_costs(&paused.task("a")["usage"], 2.0);
    assert_contains(&paused.task("a")["reason"], "its own budget of $2.25");
    assert_contains(&paused.task("a")["warnings"], "80%");
    world.withy("resume --json --max-usd 20").exits(0).has("a", "merged");
    assert_eq!(world.model.turns("a"), [0, 1, 2]);
}

#[test]
fn a_dollar_limit_on_a_model_with_no_price_is_refused() {
    let world = World::new();
    let task = worker(&world, "a", 1);

    world.run_with(&task, &["--max-usd", "5"]).refuses(&[ANTHROPIC, "no price"]);
    world.run(task.clone().with("limits.max_usd = 5")).refuses(&[ANTHROPIC, "no price"]);
    world.run_with(&task, &["--max-tokens", "500"]).exits(3);
    world.withy("resume --max-tokens 100000 --max-usd 5").refuses(&[ANTHROPIC, "no price"]);

    assert!(world.model.turns("a").is_empty());
}

const SIX_DOLLARS_A_CALL: &str =
    "prices.'anthropic/mock' = { input = 0, cache_read = 14250, output = 6000 }";

#[test]
fn a_run_pauses_at_twenty_dollars_beside_a_model_with_no_price_and_goes_on_when_that_is_raised() {
    let world = World::new();
    let unpriced = |id| world.agent(id, [write(id, ""), finish("Done.")]).model(RESPONSES);
    let tasks = [unpriced("a"), worker(&world, "b", 6).after("a"), unpriced("c").after("b")];

    let paused = world.run(plan(tasks).with(SIX_DOLLARS_A_CALL)).exits(3);

    assert_eq!(
        (&paused["usage"]["usd"], &paused["usage"]["known_usd"]),
        (&Value::Null, &json!(18.0))
    );
    assert_eq!(paused["budget"]["max_usd"], 20.0);
    assert_contains(world.withy("report"), "$18.00, and 2100 tokens whose price is unknown");
    assert_eq!(world.withy("resume --json --max-usd 25").exits(3)["usage"]["known_usd"], 24.0);
    world.withy("resume --json --max-usd 40").exits(0).has("c", "merged");
}

#[test]
fn one_setting_lifts_the_default_budget_but_not_from_a_clone() {
    let world = World::new();
    world.repo.commit(&[(".withy/config.toml", "limits.default_budget = false")]);
    let plan = |id| plan([worker(&world, id, 5)]).with(SIX_DOLLARS_A_CALL);

    assert_contains(&world.run(plan("a")).exits(3)["warnings"], "limits.default_budget");

    assert_costs(&world.run_with(plan("b"), &["--json", "--trust"]).exits(0)["usage"], 30.0);
}

#[test]
fn a_broken_stream_is_charged_and_a_refused_call_is_not() {
    let world = World::new();
    let broken = say("Half of a long reply").quirk(Quirk::EndsEarly);
    let tasks = [
        world.agent("broken", [finish("Done.").after_failing([broken])]),
        world.agent("refused", [finish("Done.").after_failing([refuse(500, "Oops.")])]),
    ];

    let run = world.run(plan(tasks)).exits(0);

    let tokens = |task, kind| run.task(task)["usage"][kind].as_u64().unwrap();
    assert_eq!(tokens("broken", "input_tokens"), 2 * INPUT_TOKENS);
    assert!(tokens("broken", "output_tokens") > OUTPUT_TOKENS);
    assert_eq!(tokens("refused", "input_tokens"), INPUT_TOKENS);
    assert_eq!(tokens("refused", "output_tokens"), OUTPUT_TOKENS);
}

#[test]
fn the_report_has_the_bill_by_task_and_by_model() {
    let world = World::new();
    let other = world.agent("docs", [finish("Done.")]).model(RESPONSES);
    let plan = plan([worker(&world, "api", 2), worker(&world, "web", 1), other])
        .with(A_DOLLAR_A_CALL)
        .with("prices.'openai/mock' = { input = 500, cache_read = 50, output = 2000 }");

    let run = world.run(plan).exits(0);

    assert_costs(&run["usage"], 3.42);
    assert_costs(&run["usage_by_model"][RESPONSES], 0.42);
    let report = world.withy("report").exits(0).stdout;
    let rows: Vec<_> = report.lines().map(|line| line.replace(' ', "")).collect();
    for row in [
        "|api|2|2000|800|0|100|$2.00|",
        "|web|1|1000|400|0|50|$1.00|",
        "|docs|1|1000|400|0|50|$0.42|",
        "|anthropic/mock|3|3000|1200|0|150|$3.00|",
        "|openai/mock|1|1000|400|0|50|$0.42|",
    ] {
        assert!(rows.iter().any(|it| it == row), "`{row}` is missing from:\n{report}");
    }
}
