//! Restarts, logs, traces and metrics.

use std::sync::{Arc, Mutex};

use crate::kit::*;

#[test]
fn a_restarted_coordinator_goes_on_unasked_and_its_client_stays_with_the_run() {
    for (signal, files) in [
        (Signal::TERM, &["README.md", "again", "early", "late"][..]),
        (Signal::KILL, &["README.md", "again", "early"]),
    ] {
        let mut world = World::without_coordinator();
        let mut team = Team::start(&mut world);
        let running = world.start_half_done(&world.gate());
        team.stop_coordinator(signal);
        team.start_coordinator();
        assert_eq!(running.wait().exits(0).files(), files);
        assert_eq!(world.model.turns("a"), [0, 1, 2, 3]);
        world.stored_trace().root();
    }
}

#[test]
fn a_run_that_was_paused_stays_so_after_a_restart() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    world.start_half_done(&world.gate()).stop(Signal::INT).exits(130);
    team.stop_coordinator(Signal::KILL);
    team.start_coordinator();
    assert_eq!(world.withy("status --json")["status"], "paused");
}

#[test]
fn a_run_still_belongs_to_its_client_after_a_restart() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    let (gate, later) = (world.gate(), world.gate());
    let running = world.start(plan([command("a", &gate), command("b", &later).after("a")]));
    gate.wait_for(1);
    team.stop_coordinator(Signal::TERM).exits(0);
    team.start_coordinator();
    gate.open();
    until("the client had news again", || running.stderr().contains("unchanged"));
    running.stop(Signal::KILL);
    world.wait_for_run("paused");
}

#[test]
fn a_gateway_with_no_key_pauses_the_run_and_says_which() {
    let mut world = World::without_coordinator();
    let _team = Team::start(&mut world);
    let paused = world.run(world.agent("a", [finish("Done.")]).model("openrouter/any")).exits(3);
    assert_contains(&paused["reason"], "on the server's gateway, OPENROUTER_API_KEY is not set");
}

#[test]
fn a_gateway_that_is_restarted_finishes_its_open_call_and_the_next_call_waits() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    let gate = world.gate();
    let running = world.start(world.agent("a", [write("a", "").behind(&gate), finish("Done.")]));
    gate.wait_for(1);
    let draining = team.drain_gateway();
    gate.open();
    draining.wait().exits(0);
    until("the tool had run", || !world.stored_trace().named("execute_tool").is_empty());
    team.start_gateway();
    running.wait().exits(0).has("a", "merged");
    assert_eq!(world.model.turns("a"), [0, 1]);
}

#[test]
fn every_service_logs_json_with_the_trace_id_and_the_result_links_to_the_trace() {
    let mut world = World::without_coordinator();
    let mut team = Team::plan(&world);
    team.flags.push("--trace-url=http://viewer.test/trace/".into());
    team.open(&mut world);
    team.add_worker("w1", "");

    let run = world.run(world.agent("a", [finish("Done.")])).exits(0);

    for (service, message) in
        [("coordinator", "a run began"), ("gateway", "a model call ended"), ("w1", "a job began")]
    {
        assert_eq!(team.logged(service, message)[0]["trace_id"], run["trace_id"], "{service}");
    }
    assert_contains(
        world.withy("status"),
        &format!("http://viewer.test/trace/{}", string(&run["trace_id"])),
    );
    let trace = world.collector.trace();
    assert_eq!(trace.root().trace, string(&run["trace_id"]));
    assert_eq!(trace.parent(trace.named("queue")[0]).unwrap().name, "invoke_agent a");
}

#[test]
fn metrics_count_tokens_checks_workers_and_landings() {
    let latest = Arc::new(Mutex::new(json!({})));
    let sink = latest.clone();
    let receive =
        async move |body: String| *sink.lock().unwrap() = serde_json::from_str(&body).unwrap();
    let receiver = Loopback::serve(axum::Router::new().fallback(receive));
    let mut world = World::without_coordinator();
    let mut team = Team::plan(&world);
    team.env.extend([
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", receiver.url.clone().into()),
        ("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "http/json".into()),
        ("OTEL_METRIC_EXPORT_INTERVAL", "100".into()),
    ]);
    team.open(&mut world);
    // A field of the series of a metric that has this attribute value.
    let read = |name: &str, attribute: &str, field: &str| {
        let export = latest.lock().unwrap().clone();
        let metrics = items(&export["resourceMetrics"][0]["scopeMetrics"][0]["metrics"]);
        let metric = metrics.iter().find(|metric| metric["name"] == name)?;
        let mut series =
            ["sum", "histogram"].iter().flat_map(|kind| items(&metric[kind]["dataPoints"]));
        string(&series.find(|point| point["attributes"].to_string().contains(attribute))?[field])
            .parse::<f64>()
            .ok()
    };

    let tasks = [world.agent("a", [write("a", ""), finish("Done.")]), command("b", "false")];
    let running = world.start(plan(tasks).check("true"));
    until("the jobs were counted", || read("withy.queue.depth", "", "asInt") == Some(3.0));
    team.add_worker("w1", "");
    let run = running.wait().exits(1);

    until("all was counted", || {
        read("withy.landings", "merged", "asInt") == Some(1.0)
            && read("withy.workers", "idle", "asInt") == Some(1.0)
    });
    assert_eq!(read("withy.landings", "failed", "asInt"), Some(1.0));
    assert_eq!(read("withy.queue.depth", "", "asInt"), Some(0.0));
    assert_eq!(
        read("gen_ai.client.token.usage", "input", "sum"),
        run["usage"]["input_tokens"].as_f64()
    );
    assert_eq!(read("gen_ai.client.operation.duration", "mock", "count"), Some(2.0));
    assert_eq!(read("withy.check.duration", "passed", "count"), Some(2.0));
}
