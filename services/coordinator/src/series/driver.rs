//! Drives one series: takes the step that `rounds` has decided, and stores its result.

use std::future::pending;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::sync::RwLock;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;
use withy_git::ObjectId;
use withy_proto::v1::{self, SeriesEnding as Ending};
use withy_run::proof::Tests;
use withy_run::{Approver, EarlierRun, Plan, Planning, Round, Spec};

use super::rounds::{self, Step};
use super::{AllSeries, Running, contest, first_run, last_run, progress, span};
use crate::machine::{Cancellation, Run};
use crate::owner::RunOwner;
use crate::runs::RunsError;
use crate::store::Store;
use crate::wire::{parse, required, view};

/// A time limit is counted in this many steps, so a crash or a freeze of any length miscounts by one step at most.
const CLOCK_STEPS: u64 = 100;
const MIN_CLOCK_STEP_MS: u64 = 250;
const MAX_CLOCK_STEP_MS: u64 = 60_000;

struct Driver {
    all: Arc<AllSeries>,
    id: String,
    owner: RunOwner,
    stop: CancellationToken,
}

impl AllSeries {
    /// The caller holds the series' lock.
    pub(super) fn spawn_driver(self: &Arc<Self>, series: &v1::Series, owner: RunOwner) {
        let stop = self.stopping.child_token();
        let running =
            Running { stop: stop.clone(), schedule: rounds::terms(series).schedule.clone() };
        self.running.send_modify(|all| drop(all.insert(series.id.clone(), running)));
        let driver = Driver { all: self.clone(), id: series.id.clone(), owner, stop };
        let busy = self.idleness.busy();
        let mut drivers = self.drivers.lock().unwrap_or_else(PoisonError::into_inner);
        while drivers.try_join_next().is_some() {}
        drivers.spawn(async move {
            if let Err(error) = driver.drive().await {
                tracing::error!(series = driver.id, %error, "a series could not store its stop");
            }
            drop(busy);
        });
    }

    /// Starts `spec` as the series' next run. The caller holds the series' lock.
    pub(super) async fn start_round(
        &self,
        series: &mut v1::Series,
        mut spec: Spec,
        owner: RunOwner,
    ) -> Result<(), RunsError> {
        if series.runs.is_empty() {
            series.origin_tree = self.runs.base_tree(spec.clone()).await?.to_string();
        }
        let mut earlier_changes = Vec::new();
        if !series.runs.is_empty() {
            let last = self.runs.get(&last_run(series)?).await?;
            let last = last.read().await;
            earlier_changes = last.proof().changes;
            if last.train.accepts_known_failures() {
                spec.plan.accept_known_failures();
            }
        }
        let terms = rounds::terms(series);
        spec.round = Some(Round {
            earlier_changes,
            until: terms.until.clone(),
            until_tests: Tests::decode(&terms.until_tests)?,
            loop_id: series.id.clone(),
            number: series.runs.len() as u32 + 1,
            progress: progress::page(series),
            schedule: terms.schedule.as_ref().map(|schedule| schedule.name.clone()),
        });
        series.runs.push(v1::SeriesRun { id: spec.id.to_string(), ..Default::default() });
        self.runs.start(spec.into(), owner, Some(series)).await?;
        self.running.send_modify(|_| {});
        Ok(())
    }

    /// Exports the span of a series that has ended.
    pub async fn close_trace(&self, series: &v1::Series, owner: RunOwner) -> Result<(), RunsError> {
        if !rounds::is_over(series) {
            return Ok(());
        }
        self.runs.record_span(&first_run(series)?, span(series)?, owner).await
    }

    /// Returns `None` for a run that has not ended.
    pub(super) async fn outcome(
        &self,
        run: &RwLock<Run>,
    ) -> Result<Option<v1::RunOutcome>, RunsError> {
        let run = run.read().await;
        if !run.status.has_ended() {
            return Ok(None);
        }
        let whole = view::changes(&run, None);
        let tried = progress::tried(&whole);
        let v1::Run { status, head, usage, .. } = whole;
        let tree = self.tree_of(&run.spec, &parse(&head)?).await?;
        Ok(Some(v1::RunOutcome { status, head, tree, usage, tried }))
    }

    pub(super) async fn tree_of(
        &self,
        spec: &Arc<Spec>,
        commit: &ObjectId,
    ) -> Result<String, RunsError> {
        Ok(Store::new(&self.runs.home, spec.clone()).bare.tree_of(commit).await?.to_string())
    }
}

impl Driver {
    async fn drive(&self) -> Result<(), RunsError> {
        let end = tokio::select! {
            end = self.take_steps() => end,
            end = self.keep_time() => end,
        };
        self.stop.cancel();
        let stopped = self.all.update(&self.id, |series| {
            // If the coordinator is stopping, keep the payer, so that a server's next coordinator resumes the series.
            if !self.all.stopping.is_cancelled() || rounds::is_over(series) {
                series.payer = None;
                series.fault = end.err().map(|error| error.to_string());
            }
        });
        let series = stopped.await?;
        self.all.close_trace(&series, self.owner.clone()).await
    }

    /// Returns when the series has ended or paused.
    async fn take_steps(&self) -> Result<(), RunsError> {
        let Self { all, id, .. } = self;
        loop {
            let lock = all.locks.lock(id).await;
            let mut series = all.load(id).await?;
            let last = last_run(&series)?;
            match rounds::next(&series) {
                Step::End(ending) => {
                    series.set_ending(ending);
                    return Ok(all.journal.store_series(&series).await?);
                }
                Step::Await => {
                    drop(lock);
                    let driven = all.runs.driven(&last);
                    let run = all.runs.get(&last).await?;
                    if let Some(driven) = driven {
                        driven.finished().await;
                    }
                    if contest::of(&series).is_some() && is_review_unpaid(&*run.read().await) {
                        all.runs.cancel(&last, Cancellation::graceful("its budget")).await?;
                        all.runs.close_trace(&last, self.owner.clone()).await?;
                    }
                    let Some(outcome) = all.outcome(&run).await? else { return Ok(()) };
                    let index = series.runs.len() - 1;
                    let evidence = match contest::of(&series) {
                        Some(_) => Some(all.evidence(&last).await?),
                        None => None,
                    };
                    let note = |series: &mut v1::Series| {
                        series.runs[index].outcome = Some(outcome);
                        if let Some((note, contest)) = evidence.zip(contest::of_mut(series)) {
                            note(contest);
                        }
                    };
                    all.update(id, note).await?;
                }
                _ if self.stop.is_cancelled() => return Ok(()),
                Step::Check(until) => {
                    drop(lock);
                    self.stop.run_until_cancelled(self.check(&series, until)).await.transpose()?;
                }
                Step::Contest(contest::Step::Try) => {
                    let spec = all.next_try(&series).await?;
                    all.start_try(&mut series, spec, self.owner.clone()).await?;
                }
                Step::Contest(contest::Step::Cross { code, tests }) => {
                    drop(lock);
                    self.stop
                        .run_until_cancelled(all.cross(&series, (code, tests), self.owner.clone()))
                        .await
                        .transpose()?;
                }
                Step::Contest(contest::Step::Review) => match all.review(&series).await? {
                    Some(spec) => all.start_try(&mut series, spec, self.owner.clone()).await?,
                    None => {
                        series.set_ending(Ending::Success);
                        all.journal.store_series(&series).await?;
                    }
                },
                Step::StartRound => {
                    let first = all.runs.spec(&first_run(&series)?).await?;
                    let mut spec = next_spec(&series, &first.plan, &*all.runs.spec(&last).await?)?;
                    if let Some(team) = &all.team {
                        spec = team.admit_again(spec).await?;
                    }
                    all.start_round(&mut series, spec, self.owner.clone()).await?;
                }
            }
        }
    }

    /// Runs `until` on the last round's head.
    async fn check(&self, series: &v1::Series, until: String) -> Result<(), RunsError> {
        let mut spec = Arc::unwrap_or_clone(self.all.runs.spec(&last_run(series)?).await?);
        spec.plan.set_check(until.clone());
        let mut finding = self.all.runs.check(spec, last_head(series)?, self.owner.clone()).await?;
        finding.checked.red =
            finding.checked.failure(&Tests::decode(&rounds::terms(series).until_tests)?);
        let verdict = v1::Verdict::from(finding);
        let index = series.runs.len() - 1;
        let record = |series: &mut v1::Series| {
            series.runs[index].holds = Some(verdict.failure.is_none());
            rounds::change_terms(series, |terms| {
                terms.open = progress::open(&until, &verdict);
                terms.until_tests = verdict.tests.clone();
            });
        };
        self.all.update(&self.id, record).await.map(drop)
    }

    /// Ends the series when its time is up. It returns only with an error.
    async fn keep_time(&self) -> Result<(), RunsError> {
        let mut series = self.all.load(&self.id).await?;
        let Some(limit) = series.max_time_ms else { return pending().await };
        let step = (limit / CLOCK_STEPS).clamp(MIN_CLOCK_STEP_MS, MAX_CLOCK_STEP_MS);
        let mut ticks = tokio::time::interval(Duration::from_millis(step));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.tick().await;
        while !rounds::is_out_of_time(&series) {
            ticks.tick().await;
            series = self.all.update(&self.id, |series| series.elapsed_ms += step).await?;
        }
        self.all
            .end(&self.id, Ending::Time, Cancellation::graceful("its loop's time limit"))
            .await?;
        pending().await
    }
}

/// The series stops counting as running even if its driver panics.
impl Drop for Driver {
    fn drop(&mut self) {
        self.all.running.send_modify(|running| drop(running.remove(&self.id)));
    }
}

/// Whether the contest's reviewer has paused for lack of budget. The contest can end without it.
fn is_review_unpaid(run: &Run) -> bool {
    run.spec.is_trial && run.reason.as_ref().and_then(|it| it.pause()?.limit()).is_some()
}

/// The first round's plan, on the last round's head and with what is left of the budget.
fn next_spec(series: &v1::Series, plan: &Plan, last: &Spec) -> Result<Spec, RunsError> {
    let first = EarlierRun {
        run: String::new(),
        report: String::new(),
        origin: last.base.to_string(),
        is_origin_dirty: last.is_base_dirty,
    };
    let earlier =
        last.plan.planning().and_then(|planning| planning.earlier.clone()).unwrap_or(first);
    let planning = Planning {
        approver: if rounds::terms(series).accepts_plans {
            Approver::Advance
        } else {
            Approver::Person
        },
        earlier: Some(EarlierRun { run: last.id.to_string(), ..earlier }),
    };
    let (budget, default_budget) = rounds::next_budgets(series);
    let id = withy_run::new_id();
    let mut spec = Spec {
        id: parse(&id)?,
        branch: format!("withy/{id}"),
        base: last_head(series)?,
        is_base_dirty: false,
        plan: plan.clone(),
        ..last.clone()
    };
    spec.plan.follow_up(planning, budget, default_budget);
    Ok(spec)
}

fn last_head(series: &v1::Series) -> Result<ObjectId, RunsError> {
    Ok(parse(&required(rounds::outcomes(series).last(), "outcome")?.head)?)
}
