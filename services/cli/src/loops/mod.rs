//! Starts a loop, and watches its rounds. The coordinator drives it, so it goes on if this process is killed.

pub mod contest;
mod result;

use std::time::Duration;

use withy_checkout::launch::{Request, Spec, command_in};
use withy_checkout::{Repository, series};
use withy_proto::v1;
use withy_run::Budget;

pub use self::result::Stopped;
use crate::client::{self, Attachment, Client};
use crate::control::ResumeFlags;
use crate::error::{Error, Exit, Result};
use crate::follow::{Follower, is_interactive, listen_for_signals};
use crate::lookup::{self, Found};
use crate::terminal::{self, Tone};
use crate::view::Run;
use crate::{control, start};

pub const DEFAULT_ROUNDS: u32 = 5;

/// Starts a loop for the request's goal. It has no rounds if the goal is already met, or if `interrupt` comes first.
pub async fn start(
    repository: &Repository,
    request: Request,
    mut terms: v1::Loop,
    max_time: Option<Duration>,
    interrupt: impl Future<Output = ()>,
) -> Result<(Client, Spec, v1::Series)> {
    terms.until = terms.until.map(|until| command_in(&repository.folder, &until));
    let spec = start::prepare(repository, request).await?;
    let client = start::connect(repository, &spec).await?;
    let is_check_too = terms.until.is_some() && terms.until == spec.plan.settings().check;
    let asked = v1::Series {
        max_time_ms: max_time.map(|time| time.as_millis().try_into().unwrap_or(u64::MAX)),
        kind: Some(v1::series::Kind::Loop(terms)),
        ..Default::default()
    };
    let reconnect = async { client::connect(&repository.home().ok()?).await.ok() };
    let series = spec.start_series(&client, repository, asked, interrupt, reconnect).await?;
    if series.runs.is_empty() {
        // There is no run to show the warnings, and one of them may explain why the goal seems to be met.
        spec.warnings.iter().for_each(terminal::warn);
    } else if is_check_too {
        terminal::warn(
            "--until is also the check, so no work can land until one round reaches the whole goal: give a less \
             strict --check",
        );
    }
    Ok((client, spec, series))
}

/// The loop that a command on `found` applies to, if any. A round that was retried after it had ended is a run of its own.
pub async fn find(found: &mut Found) -> Result<Option<v1::Series>> {
    let home = lookup::home(found.repository.as_ref())?;
    let Some(series) = series::of(&found.client, &home, &found.run).await? else { return Ok(None) };
    // Reload the run: `series::of` may have just converted a loop of format 1 to a series.
    found.run = found.client.run(None, &found.run.id).await?;
    let run = &found.run;
    let is_open = run.series_status.is_some()
        && series.runs.iter().any(|round| round.id == run.id && round.outcome.is_none());
    Ok((is_open || run.status.has_ended()).then_some(series))
}

/// Resumes a loop, with a budget that covers all of its rounds. A loop that is already running is only joined.
pub async fn resume(
    mut found: Found,
    series: &v1::Series,
    flags: ResumeFlags,
    yes: bool,
) -> Result<Exit> {
    let Found { client, repository, .. } = &found;
    let budget = flags.budget.into();
    let round = latest_round(client, series).await?;
    if flags.detach && !yes && round.awaits_approval() {
        return Err(Error::new(format!("the plan of run {} waits to be accepted", round.id))
            .hint("add --yes, or leave out --detach to see it"));
    }
    if round.series_status.is_some()
        && (!series.is_running || budget != Budget::default() || yes || flags.accept_known_failures)
    {
        let inputs = control::inputs(repository.as_ref(), &round, flags.trust).await?;
        flags.prepare(client, &round).await?;
        control::accept_plan(client, &round, yes).await?;
        client.resume_series(&round, inputs.to_wire(), budget, yes).await?;
    }
    found.run = latest_round(client, series).await?;
    if flags.detach && found.run.series_status.is_some() {
        return control::show_detached(&found.run, flags.json);
    }
    watch(&found, flags.json).await
}

/// Watches the loop that `found` is a round of, until it stops, and prints the result. Ctrl-C or SIGTERM pauses it.
pub async fn watch(found: &Found, as_json: bool) -> Result<Exit> {
    let Found { client, run, .. } = found;
    let mut signals = listen_for_signals()?;
    let mut is_interrupted = false;
    let mut known_rounds = 0;
    loop {
        let series = tokio::select! {
            biased;
            () = signals.next() => {
                if std::mem::replace(&mut is_interrupted, true) {
                    let cause = "exited without waiting for the loop to pause";
                    return Err(Error::resumable(&run.id, cause).with_exit(Exit::Interrupted));
                }
                client.pause(run).await.map_err(|error| Error::resumable(&run.id, error))?;
                continue;
            }
            series = client.await_series(run, known_rounds) => series,
        };
        let series = series.map_err(|error| Error::resumable(&run.id, error))?;
        if series.runs.len() == known_rounds {
            if run.contest.is_some() {
                return contest::show(found, &series, is_interrupted, as_json).await;
            }
            let stopped = Stopped::fetch(client, found.repository.as_ref(), series).await?;
            return stopped.show(is_interrupted, as_json);
        }
        known_rounds = series.runs.len();
        let round = latest_round(client, &series)
            .await
            .map_err(|error| Error::resumable(&run.id, error.cause()))?;
        if !round.status.has_ended() {
            watch_round(found, &series, &round, as_json).await?;
        }
    }
}

async fn watch_round(found: &Found, series: &v1::Series, round: &Run, as_json: bool) -> Result<()> {
    let client = &found.client;
    let repository = found.repository.as_ref();
    if let Some(v1::series::Kind::Loop(terms)) = &series.kind {
        terminal::note_line(
            Tone::Strong,
            &format!("Round {} of at most {}", series.runs.len(), terms.max_rounds),
        );
    }
    if let Some(v1::series::Kind::Contest(contest)) = &series.kind {
        let is_try = series.runs.len() <= contest.count as usize;
        terminal::note_line(
            Tone::Strong,
            &if is_try {
                format!("Try {} of {}", series.runs.len(), contest.count)
            } else {
                "Comparing the best tries".to_owned()
            },
        );
    }
    // Ignore a failure: the progress file is written again with the result, and an error is reported then.
    if round.round.is_some() {
        let _ = series::write_progress(&lookup::home(repository)?, series);
    }
    let is_interactive = is_interactive(as_json);
    let mut follower = Follower::of(found, Attachment::Viewer { is_interactive });
    // Tries are fetched together at the end, and the run that compares them has nothing to fetch.
    follower.repository.take_if(|_| round.contest.is_some());
    let open = async {
        client
            .watch(round, is_interactive)
            .await
            .map_err(|error| Error::resumable(&round.id, error))
    };
    let stopped = follower.follow(&round.id, open).await?;
    if is_interactive && stopped.run.awaits_approval() {
        let inputs = &control::inputs(repository, round, false).await?;
        follower.settle_plan(stopped, inputs, false).await?;
    }
    Ok(())
}

pub async fn latest_round(client: &Client, series: &v1::Series) -> Result<Run> {
    Ok(client.run(None, series.runs.last().map_or(&series.id, |run| &run.id)).await?)
}

/// Warns if the run is not its loop's latest round: it lacks the later rounds' work, which is seldom what the user wants.
pub async fn warn_of_later_rounds(Found { client, run, .. }: &Found) -> Result<()> {
    let series = client.series(run).await?;
    if let Some((series, round)) = series.zip(run.round.as_ref())
        && series.runs.last().is_some_and(|last| last.id != run.id)
    {
        terminal::warn(format!(
            "run {} is only round {} of {}: for the latest round, use the loop's id, {}",
            run.id,
            round.number,
            series.runs.len(),
            series.id
        ));
    }
    Ok(())
}
