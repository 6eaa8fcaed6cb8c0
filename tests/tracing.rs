//! One trace for each run, kept with it and exported before `run` returns.

use std::collections::BTreeSet;
use std::net::TcpListener;

use crate::kit::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

#[test]
fn one_trace_runs_from_the_caller_to_each_agents_commands() {
    let mut world = World::new();
    world.set_env("TRACEPARENT", format!("00-{TRACE}-{CALLER}-01"));
    let (names, together) = (["a", "b", "c"], world.gate());
    let tasks = names.map(|name| {
        let first = bash(format!("printf %s $TRACEPARENT > {name}")).behind(&together);
        world.agent(name, [first, finish("Done.")])
    });
    let checks = world.gate();
    checks.open();
    let running = world.start(plan(tasks).check(&checks));
    together.wait_for(3).open();
    let run = running.wait().exits(0);

    let trace = world.collector.trace();
    assert_eq!(run["trace_id"], TRACE);
    assert_eq!(trace.root().parent, CALLER);
    assert_eq!(trace.root().service, "withy-coordinator");
    assert!(trace.spans.iter().all(|span| span.trace == TRACE));
    let count = |word| trace.named(word).len() as u64;
    assert_eq!([count("invoke_agent"), count("chat"), count("execute_tool")], [3, 6, 6]);
    // A check that is outdated may be cancelled before its command begins.
    assert!((1..=count("check")).contains(&checks.arrivals()));
    assert!(count("merge") > 0 && count("worktree") > 0);
    for span in [trace.named("chat"), trace.named("execute_tool")].concat() {
        let task = &span.attributes["withy.task.id"];
        assert_eq!(trace.parent(span).unwrap().name, format!("invoke_agent {task}"));
        assert_eq!(span.service, "withy-worker");
        assert_eq!(span.attributes["withy.run.id"], run.id());
        if span.name == "execute_tool Bash" {
            assert_eq!(run.landed(task), format!("00-{TRACE}-{}-01", span.id));
        }
    }
}

#[test]
fn a_model_call_has_the_genai_attributes() {
    let world = World::new();

    world.run(world.agent("a", [finish("Done.")]).model(ANTHROPIC)).exits(0);

    let trace = world.collector.trace();
    let chat = trace.named("chat")[0];
    let attribute = |name| &chat.attributes[&format!("gen_ai.{name}")];
    assert_eq!(chat.name, "chat mock");
    assert_eq!(attribute("operation.name"), "chat");
    assert_eq!(attribute("provider.name"), "anthropic");
    assert_eq!(attribute("request.model"), "mock");
    assert_eq!(attribute("usage.input_tokens").parse(), Ok(INPUT_TOKENS));
    assert_eq!(attribute("usage.cache_read.input_tokens").parse(), Ok(CACHED_TOKENS));
    assert_eq!(attribute("usage.output_tokens").parse(), Ok(OUTPUT_TOKENS));
}

#[test]
fn each_otlp_protocol_delivers_the_whole_trace() {
    let mut world = World::new();
    for protocol in ["grpc", "http/protobuf", "http/json"] {
        world.set_env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        let run = world.run(command("a", "true")).exits(0);

        let ids = |trace: Trace| -> BTreeSet<_> {
            let spans = trace.spans.into_iter();
            spans.filter(|span| run["trace_id"] == span.trace).map(|span| span.id).collect()
        };
        let exported = ids(world.collector.trace());
        assert!(exported.len() > 2, "{protocol}");
        assert_eq!(exported, ids(world.stored_trace()), "{protocol}");
    }
}

#[test]
fn the_trace_is_kept_with_the_run_when_there_is_no_collector() {
    let mut world = World::new();
    world.unset_env("OTEL_EXPORTER_OTLP_ENDPOINT");
    let run = world.run(world.agent("api", [read("README.md"), finish("Done.")])).exits(0);

    assert_eq!(run["trace_id"], world.stored_trace().root().trace);
    let waterfall = world.withy("trace last").exits(0).stdout;
    let lines = ["invoke_workflow", "invoke_agent api", "chat", "execute_tool Read"];
    let places = lines.map(|name| waterfall.find(name));
    assert!(places[0].is_some() && places.is_sorted(), "{waterfall}");
}

#[test]
fn a_run_that_fails_still_exports_its_trace() {
    let world = World::new();

    world.run(world.agent("a", [refuse(400, "No.")])).exits(1);

    let trace = world.collector.trace();
    for span in [trace.root(), trace.named("invoke_agent")[0], trace.named("chat")[0]] {
        assert!(span.attributes.contains_key("error.type"), "{span:#?}");
    }
}

#[test]
fn a_run_that_is_terminated_still_exports_its_trace() {
    let world = World::new();
    let gate = world.gate();
    let running = world.start(world.agent("a", [bash(&gate)]));
    gate.wait_for(1);

    assert_eq!(running.stop(Signal::TERM)["status"], "paused");

    let trace = world.collector.trace();
    assert_eq!(trace.named("pause")[0].attributes["withy.outcome"], "paused");
    assert_eq!([trace.named("chat").len(), trace.named("execute_tool").len()], [1, 1]);
}

#[test]
fn a_collector_that_never_answers_neither_fails_a_run_nor_holds_it() {
    let mut world = World::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    world.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"));
    // Longer than the test will wait for the run.
    world.set_env("OTEL_EXPORTER_OTLP_TIMEOUT", "60000");

    let run = world.run(command("a", "touch a")).exits(0).has("a", "merged");

    assert_contains(run, "collector");
}

#[test]
fn no_span_holds_content_or_a_key() {
    let world = World::new();
    let command_and_output = say("canary").and(bash("echo canary | tee canary; false"));
    let retried = command_and_output.after_failing([refuse(500, &format!("canary {KEY}"))]);
    let tasks = [
        world.agent_told("a", "canary", [retried, read("canary-missing"), finish("canary")]),
        world.agent("b", [refuse(400, "canary")]),
        command("c", "echo canary; false"),
    ];
    let plan = plan(tasks).with("goal = 'canary'").check("echo canary; false").without_repairs();

    world.run(plan).exits(1);

    for trace in [world.collector.trace(), world.stored_trace()] {
        assert_eq!(trace.named("chat").len(), 4);
        assert_lacks(&trace.raw, "canary");
        assert_lacks(&trace.raw, KEY);
    }
}

#[test]
fn spans_hold_content_when_the_user_asks() {
    let mut world = World::new();
    world.set_env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");

    world.run(world.agent_told("a", "The prompt.", [read("README.md"), finish("Done.")])).exits(0);

    let exported = world.collector.trace().raw;
    assert_contains(&exported, "The prompt.");
    assert_contains(&exported, "A sample.");
    assert_lacks(&exported, KEY);
}

#[test]
fn a_run_that_pauses_exports_each_span_once_and_none_in_red() {
    for last in ["resume", "cancel"] {
        let world = World::new();
        world.start_half_done(&world.gate()).stop(Signal::INT).exits(130);
        assert!(world.collector.trace().named("invoke_workflow").is_empty());
        world.withy(last).exits(0);

        let trace = world.collector.trace();
        assert_eq!(
            BTreeSet::from_iter(trace.spans.iter().map(|it| &it.id)).len(),
            trace.spans.len()
        );
        assert_eq!(trace.named("pause")[0].parent, trace.root().id);
        let red = trace.spans.iter().filter(|it| it.attributes.contains_key("error.type"));
        assert_eq!(red.count(), usize::from(last == "cancel"), "{:#?}", trace.spans);
    }
}

#[test]
fn a_run_can_be_found_by_its_facts_and_its_title_is_exported_only_if_asked_for() {
    let mut world = World::new();
    let red = || {
        plan([command("a", "touch a")])
            .set("goal", "Add the file")
            .check("test -e a && exit 7; true")
    };
    world.run(red()).exits(1);
    assert_lacks(world.collector.trace().raw, "Add the file");

    world.set_env("WITHY_TRACE_TITLES", "true");
    world.set_env("WITHY_DASHBOARD_URL", "https://withy.test/");
    let id = world.run(red()).exits(1).id();
    let trace = world.collector.trace();
    let root = &trace.named("invoke_workflow")[1].attributes;
    assert_eq!(
        ["withy.repository", "withy.title", "withy.url"].map(|key| &*root[key]),
        ["repo", "Add the file", &format!("https://withy.test/runs/{id}")]
    );
    assert!(trace.named("command").iter().any(|it| it.attributes["process.exit.code"] == "7"));
}
