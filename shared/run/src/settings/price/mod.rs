//! What models cost.

mod table;

use crate::error::{PlanError, quote};
use crate::{ModelName, Settings};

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
}

const FREE: Price = Price { input: 0.0, output: 0.0, cache_read: 0.0, cache_write: 0.0 };

impl Price {
    /// In US dollars. `input` includes what was read from the cache and written to it.
    pub fn of(self, input: u64, cache_read: u64, cache_write: u64, output: u64) -> f64 {
        let parts = [
            (input.saturating_sub(cache_read).saturating_sub(cache_write), self.input),
            (cache_read, self.cache_read),
            (cache_write, self.cache_write),
            (output, self.output),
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
        // Another server that goes by a provider's name charges what it likes.
        let is_moved = self.providers.get(name.provider()).is_some_and(|it| it.base_url.is_some());
        table::find(base).filter(|_| !is_moved)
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
        "give US dollars for a million tokens, from 0 to 1000000",
    ))
}

pub(crate) fn unknown(model: &ModelName) -> PlanError {
    let name = model.to_string();
    PlanError::new(
        format!("there is a limit in dollars, but the model {} has no price", quote(&name)),
        format!(
            "limit tokens instead, or add its price to the plan or your config, in dollars for a million tokens:\n\
             [prices.{name:?}]\ninput = ...\noutput = ..."
        ),
    )
}
