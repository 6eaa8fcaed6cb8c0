//! What models cost.

mod table;

pub use self::table::window;
use crate::error::{PlanError, quote};
use crate::{ModelName, Settings, Usage};

/// What a model costs, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    /// Input that is neither read from the cache nor written to it.
    pub input: f64,
    /// Output, reasoning included.
    pub output: f64,
    /// Input that is read from the cache.
    pub cache_read: f64,
    /// Input that is written to the cache.
    pub cache_write: f64,
    pub tier: Option<Tier>,
}

/// The prices of a call that has over `above` tokens of input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tier {
    pub above: u64,
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

const FREE: Price =
    Price { input: 0.0, output: 0.0, cache_read: 0.0, cache_write: 0.0, tier: None };
/// A write to the one-hour cache costs this many times the input.
const LONG_WRITE: f64 = 2.0;

impl Price {
    /// The cost in US dollars. To pick the tier, all calls in `usage` are assumed to be the same size.
    pub fn of(self, usage: Usage) -> f64 {
        let size = usage.input_tokens / u64::from(usage.calls.max(1));
        let (input, output, cache_read, cache_write) = match self.tier {
            Some(it) if size > it.above => (it.input, it.output, it.cache_read, it.cache_write),
            _ => (self.input, self.output, self.cache_read, self.cache_write),
        };
        let parts = [
            (
                usage
                    .input_tokens
                    .saturating_sub(usage.cached_tokens)
                    .saturating_sub(usage.cache_write_tokens),
                input,
            ),
            (usage.cached_tokens, cache_read),
            (usage.cache_write_tokens.saturating_sub(usage.long_write_tokens), cache_write),
            (usage.long_write_tokens, input * LONG_WRITE),
            (usage.output_tokens, output),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }
}

impl Settings {
    /// The price of `PROVIDER/ID`: the plan's own, or else that of the dated table. A script is free.
    pub fn price(&self, model: &str) -> Option<Price> {
        let name: ModelName = model.parse().ok()?;
        if name.is_script() {
            return Some(FREE);
        }
        let base = without_date(model);
        if let Some(own) = self.prices.get(model).or_else(|| self.prices.get(base)) {
            return Some(*own);
        }
        // The table's prices don't apply to a provider whose `base_url` points at another server.
        let is_moved = self.providers.get(name.provider()).is_some_and(|it| it.base_url.is_some());
        table::price(model).filter(|_| !is_moved)
    }
}

/// A name without the `-20251001` or `-2025-10-01` that pins a model to one snapshot.
fn without_date(model: &str) -> &str {
    let strip = |shape: &str| {
        let (base, date) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let fits = |(found, wanted): (u8, u8)| {
            if wanted == b'#' { found.is_ascii_digit() } else { found == wanted }
        };
        date.bytes().zip(shape.bytes()).all(fits).then_some(base)
    };
    strip("-20######").or_else(|| strip("-20##-##-##")).unwrap_or(model)
}

pub fn rate(number: f64) -> Result<f64, PlanError> {
    if (0.0..=1_000_000.0).contains(&number) {
        // TOML can say -0.0, which would print with its sign.
        return Ok(number.abs());
    }
    Err(PlanError::new(
        "the price is out of range",
        "give US dollars per million tokens, from 0 to 1000000",
    ))
}

pub(crate) fn unknown(model: &ModelName) -> PlanError {
    let name = model.to_string();
    PlanError::new(
        format!("there is a limit in dollars, but the model {} has no price", quote(&name)),
        format!(
            "limit tokens instead, or add its price to the plan or your config, in dollars per million \
             tokens:\n[prices.{name:?}]\ninput = ...\noutput = ..."
        ),
    )
}
