//! What models were used for.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// The tokens that a call was billed for. A figure that the provider leaves out is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    /// All input, including what was read from or written to the cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    /// All output, including reasoning.
    pub output_tokens: u64,
    pub reasoning_tokens: u64,
}

impl Tokens {
    /// What a running total has grown by. One that has shrunk was begun anew.
    pub fn since(self, earlier: Tokens) -> Tokens {
        if self.input_tokens < earlier.input_tokens {
            return self;
        }
        Tokens {
            input_tokens: self.input_tokens - earlier.input_tokens,
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_sub(earlier.cache_write_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_sub(earlier.reasoning_tokens),
        }
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Tokens) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(more.reasoning_tokens);
    }
}
