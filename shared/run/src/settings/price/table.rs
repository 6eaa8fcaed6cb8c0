//! List prices as of 2026-12-25. `docs/reference/models.md` repeats them, and says what is left out.

use super::Price;

/// In US dollars for a million tokens: input, output, a cache read, and a write to the five-minute cache.
const PRICES: &[(&str, [f64; 4])] = &[
    ("anthropic/claude-fable-5-2", [8.0, 40.0, 0.8, 10.0]),
    ("anthropic/claude-opus-5-5", [4.0, 20.0, 0.4, 5.0]),
    ("anthropic/claude-opus-5", [5.0, 25.0, 0.5, 6.25]),
    ("anthropic/claude-opus-4-8", [5.0, 25.0, 0.5, 6.25]),
    ("anthropic/claude-sonnet-5-6", [2.0, 10.0, 0.2, 2.5]),
    ("anthropic/claude-sonnet-5-5", [2.0, 10.0, 0.2, 2.5]),
    ("anthropic/claude-sonnet-4-6", [3.0, 15.0, 0.3, 3.75]),
    ("anthropic/claude-haiku-4-5", [1.0, 5.0, 0.1, 1.25]),
];

pub(super) fn find(model: &str) -> Option<Price> {
    let &(_, [input, output, cache_read, cache_write]) =
        PRICES.iter().find(|(name, _)| *name == model)?;
    Some(Price { input, output, cache_read, cache_write })
}
