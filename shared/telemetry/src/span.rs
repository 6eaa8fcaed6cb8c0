//! The spans that a worker makes. These methods are the only way to put anything in one.

use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, Value};

use crate::{Recorder, SpanId, TraceParent, names, text, value};

/// A span that ends when it is dropped. With no [`Recorder`] installed, it does nothing.
#[derive(Debug)]
#[must_use = "a span ends when it is dropped"]
pub struct Span {
    /// Holds the SDK's span, which ends with it.
    inner: Context,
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
        let span = Span::start(parent, &format!("{} {model}", names::CHAT), SpanKind::Client);
        span.set(names::OPERATION, names::CHAT);
        span.set(names::PROVIDER, text::name(provider));
        span.set(names::REQUEST_MODEL, model);
        span
    }

    /// Starts the span of a tool call.
    pub fn tool(parent: TraceParent, name: &str, call_id: &str) -> Span {
        let name = text::name(name);
        let span =
            Span::start(parent, &format!("{} {name}", names::EXECUTE_TOOL), SpanKind::Internal);
        span.set(names::OPERATION, names::EXECUTE_TOOL);
        span.set(names::TOOL_NAME, name);
        span.set(names::TOOL_CALL_ID, text::name(call_id));
        span.set(names::TOOL_TYPE, "function");
        span
    }

    /// Starts the span of one of the worker's own steps, such as [`names::WORKTREE`].
    pub fn step(parent: TraceParent, name: &'static str) -> Span {
        Span::start(parent, name, SpanKind::Internal)
    }

    /// This span as a parent, or its own parent if it is not being recorded.
    pub fn traceparent(&self) -> TraceParent {
        self.context
    }

    pub fn record_reply(&self, reply: &ReplyFacts) {
        let texts = [(names::RESPONSE_ID, &reply.id), (names::RESPONSE_MODEL, &reply.model)];
        for (key, chosen) in texts {
            if let Some(chosen) = chosen {
                self.set(key, text::name(chosen));
            }
        }
        let reasons = Array::String(vec![text::name(&reply.finish_reason).into()]);
        self.set(names::FINISH_REASONS, Value::Array(reasons));
        for (key, count) in [
            (names::INPUT_TOKENS, reply.input_tokens),
            (names::CACHED_TOKENS, reply.cached_tokens),
            (names::CACHE_WRITE_TOKENS, reply.cache_write_tokens),
            (names::CACHE_CREATION_TOKENS, reply.cache_write_tokens),
            (names::OUTPUT_TOKENS, reply.output_tokens),
            (names::REASONING_TOKENS, reply.reasoning_tokens),
        ] {
            self.set(key, value::signed(count));
        }
    }

    /// Records the start of some content. `content` is called only if the user asked for content to be captured.
    pub fn record_content(&self, key: &'static str, content: impl FnOnce() -> String) {
        if Recorder::installed().is_some_and(|recorder| recorder.captures_content) {
            self.set(key, text::content(content()));
        }
    }

    pub fn record_count(&self, key: &'static str, count: i64) {
        self.set(key, count);
    }

    /// For a span that was cut short by a pause, which is no failure.
    pub fn stop(&self) {
        self.set(names::OUTCOME, "stopped");
    }

    /// Marks the span as failed. It takes no message, since an error's text may quote content.
    pub fn fail(&self, error_type: &'static str) {
        self.set(names::ERROR_TYPE, error_type);
        self.inner.span().set_status(Status::error(""));
    }

    fn set(&self, key: &'static str, value: impl Into<Value>) {
        self.inner.span().set_attribute(KeyValue::new(key, value));
    }

    fn start(parent: TraceParent, name: &str, kind: SpanKind) -> Span {
        let Some(Recorder { tracer, common, .. }) = Recorder::installed() else {
            return Span { inner: Context::new(), context: parent };
        };
        let builder =
            tracer.span_builder(name.to_owned()).with_kind(kind).with_attributes(common.clone());
        let inner = Context::new().with_span(builder.start_with_context(tracer, &parent.remote()));
        let span_id = SpanId(inner.span().span_context().span_id());
        // Keep the parent's `sampled` flag, so that commands sample as the run does.
        Span { inner, context: TraceParent { span_id, ..parent } }
    }
}
