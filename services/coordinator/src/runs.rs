//! Finds runs, and starts a driver for each one that is started or resumed.
//!
//! Whoever replays a run, or writes to its journal without being its driver, holds that run's lock. A store's lock is taken after
//! a run's. The table of drivers is never locked across an `await`.

mod cancel;
mod checks;
mod disk;
mod error;
mod reading;
mod restart;
mod steering;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::sync::RwLock;
use tokio::task::JoinSet;
use withy_git::{ObjectId, RepositoryId};
use withy_proto::v1;
use withy_run::{Budget, RunId, Spec};
use withy_telemetry::{FinishedSpan, Settings, SpanId, TraceId, TraceParent};

pub use self::error::RunsError;
use crate::driver::{self, Driven, Passes, Services, Tracer};
use crate::idle::Idleness;
use crate::journal::{Journal, Log, Replay};
use crate::launcher::Launcher;
use crate::locks::{Guard, Locks};
use crate::machine::{Input, Run, Start};
use crate::owner::RunOwner;
use crate::store::Store;
use crate::{Home, transcript};

/// How long `resume` waits to learn that the run's last client has gone.
pub const HANDOVER_PATIENCE: Duration = Duration::from_secs(1);

pub struct Runs {
    pub home: Home,
    pub journal: Journal,
    pub launcher: Arc<Launcher>,
    passes: Arc<Passes>,
    idleness: Idleness,
    /// Cached summaries of the ended runs that have been listed. Replaying a run removes its entry.
    summaries: Mutex<HashMap<RunId, Arc<v1::RunSummary>>>,
    table: Mutex<Table>,
    run_locks: Locks<RunId>,
    store_locks: Locks<RepositoryId>,
}

/// The runs that are in memory.
#[derive(Default)]
struct Table {
    driven: HashMap<RunId, Arc<Driven>>,
    drivers: JoinSet<()>,
    /// The latest runs that were replayed to be read, newest first. A dashboard asks for its run every second.
    cached: VecDeque<(RunId, Arc<RwLock<Run>>)>,
    is_stopping: bool,
}

impl Runs {
    pub fn new(
        home: Home,
        journal: Journal,
        launcher: Arc<Launcher>,
        passes: Arc<Passes>,
        idleness: Idleness,
    ) -> Self {
        Self {
            home,
            journal,
            launcher,
            passes,
            idleness,
            table: Mutex::default(),
            summaries: Mutex::default(),
            run_locks: Locks::default(),
            store_locks: Locks::default(),
        }
    }

    /// Starts a run. `series` is its series, which already lists the run. Both are stored, or neither.
    pub async fn start(
        &self,
        spec: Arc<Spec>,
        run_owner: RunOwner,
        series: Option<&v1::Series>,
    ) -> Result<Arc<Driven>, RunsError> {
        let _run_lock = self.lock_to_change(&spec.id).await?;
        if self.journal.replay(&spec.id).await?.is_some() {
            return Err(RunsError::Exists(spec.id.clone()));
        }
        let plan = &spec.plan;
        run_owner.check_models(plan, plan.needed_models(), plan.settings().budget)?;
        // Until the run is stored, nothing else keeps the store from being removed as unused.
        let (base_tree, _store_lock) = self.prepare(&spec).await?;

        let (trace, caller) = match series.and_then(|it| it.traceparent.parse().ok()) {
            Some(parent) => {
                (TraceParent { span_id: SpanId::random(), ..parent }, Some(parent.span_id))
            }
            None => new_trace(&run_owner),
        };
        let start = Start { spec, trace, base_tree, caller };
        let now = SystemTime::now();
        let log = self.journal.begin(&start, series, now).await?;
        self.drive(Run::new(start, now), log, run_owner)
    }

    /// Resumes a paused run. Returns `None` if it has ended.
    pub async fn resume(
        &self,
        id: &RunId,
        run_owner: RunOwner,
        budget: Budget,
    ) -> Result<Option<Arc<Driven>>, RunsError> {
        if let Some(driven) = self.driven(id)
            && tokio::time::timeout(HANDOVER_PATIENCE, driven.winding_down()).await.is_ok()
        {
            driven.finished().await;
        }
        let _lock = self.lock_to_change(id).await?;
        let Replay { mut run, mut log, last_at } = self.replay(id).await?;
        if run.status.has_ended() {
            return Ok(None);
        }
        let plan = &run.spec.plan;
        let unfinished = run.tasks.iter().filter(|task| !task.status.has_ended());
        let models = unfinished
            .flat_map(|task| plan.models_for(&task.planned))
            .chain(plan.supervisor_models());
        run_owner.check_models(plan, models, run.budgets.needing_prices(plan, budget))?;
        self.check_base(&run.spec).await?;
        self.check_store(&run).await?;
        for task in run.leases.jobs().filter_map(|job| job.purpose.task()) {
            let path = self.home.transcript(id, &run.planned(task).id);
            if let Some(cause) = transcript::is_newer(&path).await {
                return Err(RunsError::NewerTranscript { path, cause });
            }
        }
        drop(self.prepare(&run.spec).await?);
        step(&mut run, &mut log, Input::Interrupted, last_at).await?;
        step(&mut run, &mut log, Input::Rebudget(budget), SystemTime::now()).await?;
        self.drive(run, log, run_owner).map(Some)
    }

    /// The tree of a spec's base, which need not have a run yet.
    pub async fn base_tree(&self, spec: Spec) -> Result<ObjectId, RunsError> {
        let _lock = self.store_locks.lock(&spec.repository.id).await;
        Ok(Store::new(&self.home, spec.into()).prepare().await?)
    }

    pub async fn check_health(&self) -> Vec<(&'static str, String)> {
        crate::health::check(&self.home, &self.launcher, &self.passes).await
    }

    /// Stores a span with a run's spans and sends it to the owner's collector, unless that has been done.
    pub async fn record_span(
        &self,
        id: &RunId,
        span: FinishedSpan,
        run_owner: RunOwner,
    ) -> Result<(), RunsError> {
        let (tracer, _) =
            Tracer::start(&*self.get(id).await?.read().await, &self.services(run_owner));
        // An export warning is ignored, since the run has already warned about its collector.
        if !tracer.has(span.context.span_id).await {
            tracer.finish(span).await;
        }
        Ok(())
    }

    /// Exports the last spans of a run that has ended with no driver.
    pub async fn close_trace(&self, id: &RunId, run_owner: RunOwner) -> Result<(), RunsError> {
        let run = self.get(id).await?;
        let Ok(_lock) = self.lock(id).await else { return Ok(()) };
        let run = run.read().await;
        let (tracer, _) = Tracer::start(&run, &self.services(run_owner));
        if run.status.has_ended() && !tracer.has(run.trace.span_id).await {
            tracer.catch_up(&run).await;
            tracer.finish_run(&run).await;
        }
        Ok(())
    }

    /// As `driven`, but it waits for a start or a resume that is under way.
    pub async fn await_driven(&self, id: &RunId) -> Option<Arc<Driven>> {
        self.lock(id).await.err()
    }

    /// The run's driver, if it has one.
    pub fn driven(&self, id: &RunId) -> Option<Arc<Driven>> {
        self.table().driven.get(id).cloned()
    }

    /// The drivers of all runs that have one.
    pub fn all_driven(&self) -> Vec<Arc<Driven>> {
        self.table().driven.values().cloned().collect()
    }

    pub fn is_stopping(&self) -> bool {
        self.table().is_stopping
    }

    /// Pauses every run, waits for them, and starts no more.
    pub async fn pause_all(&self) {
        let mut drivers = {
            let mut table = self.table();
            table.is_stopping = true;
            table.driven.values().for_each(|driven| driven.stop_with_coordinator());
            std::mem::take(&mut table.drivers)
        };
        while drivers.join_next().await.is_some() {}
    }

    /// The table, without the drivers that have finished.
    fn table(&self) -> MutexGuard<'_, Table> {
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        table.driven.retain(|_, driven| driven.end().is_none());
        while table.drivers.try_join_next().is_some() {}
        table
    }

    fn summaries(&self) -> MutexGuard<'_, HashMap<RunId, Arc<v1::RunSummary>>> {
        self.summaries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks a run that has no driver, or returns its driver as the error.
    async fn lock(&self, id: &RunId) -> Result<Guard, Arc<Driven>> {
        let lock = self.run_locks.lock(id).await;
        self.driven(id).map_or(Ok(lock), Err)
    }

    async fn lock_to_change(&self, id: &RunId) -> Result<Guard, RunsError> {
        let lock = self.lock(id).await;
        if self.is_stopping() {
            return Err(RunsError::Stopping);
        }
        lock.map_err(|_| RunsError::Running(id.clone()))
    }

    /// The caller holds the run's lock, since this may write to its journal.
    async fn replay(&self, id: &RunId) -> Result<Replay, RunsError> {
        self.table().cached.retain(|(cached, _)| cached != id);
        self.summaries().remove(id);
        let replay = self.journal.replay(id).await?;
        let mut replay = replay.ok_or_else(|| RunsError::Unknown(id.to_string()))?;
        cancel::catch_up(&self.home, &mut replay).await?;
        Ok(replay)
    }

    /// Makes a run's folder and its store. Returns the base's tree, and the store's lock.
    async fn prepare(&self, spec: &Arc<Spec>) -> Result<(ObjectId, Guard), RunsError> {
        tokio::fs::create_dir_all(self.home.transcripts(&spec.id))
            .await
            .map_err(RunsError::Folder)?;
        let lock = self.store_locks.lock(&spec.repository.id).await;
        Ok((Store::new(&self.home, spec.clone()).prepare().await?, lock))
    }

    fn services(&self, run_owner: RunOwner) -> Services {
        Services {
            home: self.home.clone(),
            launcher: self.launcher.clone(),
            passes: self.passes.clone(),
            run_owner,
        }
    }

    /// If the coordinator has begun to stop, the run gets no driver, and so reads as paused.
    fn drive(&self, run: Run, log: Log, run_owner: RunOwner) -> Result<Arc<Driven>, RunsError> {
        let mut table = self.table();
        if table.is_stopping {
            return Err(RunsError::Stopping);
        }
        let id = run.spec.id.clone();
        let (driven, driver) = driver::new(run, log, self.services(run_owner));
        let busy = self.idleness.busy();
        table.drivers.spawn(async move {
            driver.await;
            drop(busy);
        });
        table.driven.insert(id, driven.clone());
        Ok(driven)
    }
}

/// A new root span, and the client's span that it is under, if the client has one.
pub fn new_trace(run_owner: &RunOwner) -> (TraceParent, Option<SpanId>) {
    let (tracing, _) = Settings::from_env(|name| run_owner.inputs.variable(name));
    let trace_id = tracing.caller().map_or_else(TraceId::random, |caller| caller.trace_id);
    let root =
        TraceParent { trace_id, span_id: SpanId::random(), sampled: tracing.samples(trace_id) };
    (root, tracing.caller().map(|caller| caller.span_id))
}

/// Gives an input to a run that has no driver, and stores what follows from it.
async fn step(run: &mut Run, log: &mut Log, input: Input, at: SystemTime) -> Result<(), RunsError> {
    let events = run.step(input, at).events;
    Ok(log.append(&events, run, at).await?)
}
