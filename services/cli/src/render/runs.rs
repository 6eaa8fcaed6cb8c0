//! A repository's runs, one to a line.

use jiff::Timestamp;

use super::{spend, tone_of_run, words};
use crate::terminal::{Cell, Column, Page, Table, Tone, first_line};
use crate::view::{Check, Run, between};

pub fn render(page: &mut Page, runs: &[Run], now: Timestamp) {
    let columns = [
        Column::left("RUN"),
        Column::left("STATUS"),
        Column::left("CHECK"),
        Column::right("MERGED"),
        Column::right("TOKENS"),
        Column::right("COST"),
        Column::right("STARTED"),
        Column::left("BY"),
        Column::left("GOAL"),
    ];
    let rows = runs.iter().map(|run| {
        [
            Cell::new(Tone::Strong, &run.id),
            Cell::new(tone_of_run(run.status), run.status.as_str()),
            match run.check {
                Check::Passed { .. } if run.has_passed() => Cell::new(Tone::Good, "passed"),
                Check::KnownFailures { .. } => Cell::new(Tone::Warning, "known failures"),
                Check::Passed { .. } | Check::NotPassed { .. } => Cell::new(Tone::Faint, "none"),
                Check::Unchecked => Cell::new(Tone::Warning, "unchecked"),
            },
            Cell::plain(format!("{}/{}", run.merged_count, run.task_count)),
            Cell::plain(words::tokens(run.usage.total())),
            Cell::plain(spend::cost(run.usage)),
            Cell::plain(words::ago(between(run.started, now))),
            Cell::plain(run.starter().unwrap_or_default()),
            Cell::plain(first_line(run.goal.as_deref().unwrap_or_default())),
        ]
    });
    Table::new(columns, rows).render(page);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::{TaskStatus, samples};

    #[test]
    fn a_run_without_a_check_is_listed_as_unchecked() {
        let checked = samples::run([samples::worked("a", TaskStatus::Merged)]);
        let runs = [Run { check: Check::Unchecked, goal: None, ..checked.clone() }, checked];
        let text = Page::sample(80, |page| render(page, &runs, samples::at(7_300_000)));
        insta::assert_snapshot!(text, @r"
        RUN       STATUS     CHECK      MERGED  TOKENS  STARTED  GOAL
        k3x9m2ab  succeeded  unchecked     1/1   25.6k   2h ago
        k3x9m2ab  succeeded  passed        1/1   25.6k   2h ago  Export notes as CSV
        ");
    }
}
