//! Which traces are exported.

use super::variables::Variables;
use crate::{TraceId, TraceParent};

#[derive(Clone, Copy, Debug)]
pub(super) struct Sampler {
    follows_caller: bool,
    /// The share of traces to export, from 0 to 1.
    ratio: f64,
}

impl Sampler {
    pub fn read(variables: &mut Variables<'_>) -> Sampler {
        let choices = [
            ("always_on", (false, Some(1.0))),
            ("always_off", (false, Some(0.0))),
            ("traceidratio", (false, None)),
            ("parentbased_always_on", (true, Some(1.0))),
            ("parentbased_always_off", (true, Some(0.0))),
            ("parentbased_traceidratio", (true, None)),
        ];
        let (follows_caller, ratio) =
            variables.choice("OTEL_TRACES_SAMPLER", &choices).unwrap_or((true, Some(1.0)));
        let ratio = ratio.or_else(|| {
            variables.parse("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1", |text| {
                text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio))
            })
        });
        Sampler { follows_caller, ratio: ratio.unwrap_or(1.0) }
    }

    pub fn samples(self, trace: TraceId, caller: Option<TraceParent>) -> bool {
        if let Some(caller) = caller.filter(|_| self.follows_caller) {
            return caller.sampled;
        }
        // These are the bits that the Rust SDK draws on, so that both decide alike.
        let draw = (u128::from_be_bytes(trace.to_bytes()) as u64) >> 1;
        draw < (self.ratio * (1u64 << 63) as f64) as u64
    }
}
