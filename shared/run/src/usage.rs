//! What model calls have taken and cost. It is stored in transcripts, so its serialised form must stay readable.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use withy_proto::v1;

/// A figure that a provider leaves out is zero. Only the coordinator counts calls and knows prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// All input, including what was read from or written to the cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    /// The part of `cache_write_tokens` that is cached for an hour.
    #[serde(skip_serializing_if = "is_default")]
    pub long_write_tokens: u64,
    /// All output, including reasoning.
    pub output_tokens: u64,
    pub reasoning_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub calls: u32,
    /// `None` if there was no call, or if the price of one is unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub usd: Option<f64>,
    /// Read it with [`Usage::known`].
    #[serde(skip_serializing_if = "is_default")]
    pub known_usd: f64,
    /// The input and output of the calls that have no price.
    #[serde(skip_serializing_if = "is_default")]
    pub unpriced_tokens: u64,
}

impl Usage {
    /// Sets the cost of one model's tokens, if that is known.
    pub fn costing(self, usd: Option<f64>) -> Self {
        let unpriced_tokens = if usd.is_none() { self.total() } else { 0 };
        Self { usd, known_usd: usd.unwrap_or(0.0), unpriced_tokens, ..self }
    }

    /// Adds two usages. If either has tokens but no price, the sum has no price.
    pub fn plus(self, more: Self) -> Self {
        let is_priced = |it: Self| it.usd.is_some() || it.total() == 0;
        let has_price = self.usd.or(more.usd).is_some() && is_priced(self) && is_priced(more);
        let known_usd = self.known() + more.known();
        Self {
            calls: self.calls.saturating_add(more.calls),
            usd: has_price.then_some(known_usd),
            known_usd,
            ..self.with_tokens_of(more, u64::saturating_add)
        }
    }

    /// The tokens by which a running total has grown. A total that has shrunk was reset, and counts in full.
    pub fn since(self, earlier: Self) -> Self {
        if self.input_tokens < earlier.input_tokens {
            return self;
        }
        self.with_tokens_of(earlier, u64::saturating_sub)
    }

    /// The cost of the calls that have a price, which is what `max_usd` limits.
    pub fn known(self) -> f64 {
        self.usd.unwrap_or(self.known_usd)
    }

    /// Input plus output tokens, which is what `max_tokens` limits.
    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    fn with_tokens_of(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: combine(self.input_tokens, other.input_tokens),
            cached_tokens: combine(self.cached_tokens, other.cached_tokens),
            cache_write_tokens: combine(self.cache_write_tokens, other.cache_write_tokens),
            long_write_tokens: combine(self.long_write_tokens, other.long_write_tokens),
            output_tokens: combine(self.output_tokens, other.output_tokens),
            reasoning_tokens: combine(self.reasoning_tokens, other.reasoning_tokens),
            unpriced_tokens: combine(self.unpriced_tokens, other.unpriced_tokens),
            ..self
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        *self = self.plus(more);
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), Self::plus)
    }
}

impl From<Usage> for v1::Usage {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            cached_tokens: usage.cached_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            output_tokens: usage.output_tokens,
            usd: usage.usd,
            known_usd: usage.known(),
            unpriced_tokens: usage.unpriced_tokens,
        }
    }
}

impl From<v1::Usage> for Usage {
    fn from(wire: v1::Usage) -> Self {
        Self {
            input_tokens: wire.input_tokens,
            cached_tokens: wire.cached_tokens,
            cache_write_tokens: wire.cache_write_tokens,
            output_tokens: wire.output_tokens,
            usd: wire.usd,
            known_usd: wire.known_usd,
            unpriced_tokens: wire.unpriced_tokens,
            ..Self::default()
        }
    }
}

impl From<Usage> for v1::Tokens {
    fn from(usage: Usage) -> Self {
        Self {
            input: usage.input_tokens,
            cache_read: usage.cached_tokens,
            cache_write: usage.cache_write_tokens,
            long_write: usage.long_write_tokens,
            output: usage.output_tokens,
        }
    }
}

impl From<v1::Tokens> for Usage {
    fn from(v1::Tokens { input, cache_read, cache_write, long_write, output }: v1::Tokens) -> Self {
        Self {
            calls: 1,
            input_tokens: input,
            cached_tokens: cache_read,
            cache_write_tokens: cache_write,
            long_write_tokens: long_write,
            output_tokens: output,
            ..Self::default()
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_has_a_price_only_if_all_of_its_tokens_have() {
        let call = |usd| Usage { calls: 1, input_tokens: 10, ..Usage::default() }.costing(usd);
        let sum = |calls: &[Option<f64>]| {
            let sum: Usage = calls.iter().copied().map(call).sum();
            (sum.usd, sum.known(), sum.unpriced_tokens)
        };
        assert_eq!(sum(&[]), (None, 0.0, 0));
        assert_eq!(sum(&[Some(1.0), Some(2.0)]), (Some(3.0), 3.0, 0));
        assert_eq!(sum(&[Some(1.0), None, Some(2.0)]), (None, 3.0, 10));
    }
}
