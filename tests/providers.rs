//! The three wire formats, and the ways in which their servers fail.

use crate::kit::*;

fn three_agents_work_at_once_on(model: &str, path: &str) {
    let world = World::new();
    let (names, together) = (["backend", "frontend", "tests"], world.gate());
    let tasks = names.map(|name| {
        let first = say("Starting.").and(write(&format!("{name}/part"), name)).behind(&together);
        world.agent(name, [first, finish(&format!("The {name} part is ready."))])
    });
    let running = world.start(plan(tasks).model(model).check("test -e README.md"));
    together.wait_for(3).open();

    let run = running.wait().exits(0);

    assert_eq!([&run["status"], &run["check"]], ["succeeded", "passed"]);
    assert_eq!(run.files(), ["README.md", "backend/part", "frontend/part", "tests/part"]);
    for name in names {
        assert_eq!(run.task(name)["files"], json!([format!("{name}/part")]));
        assert_eq!(run.task(name)["usage"]["output_tokens"], 2 * OUTPUT_TOKENS);
        assert_contains(&run["summary"], &format!("The {name} part is ready."));
        assert_eq!(world.model.requests(name)[1].path, path);
    }
    let bill = json!({
        "input_tokens": 6 * INPUT_TOKENS,
        "cached_tokens": 6 * CACHED_TOKENS,
        "cache_write_tokens": 0,
        "output_tokens": 6 * OUTPUT_TOKENS,
        "usd": null,
        "known_usd": 0.0,
    });
    assert_eq!(run["usage"], bill);
}

#[test]
fn three_agents_work_at_once_on_messages() {
    three_agents_work_at_once_on(ANTHROPIC, "/v1/messages");
}

#[test]
fn three_agents_work_at_once_on_responses() {
    three_agents_work_at_once_on(RESPONSES, "/v1/responses");
}

#[test]
fn three_agents_work_at_once_on_chat_completions() {
    three_agents_work_at_once_on(CHAT, "/v1/chat/completions");
}

#[test]
fn the_key_that_is_set_picks_the_provider() {
    let mut world = World::new();
    world.unset_env("ANTHROPIC_API_KEY");

    world.run(world.agent("a", [finish("Done.")])).exits(0);

    let request = &world.model.requests("a")[0];
    assert_eq!(request.path, "/v1/responses");
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn passing_faults_are_retried_and_a_broken_reply_is_never_acted_on() {
    let world = World::new();
    let agents = [("messages", ANTHROPIC), ("responses", RESPONSES), ("chat", CHAT)];
    let tasks = agents.map(|(name, model)| {
        let broken = |quirk| write("never", "").quirk(quirk);
        let script = [
            write(name, name).after_failing([broken(Quirk::EndsEarly), refuse(429, "Slow down.")]),
            finish("Done.").after_failing([broken(Quirk::ErrorInStream)]),
        ];
        world.agent(name, script).model(model)
    });

    let run = world.run(plan(tasks)).exits(0);

    assert_eq!(run.files(), ["README.md", "chat", "messages", "responses"]);
    for (name, _) in agents {
        assert_eq!(world.model.turns(name), [0, 0, 0, 1, 1]);
    }
}

#[test]
fn an_outage_pauses_the_run_and_keeps_the_work_so_far() {
    let world = World::new();
    let script = [write("draft", "half"), refuse(503, "Down for repairs.")];
    let plan = plan([world.agent("a", script)]).with("providers.anthropic.retries = 3");

    let run = world.run(plan).exits(3).has("a", "paused");

    assert_eq!(world.model.turns("a"), [0, 1, 1, 1, 1]);
    assert_contains(&run["reason"], "Down for repairs.");
    assert_eq!(run["head"], run["base"]);
    assert_eq!(run.work("a", "draft"), "half");
}

#[test]
fn a_refused_key_is_named_but_not_shown_or_tried_again() {
    let world = World::new();

    let run = world.run(world.agent("a", [refuse(401, &format!("Bad key {KEY}."))])).exits(3);

    assert_contains(&run["reason"], "ANTHROPIC_API_KEY");
    assert_lacks(run, KEY);
    assert_eq!(world.model.turns("a"), [0]);
}

#[test]
fn spent_quota_pauses_the_run_and_is_not_tried_again() {
    let world = World::new();

    let run = world.run(world.agent("a", [refuse(400, "Your credit balance is too low.")]));

    assert_contains(&run.exits(3).has("a", "paused")["reason"], "Add credit");
    assert_eq!(world.model.turns("a"), [0]);
}

#[test]
fn the_quirks_of_compatible_servers_lose_no_call() {
    let world = World::new();
    let quirks = [
        ("index", Quirk::IndexZero),
        ("object", Quirk::ObjectArguments),
        ("stop", Quirk::StopAfterCalls),
        ("signed", Quirk::SignedCalls),
    ];
    let tasks = quirks.map(|(name, quirk)| {
        let two_calls = write(&format!("{name}.1"), "").and(write(&format!("{name}.2"), ""));
        world.agent(name, [two_calls.quirk(quirk), finish("Done.")])
    });

    let run = world.run(plan(tasks).model(CHAT)).exits(0);

    for (name, _) in quirks {
        assert_eq!(run.task(name)["files"], json!([format!("{name}.1"), format!("{name}.2")]));
    }
    let call = world.model.requests("signed")[1].replayed().pop().unwrap();
    assert_eq!(call["extra_content"], json!({"signature": call["id"]}));
}

#[test]
fn thinking_goes_back_unchanged_and_in_order_also_after_a_resume() {
    let world = World::new();
    let gate = world.gate();
    let agents =
        [("messages", ANTHROPIC, "signature"), ("responses", RESPONSES, "encrypted_content")];
    let tasks = agents.map(|(name, model, _)| {
        let first = think("Look first.", "sig-1").and(read("README.md"));
        let second = think("", "sig-2").and(write(name, ""));
        world.agent(name, [first.and(second), finish("Done.").behind(&gate)]).model(model)
    });
    let running = world.start(plan(tasks));
    gate.wait_for(2);
    running.stop(Signal::INT).exits(130);
    gate.open();

    world.withy("resume").exits(0);

    for (name, _, field) in agents {
        let requests = world.model.requests(name);
        let (before, after) = (requests[1].replayed(), requests[2].replayed());
        let order = before.iter().map(|block| string(block.get(field).unwrap_or(&block["name"])));
        assert_eq!(order.collect::<Vec<_>>(), ["sig-1", "Read", "sig-2", "Write"]);
        assert_contains(&before[0], "Look first.");
        assert_eq!(before, after);
    }
}
