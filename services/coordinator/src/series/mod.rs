//! Series: several runs with one purpose, one budget and one trace. They are a loop's rounds, or tries at one goal.
//!
//! A series is one value in the journal, and is changed only under its lock. `rounds` decides its next step from that
//! value, and `driver` takes the step. A run is stored in the same write as its place in the series, so no crash can
//! start a round twice.

mod begin;
mod contest;
mod driver;
mod progress;
mod rounds;
mod schedules;

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use withy_proto::v1::{self, SeriesEnding as Ending};
use withy_run::{Budget, Pause, RunId};
use withy_telemetry::{FinishedSpan, names};

pub use self::schedules::Schedules;
use crate::idle::Idleness;
use crate::journal::Journal;
use crate::locks::Locks;
use crate::machine::Cancellation;
use crate::owner::RunOwner;
use crate::runs::{HANDOVER_PATIENCE, Runs, RunsError};
use crate::team::Team;
use crate::wire::{parse, required};

pub struct AllSeries {
    runs: Arc<Runs>,
    journal: Journal,
    idleness: Idleness,
    team: Option<Arc<Team>>,
    locks: Locks<String>,
    /// The running series, by id. It also notifies whenever one of them has started a run.
    running: watch::Sender<HashMap<String, Running>>,
    drivers: Mutex<JoinSet<()>>,
    stopping: CancellationToken,
}

struct Running {
    /// Once it is cancelled, the series starts nothing more.
    stop: CancellationToken,
    schedule: Option<v1::ScheduleName>,
}

impl AllSeries {
    pub fn new(
        runs: Arc<Runs>,
        journal: Journal,
        idleness: Idleness,
        team: Option<Arc<Team>>,
    ) -> Self {
        Self {
            runs,
            journal,
            idleness,
            team,
            locks: Locks::default(),
            running: watch::Sender::default(),
            drivers: Mutex::default(),
            stopping: CancellationToken::new(),
        }
    }

    /// The series that a run is part of. A client can name any series in a spec, so the series must name the run too.
    pub async fn of(&self, run: &v1::Run) -> Result<Option<v1::Series>, RunsError> {
        let Some(id) = id_in(run) else { return Ok(None) };
        let series = self.journal.series(id).await?;
        Ok(series.filter(|it| it.kind.is_some() && it.runs.iter().any(|own| own.id == run.id)))
    }

    /// The series that an order for this run is meant for. An earlier round that has been retried is on its own.
    pub async fn in_control_of(&self, id: &RunId) -> Result<Option<v1::Series>, RunsError> {
        let run = self.runs.summary(id).await?.run.unwrap_or_default();
        let has_ended = !matches!(run.status(), v1::RunStatus::Running | v1::RunStatus::Paused);
        let is_open = |series: &v1::Series| {
            series.runs.iter().any(|it| it.id == run.id && it.outcome.is_none())
        };
        Ok(self.of(&run).await?.filter(|it| !rounds::is_over(it) && (has_ended || is_open(it))))
    }

    /// Adds the details from its series to a run.
    pub async fn describe(&self, mut run: v1::Run) -> Result<v1::Run, RunsError> {
        let is_running = id_in(&run).is_some_and(|id| self.is_running(id));
        let Some(series) = self.of(&run).await? else { return Ok(run) };
        if !rounds::is_over(&series) {
            run.series_budget = series.budget;
            run.set_series_status(if is_running {
                v1::RunStatus::Running
            } else {
                v1::RunStatus::Paused
            });
        }
        let is_last = series.runs.last().is_some_and(|last| last.id == run.id);
        run.conclusion = progress::conclusion(&series).filter(|_| is_last || run.contest.is_some());
        contest::describe(&series, &mut run);
        Ok(run)
    }

    /// A series as clients see it, once it has stopped or has more than `known_runs`.
    pub async fn view(
        &self,
        id: &String,
        known_runs: Option<u32>,
    ) -> Result<v1::Series, RunsError> {
        let mut changes = self.running.subscribe();
        loop {
            let lock = self.locks.lock(id).await;
            let series = view(self.load(id).await?, self.is_running(id));
            if !series.is_running || Some(series.runs.len() as u32) > known_runs {
                return Ok(series);
            }
            drop(lock);
            let _ = changes.changed().await;
        }
    }

    /// Resumes a series. Each limit that `budget` sets replaces the old one, and applies to the whole series.
    pub async fn resume(
        self: &Arc<Self>,
        id: &String,
        owner: RunOwner,
        budget: Budget,
        accepts_plans: bool,
    ) -> Result<(), RunsError> {
        if let Some(stop) = self.stop_of(id)
            && tokio::time::timeout(HANDOVER_PATIENCE, stop.cancelled()).await.is_ok()
        {
            self.wait_until(|running| !running.contains_key(id)).await;
        }
        let _lock = self.locks.lock(id).await;
        if self.is_running(id) {
            return Err(RunsError::SeriesRunning(id.clone()));
        }
        let mut series = self.load(id).await?;
        if rounds::is_over(&series) {
            return Ok(());
        }
        let limits = series.budget.get_or_insert_default();
        limits.max_tokens = budget.max_tokens.or(limits.max_tokens);
        limits.max_usd = budget.max_usd.or(limits.max_usd);
        rounds::change_terms(&mut series, |terms| terms.accepts_plans |= accepts_plans);
        if let Some(contest) = contest::of_mut(&mut series) {
            contest.accepts_plans |= accepts_plans;
        }
        series.set_ending(Ending::Unspecified);
        series.fault = None;
        series.payer = owner.account.as_ref().map(|account| account.name.clone());
        if rounds::has_open_run(&series) {
            let left = rounds::budget_left(&series);
            let share = Budget {
                max_tokens: budget.max_tokens.and(left.max_tokens),
                max_usd: budget.max_usd.and(left.max_usd),
            };
            // Resume the run first, so that a budget which it refuses is not stored.
            self.runs.resume(&last_run(&series)?, owner.clone(), share).await?;
        }
        self.journal.store_series(&series).await?;
        self.spawn_driver(&series, owner);
        Ok(())
    }

    pub async fn pause(&self, id: &String) -> Result<(), RunsError> {
        let _lock = self.locks.lock(id).await;
        let Some(stop) = self.stop_of(id) else { return Ok(()) };
        stop.cancel();
        let mut series = self.load(id).await?;
        self.runs.driven(&last_run(&series)?).inspect(|driven| driven.pause(Pause::Asked));
        if series.payer.take().is_some() {
            self.journal.store_series(&series).await?;
        }
        Ok(())
    }

    /// Cancels the run that is under way, and ends the series. It returns once both are stored.
    pub async fn end(
        &self,
        id: &String,
        ending: Ending,
        order: Cancellation,
    ) -> Result<(), RunsError> {
        let _lock = self.locks.lock(id).await;
        self.stop_of(id).inspect(CancellationToken::cancel);
        let mut series = self.load(id).await?;
        if rounds::has_open_run(&series) {
            self.runs.cancel(&last_run(&series)?, order).await?;
        }
        if !rounds::is_over(&series) {
            series.set_ending(ending);
            self.journal.store_series(&series).await?;
        }
        Ok(())
    }

    /// Removes a run. Removing a series' last run removes the series too.
    pub async fn remove_run(&self, id: &RunId) -> Result<(), RunsError> {
        let run = self.runs.summary(id).await?.run.unwrap_or_default();
        let Some(series) = self.of(&run).await? else { return self.runs.remove(id).await };
        let _lock = self.locks.lock(&series.id).await;
        if self.is_running(&series.id) {
            return Err(RunsError::SeriesRunning(series.id));
        }
        self.runs.remove(id).await?;
        if last_run(&series)? == *id {
            self.journal.remove_series(&series.id).await?;
        }
        Ok(())
    }

    /// The run that stands for the series with this id: its latest, or the try that it has chosen.
    pub async fn latest_run(&self, id: &str) -> Option<RunId> {
        let series = self.load(id).await.ok()?;
        contest::chosen(&series).map_or(last_run(&series).ok(), |run| run.parse().ok())
    }

    /// The latest run of each series that is running.
    pub async fn latest_runs(&self) -> Vec<RunId> {
        let ids = Vec::from_iter(self.running.borrow().keys().cloned());
        let mut runs = Vec::new();
        for id in ids {
            runs.extend(self.latest_run(&id).await);
        }
        runs
    }

    /// Resumes the series that a server's last coordinator was driving. One that can't be resumed stays paused.
    pub async fn restart(self: &Arc<Self>, team: &Team) {
        for series in self.journal.all_series().await.unwrap_or_default() {
            let Some(payer) = &series.payer else { continue };
            let resumed = async {
                let spec = self.runs.spec(&first_run(&series)?).await?;
                let owner = RunOwner::on_server(team, &spec, payer).await?;
                Ok::<_, Box<dyn Error>>(
                    self.resume(&series.id, owner, Budget::default(), false).await?,
                )
            };
            if let Err(error) = resumed.await {
                tracing::warn!(series = series.id, %error, "a series could not be resumed");
                let _ = self.update(&series.id, |series| series.payer = None).await;
            }
        }
    }

    /// Pauses every series and every run, waits for them, and starts no more.
    pub async fn pause_all(&self) {
        self.stopping.cancel();
        self.runs.pause_all().await;
        self.wait_until(HashMap::is_empty).await;
    }

    async fn load(&self, id: &str) -> Result<v1::Series, RunsError> {
        let series = self.journal.series(id).await?.filter(|series| series.kind.is_some());
        series.ok_or_else(|| RunsError::UnknownSeries(id.to_owned()))
    }

    /// Applies `change` to a series, and stores the result if it differs.
    async fn update(
        &self,
        id: &String,
        change: impl FnOnce(&mut v1::Series),
    ) -> Result<v1::Series, RunsError> {
        let _lock = self.locks.lock(id).await;
        let before = self.load(id).await?;
        let mut series = before.clone();
        change(&mut series);
        if series != before {
            self.journal.store_series(&series).await?;
        }
        Ok(series)
    }

    fn is_running(&self, id: &str) -> bool {
        self.running.borrow().contains_key(id)
    }

    fn stop_of(&self, id: &str) -> Option<CancellationToken> {
        self.running.borrow().get(id).map(|running| running.stop.clone())
    }

    async fn wait_until(&self, holds: impl FnMut(&HashMap<String, Running>) -> bool) {
        let _ = self.running.subscribe().wait_for(holds).await;
    }
}

/// The first run, whose settings and hook scripts the whole series uses.
pub fn first_run(series: &v1::Series) -> Result<RunId, RunsError> {
    Ok(parse(&required(series.runs.first(), "runs")?.id)?)
}

fn id_in(run: &v1::Run) -> Option<&String> {
    run.round.as_ref().map(|round| &round.loop_id).or(run.contest.as_ref())
}

pub fn last_run(series: &v1::Series) -> Result<RunId, RunsError> {
    Ok(parse(&required(series.runs.last(), "runs")?.id)?)
}

/// The span over all of a series' runs, up to now.
pub fn span(series: &v1::Series) -> Result<FinishedSpan, RunsError> {
    let usd: f64 = rounds::outcomes(series).flat_map(|it| it.usage).map(|it| it.known_usd).sum();
    let has_failed = rounds::is_over(series) && series.ending() != Ending::Success;
    Ok(FinishedSpan {
        name: format!(
            "{} {}",
            names::INVOKE_WORKFLOW,
            contest::of(series).map_or("loop", |_| "best-of")
        ),
        context: parse(&series.traceparent)?,
        parent: series.caller_span.as_deref().map(parse).transpose()?,
        start: SystemTime::UNIX_EPOCH + Duration::from_millis(series.started_ms),
        end: SystemTime::now(),
        attributes: vec![(names::RUN_ID, series.id.as_str().into()), (names::COST, usd.into())],
        error_type: has_failed.then_some("goal_not_reached"),
    })
}

fn view(mut series: v1::Series, is_running: bool) -> v1::Series {
    rounds::change_terms(&mut series, |terms| terms.until_tests.clear());
    if let Some(contest) = contest::of_mut(&mut series) {
        contest.specs.clear();
    }
    v1::Series {
        is_running,
        reason: progress::conclusion(&series).or(series.fault.clone()),
        progress: progress::page(&series),
        ..series
    }
}
