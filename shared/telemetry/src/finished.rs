//! Spans that outlast a process, and so are made afterwards from ids and times kept elsewhere.

use std::time::{SystemTime, UNIX_EPOCH};

use opentelemetry_proto::tonic::trace::v1 as otlp;
use otlp::span::SpanKind;
use otlp::status::StatusCode;

use crate::{SpanId, Spans, TraceParent, Value, names, value};

/// A span whose ids and times are already known.
#[derive(Clone, Debug, PartialEq)]
pub struct FinishedSpan {
    /// If the first word is a GenAI operation, [`names::OPERATION`] is set from it.
    pub name: String,
    /// The span's own ids.
    pub context: TraceParent,
    pub parent: Option<SpanId>,
    pub start: SystemTime,
    pub end: SystemTime,
    pub attributes: Vec<(&'static str, Value)>,
    /// The kind of failure, if the span failed.
    pub error_type: Option<&'static str>,
}

impl Spans {
    pub fn from_finished(service: &'static str, spans: Vec<FinishedSpan>) -> Spans {
        Spans::of_service(service, spans.into_iter().map(to_otlp))
    }
}

fn to_otlp(span: FinishedSpan) -> otlp::Span {
    let mut attributes = Vec::new();
    let operation = span.name.split(' ').next();
    let kind = if operation == Some(names::CHAT) { SpanKind::Client } else { SpanKind::Internal };
    if let Some(operation @ (names::INVOKE_WORKFLOW | names::INVOKE_AGENT | names::CHAT)) =
        operation
    {
        value::set(&mut attributes, names::OPERATION, operation);
    }
    for (key, value) in span.attributes {
        value::set(&mut attributes, key, value);
    }
    let mut status = otlp::Status::default();
    if let Some(error_type) = span.error_type {
        value::set(&mut attributes, names::ERROR_TYPE, error_type);
        status.set_code(StatusCode::Error);
    }
    otlp::Span {
        trace_id: span.context.trace_id.0.to_bytes().to_vec(),
        span_id: span.context.span_id.0.to_bytes().to_vec(),
        parent_span_id: span.parent.map(|id| id.0.to_bytes().to_vec()).unwrap_or_default(),
        flags: span.context.sampled.into(),
        name: span.name,
        kind: kind.into(),
        start_time_unix_nano: unix_nanos(span.start),
        // The clock may have been set back while the span was open.
        end_time_unix_nano: unix_nanos(span.end.max(span.start)),
        attributes,
        status: Some(status),
        ..otlp::Span::default()
    }
}

fn unix_nanos(time: SystemTime) -> u64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(since.as_nanos()).unwrap_or(u64::MAX)
}
