//! The spans that a worker makes. These methods are the only way to put anything in one.

use opentelemetry::trace::{SpanContext, Status, TraceContextExt, TraceFlags, TraceState};
use opentelemetry::{Array, Context, Value};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{Recorder, SpanId, TraceParent, names, text, value};

/// A span that ends when it is dropped. With no [`Recorder`] installed, it does nothing.
#[derive(Debug)]
#[must_use = "a span ends when it is dropped"]
pub struct Span {
    inner: tracing::Span,
    context: TraceParent,
}

/// What a model's reply says about itself, without its content.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplyFacts {
    pub id: Option<String>,
    pub model: Option<String>,
    pub finish_reason: String,
    /// Includes the tokens read from the cache and those written to it.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    /// Includes the reasoning tokens.
    pub output_tokens: u64,
    pub reasoning_tokens: u64,
}

impl Span {
    /// Starts the span of a model call.
    pub fn chat(parent: TraceParent, provider: &str, model: &str) -> Span {
        let model = text::name(model);
        let span = Span::start(parent, &format!("{} {model}", names::CHAT), "client");
        span.inner.set_attribute(names::OPERATION, names::CHAT);
        span.inner.set_attribute(names::PROVIDER, text::name(provider));
        span.inner.set_attribute(names::REQUEST_MODEL, model);
        span
    }

    /// Starts the span of a tool call.
    pub fn tool(parent: TraceParent, name: &str, call_id: &str) -> Span {
        let name = text::name(name);
        let span = Span::start(parent, &format!("{} {name}", names::EXECUTE_TOOL), "internal");
        span.inner.set_attribute(names::OPERATION, names::EXECUTE_TOOL);
        span.inner.set_attribute(names::TOOL_NAME, name);
        span.inner.set_attribute(names::TOOL_CALL_ID, text::name(call_id));
        span.inner.set_attribute(names::TOOL_TYPE, "function");
        span
    }

    /// Starts the span of one of the worker's own steps, such as [`names::WORKTREE`].
    pub fn step(parent: TraceParent, name: &'static str) -> Span {
        Span::start(parent, name, "internal")
    }

    /// This span as a parent, or its own parent if it is not being recorded.
    pub fn traceparent(&self) -> TraceParent {
        self.context
    }

    pub fn record_reply(&self, reply: &ReplyFacts) {
        let texts = [(names::RESPONSE_ID, &reply.id), (names::RESPONSE_MODEL, &reply.model)];
        for (key, chosen) in texts {
            if let Some(chosen) = chosen {
                self.inner.set_attribute(key, text::name(chosen));
            }
        }
        let reasons = Array::String(vec![text::name(&reply.finish_reason).into()]);
        self.inner.set_attribute(names::FINISH_REASONS, Value::Array(reasons));
        for (key, count) in [
            (names::INPUT_TOKENS, reply.input_tokens),
            (names::CACHED_TOKENS, reply.cached_tokens),
            (names::CACHE_WRITE_TOKENS, reply.cache_write_tokens),
            (names::CACHE_CREATION_TOKENS, reply.cache_write_tokens),
            (names::OUTPUT_TOKENS, reply.output_tokens),
            (names::REASONING_TOKENS, reply.reasoning_tokens),
        ] {
            self.inner.set_attribute(key, value::signed(count));
        }
    }

    /// Records the start of some content. Unless the user asked for content, it is not even made.
    pub fn record_content(&self, key: &'static str, content: impl FnOnce() -> String) {
        if Recorder::installed().is_some_and(|recorder| recorder.captures_content) {
            self.inner.set_attribute(key, text::content(content()));
        }
    }

    /// Marks the span as failed. It takes no message, since an error's text may quote content.
    pub fn fail(&self, error_type: &'static str) {
        self.inner.set_attribute(names::ERROR_TYPE, error_type);
        self.inner.set_status(Status::error(""));
    }

    fn start(parent: TraceParent, name: &str, kind: &str) -> Span {
        let unrecorded = Span { inner: tracing::Span::none(), context: parent };
        let Some(recorder) = Recorder::installed() else { return unrecorded };
        let inner = tracing::dispatcher::with_default(
            &recorder.dispatch,
            || tracing::info_span!(parent: None, "span", otel.name = name, otel.kind = kind),
        );
        if inner.set_parent(remote(parent)).is_err() {
            return unrecorded;
        }
        for (key, value) in &recorder.common {
            inner.set_attribute(*key, value.clone());
        }
        let id = inner.context().span().span_context().span_id();
        let span_id = SpanId::from_bytes(&id.to_bytes()).unwrap_or(parent.span_id);
        // The parent's flag goes on, so that commands sample as the run does.
        Span { inner, context: TraceParent { span_id, ..parent } }
    }
}

fn remote(parent: TraceParent) -> Context {
    Context::new().with_remote_span_context(SpanContext::new(
        opentelemetry::TraceId::from_bytes(parent.trace_id.to_bytes()),
        opentelemetry::SpanId::from_bytes(parent.span_id.to_bytes()),
        TraceFlags::default().with_sampled(parent.sampled),
        true,
        TraceState::NONE,
    ))
}
