//! When a `[[loop]]` is due. It reads no clock.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::error::{PlanError, quote};

#[derive(Clone, Debug)]
pub enum Schedule {
    Every(Duration),
    Cron {
        pattern: Box<Cron>,
        zone: TimeZone,
        /// Whether the pattern names hours of the day, and so follows the wall clock rather than elapsed time.
        has_hours: bool,
    },
}

impl Schedule {
    pub fn cron(text: &str, zone: TimeZone) -> Result<Self, PlanError> {
        let refuse = |why: String| {
            PlanError::new(
                format!("{} is not a valid cron schedule: {why}", quote(text)),
                "give the minute, hour, day, month and weekday, as in \"30 2 * * 1-5\"",
            )
        };
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let pattern =
            Box::new(parser.parse(text.trim()).map_err(|error| refuse(error.to_string()))?);
        let has_hours = text.split_whitespace().nth(1) != Some("*") && text.trim() != "@hourly";
        let schedule = Self::Cron { pattern, zone, has_hours };
        schedule
            .next_after(Timestamp::UNIX_EPOCH)
            .map(|_| schedule.clone())
            .ok_or_else(|| refuse("that date never occurs".to_owned()))
    }

    /// The next firing. A time that a clock change skips is delayed by the jump; a repeated time fires the first time.
    pub fn next_after(&self, last: Timestamp) -> Option<Timestamp> {
        let (pattern, zone) = match self {
            Self::Every(period) => return last.checked_add(*period).ok(),
            Self::Cron { pattern, zone, has_hours: false } => {
                return Some(
                    pattern
                        .find_next_occurrence(&last.to_zoned_datetime(zone.clone()), false)
                        .ok()?
                        .timestamp(),
                );
            }
            Self::Cron { pattern, zone, .. } => (pattern, zone),
        };
        // Search the wall-clock time as if it were UTC, where every time of day occurs exactly once.
        let mut wall = zone.to_datetime(last).to_zoned_datetime(TimeZone::UTC).ok()?;
        loop {
            wall = pattern.find_next_occurrence(&wall, false).ok()?;
            if let Some(next) = zone.to_timestamp(wall.datetime()).ok().filter(|next| *next > last)
            {
                return Some(next);
            }
        }
    }

    /// However many firings have been missed since `last`, one is due.
    pub fn is_due(&self, last: Timestamp, now: Timestamp) -> bool {
        self.next_after(last).is_some_and(|next| next <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The firings of a scheduler that looks each minute from `start`, and is off for the `asleep` ones.
    fn firings(cron: &str, start: &str, hours: u64, asleep: std::ops::Range<u64>) -> Vec<String> {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let (schedule, start) =
            (Schedule::cron(cron, zone.clone()).unwrap(), start.parse::<Timestamp>().unwrap());
        let (mut last, mut fired) = (start, Vec::new());
        for now in (0..hours * 60)
            .filter(|minute| !asleep.contains(minute))
            .map(|it| start + Duration::from_mins(it))
        {
            if schedule.is_due(last, now) {
                last = now;
                fired.push(now.to_zoned_datetime(zone.clone()).strftime("%d %R %Z").to_string());
            }
        }
        fired
    }

    const SPRING: &str = "2027-03-26T23:00:00Z";
    const AUTUMN: &str = "2027-10-29T22:00:00Z";

    #[test]
    fn a_change_of_the_clocks_neither_drops_nor_doubles_a_firing() {
        assert_eq!(
            firings("30 2 * * *", SPRING, 72, 0..0),
            ["27 02:30 CET", "28 03:30 CEST", "29 02:30 CEST"]
        );
        assert_eq!(
            firings("30 2 * * *", AUTUMN, 72, 0..0),
            ["30 02:30 CEST", "31 02:30 CEST", "01 02:30 CET"]
        );
        assert_eq!(firings("0 2,14 28 * *", SPRING, 72, 0..0), ["28 03:00 CEST", "28 14:00 CEST"]);
        for start in [SPRING, AUTUMN] {
            assert_eq!(firings("15 * * * *", start, 72, 0..0).len(), 72);
        }
    }

    #[test]
    fn firings_that_were_missed_run_once() {
        assert_eq!(firings("30 2 * * *", SPRING, 96, 60..3600), ["29 13:00 CEST", "30 02:30 CEST"]);
        // It wakes in the hour that is repeated.
        assert_eq!(
            firings("30 2 * * *", AUTUMN, 48, 1500..1630),
            ["30 02:30 CEST", "31 02:10 CET"]
        );
    }

    #[test]
    fn a_pattern_that_never_fires_or_has_seconds_is_refused() {
        for text in ["0 0 30 2 *", "* * * * * *", "nightly", ""] {
            assert!(Schedule::cron(text, TimeZone::UTC).is_err(), "{text}");
        }
    }
}
