//! Creates a series: by starting it, or by adopting a loop that a client has driven.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use withy_proto::v1::{self, SeriesEnding as Ending};
use withy_run::plan::MAX_TRIES;
use withy_run::{RunId, Spec};
use withy_telemetry::{SpanId, TraceParent};

use super::rounds::{self, Step};
use super::{AllSeries, first_run, last_run, progress, view};
use crate::owner::RunOwner;
use crate::runs::{RunsError, new_trace};
use crate::wire::view::millis;
use crate::wire::{Invalid, parse, required};

impl AllSeries {
    /// Starts a series with `spec` as its first run. A series that ends before its first run is not stored.
    pub async fn start(
        self: &Arc<Self>,
        spec: Spec,
        asked: v1::Series,
        owner: RunOwner,
    ) -> Result<v1::Series, RunsError> {
        let (trace, caller) = new_trace(&owner);
        let id: RunId = parse(&if asked.id.is_empty() { withy_run::new_id() } else { asked.id })?;
        let mut series = v1::Series {
            id: id.to_string(),
            budget: Some(spec.plan.settings().budget.into()),
            default_budget: Some(spec.plan.settings().default_budget.into()),
            max_time_ms: asked.max_time_ms,
            payer: owner.account.as_ref().map(|account| account.name.clone()),
            traceparent: trace.to_string(),
            caller_span: caller.map(|span| span.to_string()),
            started_ms: millis(SystemTime::now()),
            kind: Some(required(asked.kind, "kind")?),
            ..Default::default()
        };
        check_terms(&series, &spec)?;
        self.check_base(&mut series, spec.clone(), owner.clone()).await?;
        if let Step::End(ending) = rounds::next(&series) {
            series.set_ending(ending);
            return Ok(view(series, false));
        }
        let _lock = self.locks.lock(&series.id).await;
        if self.journal.series(&series.id).await?.is_some() {
            return Err(RunsError::Exists(id));
        }
        match super::contest::of(&series) {
            Some(_) => self.start_try(&mut series, spec, owner.clone()).await?,
            None => self.start_round(&mut series, spec, owner.clone()).await?,
        }
        self.spawn_driver(&series, owner);
        Ok(view(series, true))
    }

    /// Takes over a loop whose rounds a client has started. Their outcomes are read from the journal.
    pub async fn adopt(&self, asked: v1::Series) -> Result<(), RunsError> {
        let _lock = self.locks.lock(&asked.id).await;
        if self.journal.series(&asked.id).await?.is_some() {
            return Ok(());
        }
        let first = self.runs.spec(&first_run(&asked)?).await?;
        let started = self.runs.get(&first.id).await?.read().await.started;
        let trace = self.runs.get(&last_run(&asked)?).await?.read().await.trace;
        let own =
            asked.budget.unwrap_or_default().try_into().unwrap_or(first.plan.settings().budget);
        let mut series = v1::Series {
            budget: Some(own.or(first.plan.settings().budget).into()),
            default_budget: Some(first.plan.settings().default_budget.into()),
            traceparent: TraceParent { span_id: SpanId::random(), ..trace }.to_string(),
            caller_span: None,
            started_ms: millis(started),
            payer: None,
            fault: None,
            kind: Some(required(asked.kind, "kind")?),
            ..asked
        };
        check_terms(&series, &first)?;
        series.origin_tree = self.tree_of(&first, &first.base).await?;
        for run in &mut series.runs {
            let id = parse(&run.id)?;
            let spec = self.runs.spec(&id).await?;
            let is_round = spec.round.as_ref().is_some_and(|round| round.loop_id == series.id);
            if !is_round || spec.repository.id != first.repository.id {
                return Err(Invalid::new(format!("run {id} is not a round of that loop")).into());
            }
            run.outcome = self.outcome(&*self.runs.get(&id).await?).await?;
        }
        Ok(self.journal.store_series(&series).await?)
    }

    /// Runs `until` before anything is spent: the goal may hold already, or the command may be mistyped.
    async fn check_base(
        &self,
        series: &mut v1::Series,
        mut spec: Spec,
        owner: RunOwner,
    ) -> Result<(), RunsError> {
        let Some(until) = rounds::terms(series).until.clone() else { return Ok(()) };
        spec.plan.set_check(until.clone());
        let began = Instant::now();
        let limit = series.max_time_ms.map_or(Duration::MAX, Duration::from_millis);
        let check =
            self.runs.check_spec(spec, Default::default(), series.traceparent.parse().ok(), owner);
        let Ok(finding) = withy_system::timeout(limit, check).await else {
            series.set_ending(Ending::Time);
            return Ok(());
        };
        series.elapsed_ms = began.elapsed().as_millis() as u64;
        let verdict = v1::Verdict::from(finding?);
        rounds::change_terms(series, |terms| {
            terms.open = progress::open(&until, &verdict);
            terms.until_tests = verdict.tests.clone();
        });
        match verdict.failure {
            None => series.set_ending(Ending::Success),
            Some(failure) if verdict.never_began => {
                return Err(RunsError::UntilNeverBegan(format!(
                    "{failure}\n{}",
                    verdict.output.trim_end()
                )));
            }
            Some(_) => {}
        }
        Ok(())
    }
}

fn check_terms(series: &v1::Series, spec: &Spec) -> Result<(), Invalid> {
    if let Some(contest) = super::contest::of(series) {
        let is_fit = (2..=MAX_TRIES).contains(&contest.count)
            && contest.specs.len() + 1 == contest.count as usize
            && contest.tries.is_empty()
            && series.runs.is_empty();
        return is_fit.then_some(()).ok_or_else(|| {
            Invalid::new(format!("a contest has 2 to {MAX_TRIES} tries, and a spec for each"))
        });
    }
    if !(1..=withy_config::MAX_ROUNDS).contains(&rounds::terms(series).max_rounds) {
        return Err(Invalid::new(format!("a loop has 1 to {} rounds", withy_config::MAX_ROUNDS)));
    }
    spec.plan.planning().map(drop).ok_or_else(|| Invalid::new("a loop's plan must be a goal"))
}
