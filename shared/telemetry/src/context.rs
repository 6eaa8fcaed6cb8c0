//! Trace and span ids, and the W3C `traceparent` that carries them between processes.

use std::fmt;
use std::num::{NonZeroU64, NonZeroU128};
use std::str::FromStr;

use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};

use crate::TelemetryError;

/// A span as the parent of others. It reads and prints as a W3C `traceparent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    pub trace_id: TraceId,
    pub span_id: SpanId,
    /// Whether the trace is exported. It is recorded either way.
    pub sampled: bool,
}

/// The id of a trace: 32 hex digits, never zero.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TraceId(NonZeroU128);

/// The id of a span: 16 hex digits, never zero.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SpanId(NonZeroU64);

impl TraceId {
    pub fn random() -> TraceId {
        let bytes = RandomIdGenerator::default().new_trace_id().to_bytes();
        TraceId::from_bytes(&bytes).unwrap_or(TraceId(NonZeroU128::MIN))
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<TraceId> {
        NonZeroU128::new(u128::from_be_bytes(bytes.try_into().ok()?)).map(TraceId)
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        self.0.get().to_be_bytes()
    }
}

impl SpanId {
    pub fn random() -> SpanId {
        let bytes = RandomIdGenerator::default().new_span_id().to_bytes();
        SpanId::from_bytes(&bytes).unwrap_or(SpanId(NonZeroU64::MIN))
    }

    /// The id of this span's `n`th child, the same every time, so a journal need not store it.
    pub fn child(self, n: u64) -> SpanId {
        let step = n.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let id = mix(mix(self.0.get()).wrapping_add(step));
        SpanId(NonZeroU64::new(id).unwrap_or(NonZeroU64::MIN))
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<SpanId> {
        NonZeroU64::new(u64::from_be_bytes(bytes.try_into().ok()?)).map(SpanId)
    }

    pub(crate) fn to_bytes(self) -> [u8; 8] {
        self.0.get().to_be_bytes()
    }
}

/// The output function of SplitMix64, which maps no two inputs to one output.
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

fn lower_hex(text: &str) -> Option<Vec<u8>> {
    hex::decode(text).ok().filter(|_| !text.bytes().any(|byte| byte.is_ascii_uppercase()))
}

impl FromStr for TraceParent {
    type Err = TelemetryError;

    fn from_str(text: &str) -> Result<TraceParent, TelemetryError> {
        let fields: Vec<&str> = text.trim().splitn(5, '-').collect();
        let [version, trace_id, span_id, flags, more @ ..] = fields.as_slice() else {
            return Err(TelemetryError::TraceParent);
        };
        let (version, flags) = (lower_hex(version), lower_hex(flags));
        let (Some(&[version]), Some(&[flags])) = (version.as_deref(), flags.as_deref()) else {
            return Err(TelemetryError::TraceParent);
        };
        // A later version may add fields, and must still be read.
        if version == 0xff || (version == 0 && !more.is_empty()) {
            return Err(TelemetryError::TraceParent);
        }
        Ok(TraceParent {
            trace_id: trace_id.parse()?,
            span_id: span_id.parse()?,
            sampled: flags & 1 == 1,
        })
    }
}

impl FromStr for TraceId {
    type Err = TelemetryError;

    fn from_str(text: &str) -> Result<TraceId, TelemetryError> {
        lower_hex(text).as_deref().and_then(TraceId::from_bytes).ok_or(TelemetryError::TraceId)
    }
}

impl FromStr for SpanId {
    type Err = TelemetryError;

    fn from_str(text: &str) -> Result<SpanId, TelemetryError> {
        lower_hex(text).as_deref().and_then(SpanId::from_bytes).ok_or(TelemetryError::SpanId)
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{}-{:02x}", self.trace_id, self.span_id, u8::from(self.sampled))
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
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
