//! Finds runs, and starts a driver for each one that is to go on.

mod cancel;
mod disk;
mod restart;
mod resting;
mod steering;

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{Mutex, RwLock};
use tokio::task::JoinSet;
use withy_git::{GitError, ObjectId, Refs, RepositoryId};
use withy_model::EndpointError;
use withy_proto::v1;
use withy_run::{Budget, ModelName, Plan};
use withy_telemetry::{Settings, SpanId, TraceId, TraceParent};

use self::resting::Resting;
use crate::Home;

use crate::driver::lone_check::{self, Finding};
use crate::driver::{self, Check, Driven, Passes, RunOwner, Services};
use crate::idle::Idleness;
use crate::journal::{Journal, JournalError, Log, Replay};
use crate::launcher::Launcher;
use crate::machine::{Input, Run, Start};
use crate::providers::Access;
use crate::spec::{RunId, Spec};
use crate::store::Store;
use crate::team::Account;
use crate::wire::view;
use crate::{kill_marker, text, transcript};

/// How long `resume` waits to learn that the run's last client has gone.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum RunsError {
    #[error("there is no run yet")]
    NoRuns,
    #[error("there is no run `{}`", text::one_line(.0, 64))]
    Unknown(String),
    #[error("`{prefix}` is the start of several runs: {}", text::list(runs.iter().map(RunId::as_str)))]
    Ambiguous { prefix: String, runs: Vec<RunId> },
    #[error("there is already a run {0}")]
    Exists(RunId),
    #[error("run {0} is still running; `withy attach {0}` watches it")]
    Running(RunId),
    #[error("{0} has no price in this run, so a limit in dollars can't be kept: use --max-tokens")]
    NoPrice(String),
    #[error(
        "{0} has no price on this server, so your token's monthly limit can't be kept: have its operator add one"
    )]
    NoMonthlyPrice(String),
    #[error(
        "the base of run {}, {}, is gone from {}: the repository was moved, cloned anew or garbage-collected",
        .0.id, .0.base, .0.repository.root.display()
    )]
    BaseGone(Arc<Spec>),
    #[error("run {0} has no check")]
    NoCheck(RunId),
    #[error("the check could not be run: {0}")]
    NoVerdict(String),
    #[error(transparent)]
    Refused(#[from] crate::machine::Refusal),
    #[error(transparent)]
    Model(#[from] EndpointError),
    #[error(
        "commits of run {run} are missing from its store, {}: put the store back, or start a new run; \
         its worktrees in {} may still have the files",
        store.display(),
        worktrees.display()
    )]
    StoreDamaged { run: RunId, store: PathBuf, worktrees: PathBuf },
    #[error("{}: {cause}", path.display())]
    NewerTranscript { path: PathBuf, cause: String },
    #[error("the coordinator is stopping")]
    Stopping,
    #[error("could not make the run's folder: {0}")]
    Folder(io::Error),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Journal(#[from] JournalError),
}

pub struct Runs {
    pub home: Home,
    journal: Journal,
    launcher: Arc<Launcher>,
    passes: Arc<Passes>,
    idleness: Idleness,
    drivers: Mutex<Drivers>,
    /// What each scheduler's last check of health found, and until when that stands.
    pub alerts: Mutex<HashMap<String, (SystemTime, Vec<v1::Alert>)>>,
}

#[derive(Default)]
struct Drivers {
    runs: HashMap<RunId, Arc<Driven>>,
    tasks: JoinSet<()>,
    is_stopping: bool,
    resting: Resting,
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
            drivers: Mutex::default(),
            alerts: Mutex::default(),
        }
    }

    pub async fn start(
        &self,
        spec: Arc<Spec>,
        run_owner: RunOwner,
    ) -> Result<Arc<Driven>, RunsError> {
        let mut drivers = self.drivers.lock().await;
        drivers.admit()?;
        if self.journal.replay(&spec.id).await?.is_some() {
            return Err(RunsError::Exists(spec.id.clone()));
        }
        let plan = &spec.plan;
        check_models(plan, plan.needed_models(), &run_owner, plan.settings().budget)?;
        let base_tree = self.prepare(&spec).await?;

        let (tracing, _) = Settings::from_env(|name| run_owner.belongings.variable(name));
        let trace_id = tracing.caller().map_or_else(TraceId::random, |caller| caller.trace_id);
        let trace =
            TraceParent { trace_id, span_id: SpanId::random(), sampled: tracing.samples(trace_id) };
        let (start, now) = (
            Start { spec, trace, base_tree, caller: tracing.caller().map(|caller| caller.span_id) },
            SystemTime::now(),
        );
        let log = self.journal.begin(&start, now).await?;
        Ok(self.drive(&mut drivers, Run::new(start, now), log, self.services(run_owner)))
    }

    /// Goes on with a paused run. Gives nothing if it has ended.
    pub async fn resume(
        &self,
        id: &RunId,
        run_owner: RunOwner,
        budget: Budget,
    ) -> Result<Option<Arc<Driven>>, RunsError> {
        if let Some(driven) = self.driven(id).await
            && tokio::time::timeout(HANDOVER_PATIENCE, driven.winding_down()).await.is_ok()
        {
            driven.finished().await;
        }
        let mut drivers = self.drivers.lock().await;
        drivers.admit()?;
        if drivers.runs.contains_key(id) {
            return Err(RunsError::Running(id.clone()));
        }
        let Replay { mut run, mut log, last_at } = self.replay(&mut drivers, id).await?;
        if run.status.has_ended() {
            return Ok(None);
        }
        let (plan, unfinished) =
            (&run.spec.plan, run.tasks.iter().filter(|task| !task.status.has_ended()));
        let models = unfinished
            .flat_map(|task| plan.models_for(&task.planned))
            .chain(plan.supervisor_models());
        check_models(plan, models, &run_owner, run.needing_prices(budget))?;
        self.check_base(&run.spec).await?;
        self.check_store(&run).await?;
        for task in run.jobs.values().filter_map(|job| job.purpose.task()) {
            let path = self.home.transcript(id, &run.planned(task).id);
            if let Some(cause) = transcript::is_newer(&path).await {
                return Err(RunsError::NewerTranscript { path, cause });
            }
        }
        self.prepare(&run.spec).await?;
        log.append(&run.step(Input::Interrupted, last_at).events, last_at).await?;
        let now = SystemTime::now();
        log.append(&run.step(Input::Rebudget(budget), now).events, now).await?;
        Ok(Some(self.drive(&mut drivers, run, log, self.services(run_owner))))
    }

    /// A run as it stands. One that a dead coordinator left running reads as paused.
    pub async fn get(&self, id: &RunId) -> Result<Arc<RwLock<Run>>, RunsError> {
        let mut drivers = self.drivers.lock().await;
        drivers.forget_finished();
        if let Some(driven) = drivers.runs.get(id) {
            return Ok(driven.run.clone());
        }
        if let Some(run) = drivers.resting.whole(id).filter(|_| !self.is_marked(id)) {
            return Ok(run);
        }
        let Replay { mut run, last_at, .. } = self.replay(&mut drivers, id).await?;
        crate::unreported::show(&mut run, &self.home).await;
        run.step(Input::Interrupted, last_at);
        Ok(drivers.resting.keep(run))
    }

    /// A run as a list shows it.
    pub async fn outline(&self, id: &RunId) -> Result<v1::Run, RunsError> {
        if let Some(outline) =
            self.drivers.lock().await.resting.outline(id).filter(|_| !self.is_marked(id))
        {
            return Ok(outline);
        }
        Ok(view::outline(&*self.get(id).await?.read().await))
    }

    /// Runs a run's check on any commit, with these refs in place of its own.
    pub async fn check(
        &self,
        id: &RunId,
        commit: ObjectId,
        refs: Option<Refs>,
        run_owner: RunOwner,
    ) -> Result<Finding, RunsError> {
        let run = self.get(id).await?;
        let mut spec = Spec::clone(&run.read().await.spec);
        spec.repository.refs = refs.unwrap_or(spec.repository.refs);
        if spec.plan.settings().check.is_none() {
            return Err(RunsError::NoCheck(id.clone()));
        }
        lone_check::check(&run, commit, (spec.into(), Check::Lone), self.services(run_owner))
            .await
            .map_err(RunsError::NoVerdict)
    }

    /// Runs a spec's check on its base, or tries its `filters` there, and leaves nothing behind.
    pub async fn check_spec(
        &self,
        spec: Arc<Spec>,
        filters: Vec<String>,
        run_owner: RunOwner,
    ) -> Result<Finding, RunsError> {
        struct Scratch(PathBuf);
        impl Drop for Scratch {
            fn drop(&mut self) {
                let _ = std::fs::remove_dir_all(&self.0);
            }
        }
        // A name of its own, so that no run's folder can be taken for its scratch.
        let id = format!("check{:x}", fastrand::u64(..)).parse().expect("it is letters and digits");
        let spec = Arc::new(Spec { id, ..Spec::clone(&spec) });
        if spec.plan.settings().check.is_none() && filters.is_empty() {
            return Err(RunsError::NoCheck(spec.id.clone()));
        }
        let check = if filters.is_empty() { Check::Lone } else { Check::Filters(filters) };
        let _scratch = Scratch(self.home.run_folder(&spec.id));
        let trace =
            TraceParent { trace_id: TraceId::random(), span_id: SpanId::random(), sampled: false };
        let start = Start {
            base_tree: self.prepare(&spec).await?,
            spec: spec.clone(),
            trace,
            caller: None,
        };
        let run = Arc::new(RwLock::new(Run::new(start, SystemTime::now())));
        let verdict = lone_check::check(
            &run,
            spec.base.clone(),
            (spec.clone(), check),
            self.services(run_owner),
        )
        .await;
        self.remove_refs(&spec).await?;
        verdict.map_err(RunsError::NoVerdict)
    }

    pub async fn check_health(&self) -> Vec<(&'static str, String)> {
        crate::health::check(&self.home, &self.launcher, &self.passes).await
    }

    /// The run's driver, if it has one.
    pub async fn driven(&self, id: &RunId) -> Option<Arc<Driven>> {
        self.drivers.lock().await.runs.get(id).cloned()
    }

    /// The drivers of all runs that have one.
    pub async fn all_driven(&self) -> Vec<Arc<Driven>> {
        let mut drivers = self.drivers.lock().await;
        drivers.forget_finished();
        drivers.runs.values().cloned().collect()
    }

    /// The runs of one repository, or of all, newest first.
    pub async fn list(&self, repository: Option<&RepositoryId>) -> Result<Vec<RunId>, RunsError> {
        Ok(self.journal.runs(repository).await?)
    }

    pub async fn is_stopping(&self) -> bool {
        self.drivers.lock().await.is_stopping
    }

    /// Pauses every run, waits for them, and starts no more.
    pub async fn pause_all(&self) {
        let mut tasks = {
            let mut drivers = self.drivers.lock().await;
            drivers.is_stopping = true;
            drivers.runs.values().for_each(|driven| driven.stop_with_coordinator());
            std::mem::take(&mut drivers.tasks)
        };
        while tasks.join_next().await.is_some() {}
    }

    /// Only for a run with no driver, and under the lock on the drivers, since it or its caller may write to the journal.
    async fn replay(&self, drivers: &mut Drivers, id: &RunId) -> Result<Replay, RunsError> {
        drivers.resting.forget(id);
        let replay = self.journal.replay(id).await?;
        let mut replay = replay.ok_or_else(|| RunsError::Unknown(id.to_string()))?;
        cancel::catch_up(&self.home, &mut replay).await?;
        Ok(replay)
    }

    /// Whether a kill has been ordered that the journal does not have yet.
    fn is_marked(&self, id: &RunId) -> bool {
        kill_marker::path(&self.home, id).exists()
    }

    /// Gives the base's tree.
    async fn prepare(&self, spec: &Arc<Spec>) -> Result<ObjectId, RunsError> {
        tokio::fs::create_dir_all(self.home.transcripts(&spec.id))
            .await
            .map_err(RunsError::Folder)?;
        Ok(Store::new(&self.home, spec.clone()).prepare().await?)
    }

    fn services(&self, run_owner: RunOwner) -> Services {
        Services {
            home: self.home.clone(),
            launcher: self.launcher.clone(),
            passes: self.passes.clone(),
            run_owner,
        }
    }

    fn drive(&self, drivers: &mut Drivers, run: Run, log: Log, services: Services) -> Arc<Driven> {
        let id = run.spec.id.clone();
        let (driven, driver) = driver::new(run, log, services);
        let busy = self.idleness.busy();
        drivers.tasks.spawn(async move {
            driver.await;
            drop(busy);
        });
        drivers.runs.insert(id, driven.clone());
        driven
    }
}

/// Without this, a missing key or price would fail tasks for good.
pub fn check_models<'a>(
    plan: &Plan,
    models: impl Iterator<Item = &'a ModelName>,
    run_owner: &RunOwner,
    budget: Budget,
) -> Result<(), RunsError> {
    let is_monthly = run_owner.account.as_ref().is_some_and(Account::has_limit);
    let mut seen = HashSet::new();
    for model in models.filter(|model| !model.is_script() && seen.insert(*model)) {
        let unpriced = model
            .served()
            .map(|it| it.to_string())
            .filter(|it| plan.settings().price(it).is_none());
        if let Some(name) = unpriced.filter(|_| is_monthly || budget.max_usd.is_some()) {
            return Err(if is_monthly {
                RunsError::NoMonthlyPrice(name)
            } else {
                RunsError::NoPrice(name)
            });
        }
        Access::new(plan, [model], &run_owner.belongings)?;
    }
    Ok(())
}

impl Drivers {
    fn admit(&mut self) -> Result<(), RunsError> {
        self.forget_finished();
        if self.is_stopping { Err(RunsError::Stopping) } else { Ok(()) }
    }

    fn forget_finished(&mut self) {
        self.runs.retain(|_, driven| driven.end().is_none());
        while self.tasks.try_join_next().is_some() {}
    }
}
