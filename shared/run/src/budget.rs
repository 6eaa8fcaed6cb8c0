//! Limits on spending.

use std::ops::RangeInclusive;

use crate::error::{PlanError, quote};
use crate::limits;

pub const TOKENS: RangeInclusive<u64> = 1..=1_000_000_000_000_000;

/// What a run or one task may spend. What is unset has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    /// Input plus output tokens.
    pub max_tokens: Option<u64>,
    /// US dollars.
    pub max_usd: Option<f64>,
}

impl Budget {
    /// The limits that apply when none is set. Its token limit counts only models with no price.
    pub const DEFAULT: Self = Self { max_tokens: Some(100_000_000), max_usd: Some(20.0) };

    /// Reads a limit in tokens as it is typed after a flag: `5000000` or `5_000_000`.
    pub fn parse_tokens(text: &str) -> Result<u64, PlanError> {
        let number = text.trim().replace('_', "").parse::<i128>().map_err(|_| {
            PlanError::new(
                format!("{} is not a whole number", quote(text)),
                "give a number of tokens, such as 5_000_000",
            )
        })?;
        max_tokens(u64::try_from(number).unwrap_or(u64::MAX))
    }

    /// Reads a limit in dollars as it is typed after a flag: `20`, `0.50` or `$20`.
    pub fn parse_usd(text: &str) -> Result<f64, PlanError> {
        let number = text.trim().strip_prefix('$').unwrap_or(text.trim());
        max_usd(number.replace('_', "").parse().map_err(|_| {
            PlanError::new(
                format!("{} is not a number", quote(text)),
                "give a number of US dollars, such as 20 or 0.50",
            )
        })?)
    }

    /// Refuses limits that are out of range.
    pub fn checked(self) -> Result<Self, PlanError> {
        Ok(Self {
            max_tokens: self.max_tokens.map(max_tokens).transpose()?,
            max_usd: self.max_usd.map(max_usd).transpose()?,
        })
    }

    /// These limits, and those of `weaker` where one is unset.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            max_tokens: self.max_tokens.or(weaker.max_tokens),
            max_usd: self.max_usd.or(weaker.max_usd),
        }
    }

    /// Keeps only the limits that are higher than those of `other`.
    pub fn above(self, other: Self) -> Self {
        Self {
            max_tokens: self.max_tokens.filter(|own| other.max_tokens.is_some_and(|it| *own > it)),
            max_usd: self.max_usd.filter(|own| other.max_usd.is_some_and(|it| *own > it)),
        }
    }

    /// The lower of each pair of limits.
    pub fn min(self, other: Self) -> Self {
        Self {
            max_tokens: self.max_tokens.into_iter().chain(other.max_tokens).min(),
            max_usd: self.max_usd.into_iter().chain(other.max_usd).reduce(f64::min),
        }
    }
}

pub fn max_tokens(number: u64) -> Result<u64, PlanError> {
    limits::within("max_tokens", number, &TOKENS)
}

pub fn max_usd(number: f64) -> Result<f64, PlanError> {
    if number.is_finite() && number > 0.0 {
        return Ok(number);
    }
    Err(PlanError::new(
        "`max_usd` is out of range",
        "give a number of US dollars above 0, such as 20 or 0.50",
    ))
}
