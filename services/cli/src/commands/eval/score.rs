//! Compares the set-ups, as a table and as JSON.

use std::time::Duration;

use serde_json::{Value, json};
use withy_run::Usage;

use super::attempt::Setup;
use super::cases::Case;
use super::ledger::{Ledger, Score};
use crate::error::Result;
use crate::render::{spend, words};
use crate::terminal::{self, Cell, Column, Table, Tone};
use crate::view::json::{self, SCHEMA_VERSION};

/// The z-score of a 95% confidence interval.
const Z: f64 = 1.96;
const LEGEND: &str = "Each figure covers all of a set-up's attempts. Where ranges overlap, more commits could \
    change the ranking.";

struct Total<'a> {
    name: &'a str,
    scores: Vec<(&'a Case, &'a Score)>,
}

pub fn show_cases(cases: &[Case], as_json: bool) -> Result<()> {
    let value = json!({"schema_version": SCHEMA_VERSION, "commits": commits(cases)});
    terminal::show_either(as_json, &value, |page| {
        cases.iter().for_each(|case| page.line(Tone::Plain, &case.title()))
    })
}

/// Prints the scores. Only commits that every set-up has attempted count, so that an unfinished eval still compares fairly.
pub fn show(ledger: &Ledger, cases: &[Case], setups: &[Setup], as_json: bool) -> Result<()> {
    let done = || {
        cases
            .iter()
            .filter(|case| setups.iter().all(|setup| ledger.score(&setup.key(case)).is_some()))
    };
    let totals = Vec::from_iter(setups.iter().map(|setup| Total {
        name: &setup.name,
        scores: done().filter_map(|case| Some((case, ledger.score(&setup.key(case))?))).collect(),
    }));
    let value = json!({
        "schema_version": SCHEMA_VERSION,
        "finished": done().count() == cases.len(),
        "commits": commits(cases),
        "setups": Vec::from_iter(totals.iter().map(Total::json)),
    });
    let columns = [
        Column::left("SETUP"),
        Column::right("SOLVED"),
        Column::right("95% RANGE"),
        Column::right("COST"),
        Column::right("TOKENS"),
        Column::right("TIME"),
        Column::right("CHECKS"),
        Column::right("REPAIRS"),
    ];
    terminal::show_either(as_json, &value, |page| {
        page.end();
        Table::new(columns, totals.iter().map(Total::row)).render(page);
        page.line(Tone::Faint, LEGEND);
        for total in &totals {
            let short = total.sum(|it| usize::from(it.spent_share.is_some()));
            if short > 0 {
                let (name, short) = (total.name, words::count(short, "attempt"));
                let advice = "run again with a larger budget to repeat them";
                page.line(
                    Tone::Warning,
                    &format!("The budget cut {short} of {name} short; {advice}."),
                );
            }
        }
    })
}

fn commits(cases: &[Case]) -> Value {
    let commit = |it: &Case| {
        let failing = it.demand.failing_before;
        json!({"commit": it.commit.as_str(), "goal": it.goal, "failing_before": failing})
    };
    cases.iter().map(commit).collect()
}

/// The Wilson score interval for the solve rate.
fn interval(solved: usize, count: usize) -> [f64; 2] {
    let (solved, count) = (solved as f64, count as f64);
    let spread = Z * (solved * (count - solved) / count.max(1.0) + Z * Z / 4.0).sqrt();
    [-spread, spread].map(|side| ((solved + Z * Z / 2.0 + side) / (count + Z * Z)).clamp(0.0, 1.0))
}

impl Total<'_> {
    fn sum<T: std::iter::Sum>(&self, of: impl Fn(&Score) -> T) -> T {
        self.scores.iter().map(|(_, score)| of(score)).sum()
    }

    fn solved(&self) -> usize {
        self.sum(|it| usize::from(it.is_solved))
    }

    fn row(&self) -> [Cell; 8] {
        let [low, high] = interval(self.solved(), self.scores.len()).map(|share| share * 100.0);
        let usage: Usage = self.sum(|it| it.usage);
        [
            self.name.to_owned(),
            format!("{} of {}", self.solved(), self.scores.len()),
            format!("{low:.0}–{high:.0}%"),
            spend::cost(usage),
            words::tokens(usage.total()),
            words::duration(Duration::from_secs_f64(self.sum(|it| it.seconds))),
            self.sum(|it| it.checks).to_string(),
            self.sum(|it| it.repairs).to_string(),
        ]
        .map(Cell::plain)
    }

    fn json(&self) -> Value {
        let attempt = |(case, it): &(&Case, &Score)| {
            json!({
                "commit": case.commit.as_str(),
                "run": it.run,
                "solved": it.is_solved,
                "status": it.status,
                "usage": json::usage(it.usage),
                "seconds": it.seconds,
                "checks": it.checks,
                "repairs": it.repairs,
            })
        };
        json!({
            "name": self.name,
            "solved": self.solved(),
            "count": self.scores.len(),
            "interval": interval(self.solved(), self.scores.len()),
            "usage": json::usage(self.sum(|it| it.usage)),
            "seconds": self.sum(|it| it.seconds),
            "checks": self.sum(|it| it.checks),
            "repairs": self.sum(|it| it.repairs),
            "attempts": Vec::from_iter(self.scores.iter().map(attempt)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_commits_leave_a_wide_range() {
        let percent = |solved, count| interval(solved, count).map(|share| (share * 100.0).round());
        assert_eq!(
            [percent(10, 20), percent(20, 20), percent(0, 0)],
            [[30.0, 70.0], [84.0, 100.0], [0.0, 100.0]]
        );
    }
}
