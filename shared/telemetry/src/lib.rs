//! A run's trace: the names of its spans, their recording, their file and their export over OTLP.
//!
//! A worker makes [`Span`]s and drains them from its [`Recorder`]. The coordinator adds its own
//! [`FinishedSpan`]s, keeps them all in a [`SpanFile`] and forwards them through an [`Exporter`].
//!
//! This crate knows nothing of plans, jobs or models, and two things hold throughout:
//!
//! - One coordinator serves many clients, so no `OTEL_*` variable of the process affects a trace.
//!   A run brings its own [`Settings`]. Test: `the_environment_of_the_process_changes_nothing`.
//! - A span holds only the attributes in [`names`], and content only if the user asked for it.
//!   Test: `only_listed_attributes_are_recorded`.

pub mod metrics;
pub mod names;

mod context;
mod export;
mod file;
mod finished;
mod recorder;
mod rows;
mod settings;
mod span;
mod spans;
mod text;
mod value;

#[cfg(test)]
mod samples;

pub use context::{SpanId, TraceId, TraceParent};
pub use export::{Exporter, greet_collector};
pub use file::SpanFile;
pub use finished::FinishedSpan;
pub use recorder::Recorder;
pub use rows::SpanRow;
pub use settings::Settings;
pub use span::{ReplyFacts, Span};
pub use spans::Spans;
pub use value::Value;

/// Text or bytes that are not the trace data they should be.
#[derive(Debug, thiserror::Error)]
pub enum TelemetryError {
    #[error("a trace id is 32 lower-case hex digits, not all zero")]
    TraceId,
    #[error("a span id is 16 lower-case hex digits, not all zero")]
    SpanId,
    #[error("a traceparent has the form 00-TRACE_ID-SPAN_ID-FLAGS")]
    TraceParent,
    #[error("cannot decode a batch of spans: {0}")]
    Decode(String),
}
