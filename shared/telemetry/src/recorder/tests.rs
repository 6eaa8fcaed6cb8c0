use std::collections::BTreeMap;
use std::process::Command;
use std::{env, thread};

use super::*;
use crate::samples::caller;
use crate::{ReplyFacts, Span, TraceParent};

const IN_WORKER: &str = "WITHY_TEST_IN_WORKER";

/// Runs the calling test again in a process of its own, since a process has only one recorder.
fn in_worker(variables: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os(IN_WORKER).is_some() {
        return test();
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().expect("a test's thread has its name")])
        .env(IN_WORKER, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
}

fn install(capture_content: bool) -> Recorder {
    Recorder::install(names::WORKER, vec![(names::TASK_ID, "api".to_owned())], capture_content)
}

fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, text)| ((*key).to_owned(), (*text).to_owned())).collect()
}

#[test]
fn without_a_recorder_a_span_passes_its_parent_on() {
    let span = Span::tool(caller(), "Bash", "call-1");
    span.record_content(names::TOOL_RESULT, || unreachable!("nobody asked for content"));
    span.fail("timeout");
    assert_eq!(span.traceparent(), caller());
}

#[test]
fn only_listed_attributes_are_recorded() {
    in_worker(&[], || {
        let recorder = install(false);
        let chat = Span::chat(caller(), "anthropic", "model-1");
        tracing::info_span!("request", key = "canary").in_scope(|| tracing::error!("canary"));
        chat.record_content(names::INPUT_MESSAGES, || "canary".to_owned());
        chat.record_reply(&ReplyFacts {
            id: Some("reply-1".to_owned()),
            model: Some("model-1.2".to_owned()),
            finish_reason: "tool_use".to_owned(),
            input_tokens: 100,
            cached_tokens: 60,
            cache_write_tokens: 30,
            output_tokens: 20,
            reasoning_tokens: 5,
        });
        drop(chat);

        let spans = recorder.drain().unwrap();
        assert!(!spans.to_json().contains("canary"));
        assert_eq!(spans.records[0].span.kind(), otlp::span::SpanKind::Client);
        let [row] = spans.rows().try_into().unwrap();
        assert_eq!(
            (&*row.name, &*row.service, row.failed),
            ("chat model-1", "withy-worker", false)
        );
        let expected = [
            ("withy.task.id", "api"),
            ("gen_ai.operation.name", "chat"),
            ("gen_ai.provider.name", "anthropic"),
            ("gen_ai.request.model", "model-1"),
            ("gen_ai.response.id", "reply-1"),
            ("gen_ai.response.model", "model-1.2"),
            ("gen_ai.response.finish_reasons", "tool_use"),
            ("gen_ai.usage.input_tokens", "100"),
            ("gen_ai.usage.cache_read.input_tokens", "60"),
            ("gen_ai.usage.cache_write.input_tokens", "30"),
            ("gen_ai.usage.cache_creation.input_tokens", "30"),
            ("gen_ai.usage.output_tokens", "20"),
            ("gen_ai.usage.reasoning.output_tokens", "5"),
        ];
        assert_eq!(row.attributes, map(&expected));
    });
}

#[test]
fn each_span_sits_under_the_parent_that_it_was_given() {
    in_worker(&[], || {
        let recorder = install(false);
        let unsampled = TraceParent { sampled: false, ..caller() };
        let outer = Span::step(unsampled, names::COMMAND);
        let context = outer.traceparent();
        assert_eq!(context, TraceParent { span_id: context.span_id, ..unsampled });
        let sibling = Span::step(unsampled, names::SNAPSHOT);
        let inner = Span::step(context, names::SETUP);
        assert!(recorder.drain().is_none());
        thread::spawn(|| drop((outer, sibling, inner))).join().unwrap();

        let spans = recorder.drain().unwrap();
        let trace = caller().trace_id.0.to_bytes();
        assert!(spans.records.iter().all(|record| record.span.trace_id == trace));
        let rows = spans.rows();
        let row = |name| rows.iter().find(|row| row.name == name).unwrap();
        assert_eq!(row(names::COMMAND).span_id, context.span_id);
        assert_eq!(row(names::COMMAND).parent, Some(caller().span_id));
        assert_eq!(row(names::SNAPSHOT).parent, Some(caller().span_id));
        assert_eq!(row(names::SETUP).parent, Some(context.span_id));
        assert!(recorder.drain().is_none());
    });
}

#[test]
fn text_that_a_model_chose_is_bounded_and_cleaned() {
    in_worker(&[], || {
        let recorder = install(false);
        drop(Span::tool(caller(), &format!("\x1b[2J\n{}", "é".repeat(9000)), ""));
        let [row] = recorder.drain().unwrap().rows().try_into().unwrap();
        let name = format!("__2J{}", "_".repeat(124));
        assert_eq!(row.name, format!("execute_tool {name}"));
        let expected = [
            ("withy.task.id", "api"),
            ("gen_ai.operation.name", "execute_tool"),
            ("gen_ai.tool.name", &name),
            ("gen_ai.tool.call.id", "unknown"),
            ("gen_ai.tool.type", "function"),
        ];
        assert_eq!(row.attributes, map(&expected));
    });
}

#[test]
fn a_failure_has_one_type_and_no_message() {
    in_worker(&[], || {
        let recorder = install(false);
        let span = Span::step(caller(), names::SETUP);
        span.fail("exit");
        span.fail("timeout");
        drop(span);
        let spans = recorder.drain().unwrap();
        let span = &spans.records[0].span;
        assert_eq!(span.status, Some(otlp::Status { message: String::new(), code: 2 }));
        let texts: Vec<_> = span.attributes.iter().map(value::display).collect();
        assert_eq!(texts, ["api", "timeout"]);
    });
}

#[test]
fn content_that_was_asked_for_is_recorded_up_to_a_bound() {
    in_worker(&[], || {
        let recorder = install(true);
        let span = Span::tool(caller(), "Read", "call-1");
        span.record_content(names::TOOL_ARGUMENTS, || "{}".to_owned());
        span.record_content(names::TOOL_RESULT, || "€".repeat(100_000));
        drop(span);
        let [row] = recorder.drain().unwrap().rows().try_into().unwrap();
        assert_eq!(row.attributes[names::TOOL_ARGUMENTS], "{}");
        let result = &row.attributes[names::TOOL_RESULT];
        assert!(result.len() <= 16 * 1024 && result.ends_with("€ [cut]"));
    });
}

#[test]
fn a_full_buffer_drops_spans_and_says_how_many() {
    in_worker(&[], || {
        let recorder = install(true);
        for _ in 0..300 {
            Span::tool(caller(), "Read", "1")
                .record_content(names::TOOL_RESULT, || "x".repeat(20_000));
        }
        let spans = recorder.drain().unwrap();
        assert!(spans.encode().len() < 4 * 1024 * 1024);
        let counts: Vec<_> = spans
            .rows()
            .into_iter()
            .filter_map(|mut row| row.attributes.remove(names::DROPPED_SPANS))
            .collect();
        assert_eq!(counts, [(300 - spans.len()).to_string()]);

        drop(Span::step(caller(), names::SNAPSHOT));
        assert_eq!(recorder.drain().unwrap().len(), 1);
    });
}

#[test]
fn the_environment_of_the_process_changes_nothing() {
    let variables = [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
        ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "0"),
        ("OTEL_SERVICE_NAME", "canary"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=canary"),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"),
    ];
    in_worker(&variables, || {
        let recorder = install(false);
        Span::step(caller(), names::SETUP)
            .record_content(names::TOOL_RESULT, || "canary".to_owned());
        let spans = recorder.drain().unwrap();
        assert!(!spans.to_json().contains("canary"));
        assert_eq!(spans.rows()[0].attributes, map(&[("withy.task.id", "api")]));
    });
}
