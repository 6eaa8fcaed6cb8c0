//! Migrates a format 1 loop, which its client drove and kept in `loops/ID/loop.json`, to the coordinator.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::time::Duration;

use serde::Deserialize;
use withy_client::view::Run;
use withy_client::{Client, ClientError};
use withy_home::Home;
use withy_proto::v1::{self, SeriesEnding};

use crate::error::{Error, Result};
use crate::inputs::LaunchRecord;

/// The content of `loop.json`: what the rounds' own runs do not record.
#[derive(Deserialize)]
struct Record {
    id: String,
    brief: Brief,
    rounds: Vec<Round>,
    open: String,
    elapsed: Duration,
    ending: Option<String>,
}

#[derive(Deserialize)]
struct Brief {
    until: Option<String>,
    max_rounds: u32,
    max_time: Option<Duration>,
    accepts_plans: bool,
    schedule: Option<String>,
    flags: Flags,
}

#[derive(Deserialize)]
struct Flags {
    budget: Budget,
}

#[derive(Deserialize)]
struct Budget {
    max_tokens: Option<u64>,
    max_usd: Option<f64>,
}

#[derive(Deserialize)]
struct Round {
    run: String,
    result: Option<RoundResult>,
}

#[derive(Deserialize)]
struct RoundResult {
    holds: Option<bool>,
}

/// Migrates the run's loop. It does nothing if this machine has no record of it, or a format 1 client is still driving it.
pub async fn adopt(client: &Client, home: &Home, run: &Run) -> Result<()> {
    let Some(round) = &run.round else { return Ok(()) };
    let folder = super::folder(home, &round.loop_id);
    let path = folder.join("loop.json");
    let Some(_lock) = File::open(&folder).ok().filter(|lock| lock.try_lock().is_ok()) else {
        return Ok(());
    };
    let seconds = fs::read_to_string(folder.join("seconds")).unwrap_or_default();
    let mut series = match fs::read(&path).and_then(|text| Ok(decode(&text, &seconds)?)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        read => read.map_err(Error::file("read", &path))?,
    };
    // Drop the rounds that never started: each was recorded before its start.
    for round in std::mem::take(&mut series.runs) {
        if !matches!(client.run(None, &round.id).await, Err(ClientError::NotFound(_))) {
            series.runs.push(round);
        }
    }
    LaunchRecord::of(home, run)?.write(home, &series.id)?;
    client.adopt_loop(series).await?;
    fs::remove_file(&path).map_err(Error::file("remove", &path))
}

/// `seconds` is the text of the elapsed-time file, which was updated more often than the record.
fn decode(text: &[u8], seconds: &str) -> serde_json::Result<v1::Series> {
    let Record { id, brief, rounds, open, elapsed, ending } = serde_json::from_slice(text)?;
    let Brief { until, max_rounds, max_time, accepts_plans, schedule, flags } = brief;
    let run = |round: Round| v1::SeriesRun {
        id: round.run,
        outcome: None,
        holds: round.result.and_then(|it| it.holds),
    };
    let ending = ending.and_then(|name| {
        SeriesEnding::from_str_name(&format!("SERIES_ENDING_{}", name.to_uppercase()))
    });
    let schedule = schedule.map(|name| v1::ScheduleName { name, checkout: String::new() });
    Ok(v1::Series {
        id,
        runs: rounds.into_iter().map(run).collect(),
        budget: Some(v1::Budget {
            max_tokens: flags.budget.max_tokens,
            max_usd: flags.budget.max_usd,
        }),
        max_time_ms: max_time.map(|time| time.as_millis() as u64),
        elapsed_ms: elapsed.max(Duration::from_secs(seconds.parse().unwrap_or(0))).as_millis()
            as u64,
        ending: ending.unwrap_or_default().into(),
        kind: Some(v1::series::Kind::Loop(v1::Loop {
            until_tests: Vec::new(),
            until,
            max_rounds,
            accepts_plans,
            schedule,
            open,
        })),
        ..Default::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_keeps_its_limits_its_verdicts_and_its_ending() {
        let text = r#"{"version":1,"id":"abcd","brief":{"goal":"Lint","until":"lint","max_rounds":4,
            "max_time":{"secs":60,"nanos":0},"accepts_plans":true,"schedule":"nightly",
            "flags":{"model":null,"budget":{"max_tokens":9000,"max_usd":null}}},"origin":null,
            "rounds":[{"run":"one1","result":{"head":"","holds":false}},{"run":"two2","result":null}],
            "open":"It fails.","elapsed":{"secs":3,"nanos":0},"ending":"no_progress"}"#;

        let series = decode(text.as_bytes(), "7").unwrap();

        assert_eq!((series.max_time_ms, series.elapsed_ms), (Some(60_000), 7000));
        assert_eq!(series.budget, Some(v1::Budget { max_tokens: Some(9000), max_usd: None }));
        assert_eq!(series.ending(), SeriesEnding::NoProgress);
        assert_eq!(Vec::from_iter(series.runs.iter().map(|run| run.holds)), [Some(false), None]);
        let Some(v1::series::Kind::Loop(terms)) = series.kind else { panic!("it is no loop") };
        assert_eq!((terms.until.as_deref(), terms.max_rounds), (Some("lint"), 4));
        assert_eq!(terms.schedule.unwrap().name, "nightly");
    }
}
