//! Trace and span ids, and the W3C `traceparent` that carries them between processes.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};

use crate::TelemetryError;

/// The length of a version 0 `traceparent`. It is checked here, since the propagator would pad shorter ids with zeros.
const TRACEPARENT_CHARS: usize = 55;

/// A span as the parent of others. It reads and prints as a W3C `traceparent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    pub trace_id: TraceId,
    pub span_id: SpanId,
    /// Whether the trace is exported. It is recorded either way.
    pub sampled: bool,
}

/// The id of a trace, which prints as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TraceId(pub(crate) opentelemetry::TraceId);

/// The id of a span, which prints as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SpanId(pub(crate) opentelemetry::SpanId);

impl TraceParent {
    /// The SDK's context for a child of this span.
    pub(crate) fn remote(self) -> Context {
        let flags = TraceFlags::default().with_sampled(self.sampled);
        let span = SpanContext::new(self.trace_id.0, self.span_id.0, flags, true, TraceState::NONE);
        Context::new().with_remote_span_context(span)
    }
}

impl TraceId {
    pub fn random() -> TraceId {
        TraceId(RandomIdGenerator::default().new_trace_id())
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<TraceId> {
        let id = opentelemetry::TraceId::from_bytes(bytes.try_into().ok()?);
        (id != opentelemetry::TraceId::INVALID).then_some(TraceId(id))
    }
}

impl SpanId {
    pub fn random() -> SpanId {
        SpanId(RandomIdGenerator::default().new_span_id())
    }

    /// The id of this span's `n`th child, the same every time, so a journal need not store it.
    pub fn child(self, n: u64) -> SpanId {
        let step = n.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let id = mix(mix(u64::from_be_bytes(self.0.to_bytes())).wrapping_add(step));
        SpanId(id.max(1).into())
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<SpanId> {
        let id = opentelemetry::SpanId::from_bytes(bytes.try_into().ok()?);
        (id != opentelemetry::SpanId::INVALID).then_some(SpanId(id))
    }
}

/// The output function of SplitMix64, which maps no two inputs to one output.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

impl FromStr for TraceParent {
    type Err = TelemetryError;

    fn from_str(text: &str) -> Result<TraceParent, TelemetryError> {
        let carrier = HashMap::from([("traceparent".to_owned(), text.to_owned())]);
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
        let span = context.span().span_context().clone();
        if !span.is_valid() || text.trim().len() < TRACEPARENT_CHARS {
            return Err(TelemetryError::TraceParent);
        }
        Ok(TraceParent {
            trace_id: TraceId(span.trace_id()),
            span_id: SpanId(span.span_id()),
            sampled: span.is_sampled(),
        })
    }
}

impl FromStr for SpanId {
    type Err = TelemetryError;

    fn from_str(text: &str) -> Result<SpanId, TelemetryError> {
        opentelemetry::SpanId::from_hex(text).map(SpanId).map_err(|_| TelemetryError::SpanId)
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{}-{:02x}", self.trace_id, self.span_id, u8::from(self.sampled))
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::samples::{CALLER, caller};

    #[test]
    fn a_traceparent_prints_as_it_was_read() {
        assert_eq!(caller().to_string(), CALLER);
        assert!(caller().sampled);
        let random =
            TraceParent { trace_id: TraceId::random(), span_id: SpanId::random(), sampled: false };
        assert_eq!(random.to_string().parse::<TraceParent>().unwrap(), random);
    }

    #[test]
    fn a_later_version_and_unknown_flags_are_read() {
        let TraceParent { trace_id, span_id, .. } = caller();
        let later: TraceParent = format!("01-{trace_id}-{span_id}-03-more-fields").parse().unwrap();
        assert_eq!(later, caller());
    }

    #[test]
    fn a_malformed_traceparent_is_refused() {
        let TraceParent { trace_id, span_id, .. } = caller();
        for text in [
            String::new(),
            CALLER.to_uppercase(),
            format!("{CALLER}-more"),
            format!("ff-{trace_id}-{span_id}-01"),
            format!("00-{trace_id}-{span_id}"),
            format!("00-{trace_id}-{span_id}-1"),
            format!("00-{trace_id}-{span_id}-é"),
            format!("00-{span_id}-{trace_id}-01"),
            format!("00-{:032}-{span_id}-01", 0),
            format!("00-{trace_id}-{:016}-01", 0),
        ] {
            assert!(text.parse::<TraceParent>().is_err(), "{text}");
        }
    }

    #[test]
    fn child_ids_never_change_since_stored_runs_rely_on_them() {
        assert_eq!(caller().span_id.child(0).to_string(), "46ddbf177544b882");
    }

    #[test]
    fn children_and_grandchildren_all_differ() {
        let root = caller().span_id;
        let mut ids = HashSet::from([root]);
        for child in (0..200).chain([u64::MAX]).map(|n| root.child(n)) {
            assert!(ids.insert(child));
            assert!((0..200).all(|n| ids.insert(child.child(n))));
        }
    }
}
