//! A loop's decisions, from its rounds so far. Nothing here reads a clock or does I/O.

use std::sync::LazyLock;

use withy_proto::v1::series::Kind;
use withy_proto::v1::{self, RunStatus, SeriesEnding as Ending};
use withy_run::Budget;

/// A loop ends after this many rounds in a row that leave a tree which it has seen before.
pub const MAX_IDLE_ROUNDS: usize = 2;

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Wait for the last round, whose end has not been recorded yet.
    Await,
    /// Run this command on the last round's head.
    Check(String),
    StartRound,
    Contest(super::contest::Step),
    End(Ending),
}

pub fn next(series: &v1::Series) -> Step {
    if has_open_run(series) {
        return Step::Await;
    }
    if series.ending() != Ending::Unspecified {
        return Step::End(series.ending());
    }
    if let Some(contest) = super::contest::of(series) {
        return super::contest::next(series, contest);
    }
    let terms = terms(series);
    let last_status = outcomes(series).last().map(v1::RunOutcome::status);
    let holds = match terms.until {
        Some(_) => series.runs.last().map_or(Some(false), |run| run.holds),
        None => Some(last_status == Some(RunStatus::Succeeded)),
    };
    match (holds, &terms.until) {
        (Some(true), _) => Step::End(Ending::Success),
        _ if is_out_of_time(series) => Step::End(Ending::Time),
        _ if last_status == Some(RunStatus::Cancelled) => Step::End(Ending::Cancelled),
        (None, Some(until)) => Step::Check(until.clone()),
        _ if idle_rounds(series) >= MAX_IDLE_ROUNDS => Step::End(Ending::NoProgress),
        _ if series.runs.len() >= terms.max_rounds as usize => Step::End(Ending::Rounds),
        _ if is_spent(series) => Step::End(Ending::Budget),
        _ => Step::StartRound,
    }
}

/// The loop's settings, or the defaults for a series that is not a loop.
pub fn terms(series: &v1::Series) -> &v1::Loop {
    static NONE: LazyLock<v1::Loop> = LazyLock::new(v1::Loop::default);
    if let Some(Kind::Loop(terms)) = &series.kind { terms } else { &NONE }
}

pub fn change_terms(series: &mut v1::Series, change: impl FnOnce(&mut v1::Loop)) {
    if let Some(Kind::Loop(terms)) = &mut series.kind {
        change(terms);
    }
}

pub fn outcomes(series: &v1::Series) -> impl Iterator<Item = &v1::RunOutcome> {
    series.runs.iter().flat_map(|run| &run.outcome)
}

pub fn has_open_run(series: &v1::Series) -> bool {
    series.runs.last().is_some_and(|run| run.outcome.is_none())
}

/// Whether the series has ended and can't be resumed.
pub fn is_over(series: &v1::Series) -> bool {
    !matches!(series.ending(), Ending::Unspecified | Ending::Budget)
}

pub fn is_out_of_time(series: &v1::Series) -> bool {
    series.max_time_ms.is_some_and(|limit| series.elapsed_ms >= limit)
}

/// The budget left after the rounds that have ended. A spent limit stays just above 0, too little for any call.
pub fn budget_left(series: &v1::Series) -> Budget {
    let spent = Spent::by(series);
    left(series.budget, spent.tokens, spent.usd)
}

/// The next round's budget, and its default budget.
pub fn next_budgets(series: &v1::Series) -> (Budget, Budget) {
    let spent = Spent::by(series);
    let mut own = budget_left(series);
    let mut default = left(series.default_budget, spent.unpriced_tokens, spent.usd);
    // A run refuses a dollar limit if a model has no price, unless that limit is its default one.
    if spent.unpriced_tokens > 0 {
        default.max_usd = own.max_usd.take().or(default.max_usd);
    }
    (own, default)
}

pub fn is_spent(series: &v1::Series) -> bool {
    let spent = Spent::by(series);
    let v1::Budget { max_tokens, max_usd } = series.budget.unwrap_or_default();
    max_tokens.is_some_and(|limit| spent.tokens >= limit)
        || max_usd.is_some_and(|limit| spent.usd >= limit)
}

fn left(whole: Option<v1::Budget>, tokens: u64, usd: f64) -> Budget {
    let v1::Budget { max_tokens, max_usd } = whole.unwrap_or_default();
    Budget {
        max_tokens: max_tokens.map(|limit| limit.saturating_sub(tokens).max(1)),
        max_usd: max_usd.map(|limit| (limit - usd).max(f64::EPSILON)),
    }
}

/// How many rounds in a row have left a tree seen before, so a round that only undoes another counts too.
fn idle_rounds(series: &v1::Series) -> usize {
    let mut trees = vec![&series.origin_tree];
    outcomes(series).fold(0, |idle, outcome| {
        let is_known = trees.contains(&&outcome.tree);
        trees.push(&outcome.tree);
        if is_known { idle + 1 } else { 0 }
    })
}

struct Spent {
    tokens: u64,
    unpriced_tokens: u64,
    usd: f64,
}

impl Spent {
    fn by(series: &v1::Series) -> Self {
        let usages = || outcomes(series).flat_map(|outcome| &outcome.usage);
        Self {
            tokens: usages()
                .flat_map(|it| [it.input_tokens, it.output_tokens])
                .fold(0, u64::saturating_add),
            unpriced_tokens: usages().map(|it| it.unpriced_tokens).fold(0, u64::saturating_add),
            usd: usages().map(|it| it.known_usd).sum(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loop from the tree `0`, whose rounds have left these trees for 100 tokens and $1 each, and failed `until`.
    fn after(trees: &str) -> v1::Series {
        let usage = v1::Usage { input_tokens: 100, known_usd: 1.0, ..Default::default() };
        let round = |tree: char| v1::SeriesRun {
            id: String::new(),
            holds: Some(false),
            outcome: Some(v1::RunOutcome {
                status: RunStatus::Succeeded.into(),
                tree: tree.into(),
                usage: Some(usage),
                ..Default::default()
            }),
        };
        let terms =
            v1::Loop { until: Some("lint".to_owned()), max_rounds: 5, ..Default::default() };
        v1::Series {
            runs: trees.chars().map(round).collect(),
            origin_tree: "0".to_owned(),
            kind: Some(Kind::Loop(terms)),
            ..Default::default()
        }
    }

    #[test]
    fn a_round_is_awaited_then_checked_and_only_then_followed() {
        let mut series = after("1");
        assert_eq!(next(&series), Step::StartRound);
        series.runs[0].holds = Some(true);
        assert_eq!(next(&series), Step::End(Ending::Success));
        series.runs[0].holds = None;
        assert_eq!(next(&series), Step::Check("lint".to_owned()));
        series.runs[0].outcome = None;
        assert_eq!(next(&series), Step::Await);
    }

    #[test]
    fn each_exit_ends_it() {
        assert_eq!(next(&after("12345")), Step::End(Ending::Rounds));
        assert_eq!(next(&after("101")), Step::End(Ending::NoProgress));
        assert_eq!(next(&after("0102")), Step::StartRound);
        let late = v1::Series { max_time_ms: Some(5), elapsed_ms: 5, ..after("1") };
        assert_eq!(next(&late), Step::End(Ending::Time));
        let mut cancelled = after("1");
        cancelled.runs[0].holds = None;
        cancelled.runs[0].outcome.as_mut().unwrap().set_status(RunStatus::Cancelled);
        assert_eq!(next(&cancelled), Step::End(Ending::Cancelled));
    }

    #[test]
    fn a_round_has_what_the_others_have_left() {
        let budget = Some(v1::Budget { max_tokens: Some(300), max_usd: Some(9.0) });
        let mut series = v1::Series { budget, ..after("12") };
        assert_eq!(next_budgets(&series).0, Budget { max_tokens: Some(100), max_usd: Some(7.0) });
        assert_eq!(next(&v1::Series { budget, ..after("123") }), Step::End(Ending::Budget));

        series.runs[0].outcome.as_mut().unwrap().usage.as_mut().unwrap().unpriced_tokens = 1;
        let (own, default) = next_budgets(&series);
        assert_eq!((own.max_usd, default.max_usd), (None, Some(7.0)));
    }
}
