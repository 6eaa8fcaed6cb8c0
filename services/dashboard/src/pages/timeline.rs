//! A bar for each attempt and each check, on a time axis that leaves out the run's idle time.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use askama::Template;
use jiff::Timestamp;
use withy_client::view::between;
use withy_client::view::detail::{Lease, RunDetail};
use withy_client::words;

/// A row shows only this many of its latest leases.
const MAX_BARS: usize = 300;
/// A longer time with no job, such as a pause, is drawn as this long.
const MAX_GAP: Duration = Duration::from_secs(1);
/// A bar's minimum width in percent, so that a short lease is still visible.
const LEAST_WIDTH: f64 = 0.8;

pub struct Timeline<'a> {
    pub length: Duration,
    /// By task, and the checks under `None`.
    leases: HashMap<Option<&'a str>, Vec<(&'a Lease, Range<Duration>)>>,
}

#[derive(Template)]
#[template(path = "bars.html")]
pub struct Bars(Vec<Bar>);

struct Bar {
    left: f64,
    width: f64,
    tone: &'static str,
    title: String,
}

impl<'a> Timeline<'a> {
    pub fn new(RunDetail { run, leases, .. }: &'a RunDetail) -> Self {
        let mut rows = HashMap::<_, Vec<_>>::new();
        let mut leases = Vec::from_iter(leases);
        leases.sort_by_key(|lease| lease.began);
        let now = Timestamp::now();
        let mut latest = run.started;
        let mut skipped = Duration::ZERO;
        let mut length = Duration::from_millis(1);
        for lease in leases {
            skipped += between(latest, lease.began).saturating_sub(MAX_GAP);
            let [from, to] = [lease.began, lease.ended.unwrap_or(now)]
                .map(|time| between(run.started, time).saturating_sub(skipped));
            latest = latest.max(lease.ended.unwrap_or(now));
            length = length.max(to);
            rows.entry(lease.tasks.first().map(String::as_str).filter(|_| !lease.is_check))
                .or_default()
                .push((lease, from..to));
        }
        Self { length, leases: rows }
    }

    pub fn of_task(&self, id: &'a str) -> Bars {
        self.row(Some(id))
    }

    pub fn of_checks(&self) -> Bars {
        self.row(None)
    }

    pub fn checks(&self) -> usize {
        self.leases.get(&None).map_or(0, Vec::len)
    }

    fn row(&self, key: Option<&'a str>) -> Bars {
        let leases = self.leases.get(&key).map_or(&[][..], Vec::as_slice);
        Bars(
            leases[leases.len().saturating_sub(MAX_BARS)..]
                .iter()
                .map(|(lease, span)| self.bar(lease, span))
                .collect(),
        )
    }

    fn bar(&self, lease: &Lease, span: &Range<Duration>) -> Bar {
        let length = span.end.saturating_sub(span.start);
        let share = |part: Duration| 100.0 * part.div_duration_f64(self.length);
        let (tone, outcome) = match (lease.has_succeeded, lease.ended) {
            (Some(true), _) => ("good", if lease.is_check { "passed" } else { "finished" }),
            (Some(false), _) => ("bad", "failed"),
            (None, Some(_)) => ("idle", "stopped"),
            (None, None) => ("busy", "running"),
        };
        let what = match (lease.is_check, lease.tasks.is_empty()) {
            (true, true) => "Check of the base".to_owned(),
            (true, false) => format!("Check of {}", words::list(&lease.tasks, 5)),
            (false, _) => "Attempt".to_owned(),
        };
        let width = share(length).clamp(LEAST_WIDTH, 100.0);
        Bar {
            left: share(span.start).min(100.0 - width),
            width,
            tone,
            title: format!("{what}: {outcome}, {}", words::fine_duration(length)),
        }
    }
}
