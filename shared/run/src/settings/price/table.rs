//! The providers' list prices and windows, which `renew_models.py` takes from genai-prices.

use memchr::memmem;

use super::{Price, Tier, without_date};

const MODELS: &str = include_str!("models.tsv");

pub(super) fn price(model: &str) -> Option<Price> {
    let figures = figures(model)?;
    let &[_, input, output, cache_read, cache_write, ref more @ ..] = &figures[..] else {
        return None;
    };
    let tier = match *more {
        [above, input, output, cache_read, cache_write] => {
            Some(Tier { above: above as u64, input, output, cache_read, cache_write })
        }
        _ => None,
    };
    Some(Price { input, output, cache_read, cache_write, tier })
}

/// The context window of `PROVIDER/ID` in tokens, if it is listed.
pub fn window(model: &str) -> Option<usize> {
    Some(*figures(model)?.first()? as usize).filter(|tokens| *tokens > 0)
}

fn figures(model: &str) -> Option<Vec<f64>> {
    // Every model call looks its price up several times, and the standard library's search is far slower.
    let row = |name: &str| {
        let start = format!("\n{name}\t");
        let found = memmem::find(MODELS.as_bytes(), start.as_bytes())?;
        MODELS.get(found + start.len()..)?.lines().next()
    };
    row(model).or_else(|| row(without_date(model)))?.split('\t').map(|it| it.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Usage;

    #[test]
    fn every_row_has_a_price() {
        let mut names =
            MODELS.lines().filter(|it| !it.starts_with('#')).filter_map(|it| it.split('\t').next());
        assert_eq!(names.find(|name| price(name).is_none()), None);
    }

    #[test]
    fn a_long_call_and_a_long_cache_cost_more() {
        let tier = Tier { above: 100, input: 10.0, output: 0.0, cache_read: 0.0, cache_write: 0.0 };
        let price =
            Price { input: 2.0, output: 0.0, cache_read: 0.0, cache_write: 2.5, tier: Some(tier) };
        let micros = |usage| (price.of(usage) * 1e6).round();
        let input = |input_tokens, calls| Usage { input_tokens, calls, ..Usage::default() };

        assert_eq!(
            [input(100, 1), input(101, 1), input(200, 2)].map(micros),
            [200.0, 1010.0, 400.0]
        );
        assert_eq!(
            micros(Usage { cache_write_tokens: 100, long_write_tokens: 60, ..input(100, 1) }),
            340.0
        );
    }
}
