//! The calls that start, resume, pause and end work. An order for a run in a series applies to the whole series.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use tonic::Status;
use withy_proto::v1::{self, SeriesEnding};
use withy_run::job::JobInputs;
use withy_run::{Pause, RunId};

use super::call::Call;
use super::hosting;
use super::updates::{Role, Updates, updates};
use crate::machine::Cancellation;
use crate::owner::RunOwner;
use crate::runs::RunsError;
use crate::series::{first_run, last_run};
use crate::team::{Team, TeamError};
use crate::wire::{Invalid, required, spec, view};

impl Call<'_> {
    pub async fn start_run(&self, request: v1::StartRunRequest) -> Result<Updates, Status> {
        let spec = Arc::new(hosting::admit(self, request.spec.try_into()?).await?);
        let owner = self.run_owner(&spec, request.belongings, request.is_interactive).await?;
        let driven = self.runs.start(spec.clone(), owner, None).await?;
        let updates = updates(driven, Role { is_owner: !request.is_detached, is_attendant: false });
        self.record(&spec.id, None, "Start", json!({ "base": spec.base.as_str() })).await;
        Ok(updates)
    }

    pub async fn start_series(
        &self,
        request: v1::StartSeriesRequest,
    ) -> Result<v1::Series, Status> {
        let spec = Arc::new(hosting::admit(self, request.spec.try_into()?).await?);
        let owner = self.run_owner(&spec, request.belongings, false).await?;
        let mut asked = required(request.series, "series")?;
        if let Some(v1::series::Kind::Contest(contest)) = &mut asked.kind {
            for wire in contest.specs.iter_mut().take(withy_run::plan::MAX_TRIES as usize) {
                let other = hosting::admit(self, Some(std::mem::take(wire)).try_into()?).await?;
                if (&other.repository.id, &other.base) != (&spec.repository.id, &spec.base) {
                    return Err(Status::invalid_argument("the tries must have one base"));
                }
                owner
                    .check_models(
                        &other.plan,
                        other.plan.needed_models(),
                        spec.plan.settings().budget,
                    )
                    .map_err(RunsError::from)?;
                *wire = (&other).into();
            }
        }
        let series = self.series.start((*spec).clone(), asked, owner).await?;
        self.record(&spec.id, None, "Start", json!({ "base": spec.base.as_str() })).await;
        Ok(series)
    }

    pub async fn resume(&self, request: v1::ResumeRunRequest) -> Result<Updates, Status> {
        let spec = self.spec(request.run).await?;
        let budget = spec::budget(request.budget)?.checked().map_err(Invalid::new)?;
        if let Some(ceiling) = self.ceiling(&spec).await? {
            ceiling.check(budget).map_err(TeamError::Refused)?;
        }
        let (driven, role) = match self.series.in_control_of(&spec.id).await? {
            Some(series) => {
                let first = self.runs.spec(&first_run(&series)?).await?;
                let owner = self.run_owner(&first, request.belongings, false).await?;
                self.series.resume(&series.id, owner, budget, request.accepts_plans).await?;
                (
                    self.runs.driven(&spec.id),
                    Role { is_owner: false, is_attendant: request.is_interactive },
                )
            }
            None => {
                let owner =
                    self.run_owner(&spec, request.belongings, request.is_interactive).await?;
                let Some(driven) = self.runs.resume(&spec.id, owner, budget).await? else {
                    return self.as_it_stands(&spec.id).await;
                };
                (Some(driven), Role { is_owner: !request.is_detached, is_attendant: false })
            }
        };
        let updates = driven.map(|driven| updates(driven, role));
        let limits = json!({ "max_tokens": budget.max_tokens, "max_usd": budget.max_usd });
        self.record(&spec.id, None, "Resume", limits).await;
        match updates {
            Some(updates) => Ok(updates),
            None => self.as_it_stands(&spec.id).await,
        }
    }

    pub async fn watch(&self, request: v1::WatchRunRequest) -> Result<Updates, Status> {
        let id = self.find(request.run).await?;
        let Some(driven) = self.runs.await_driven(&id).await else {
            self.check_not_restarting()?;
            return self.as_it_stands(&id).await;
        };
        let is_owner = request.is_owner && self.series.in_control_of(&id).await?.is_none();
        Ok(updates(driven, Role { is_owner, is_attendant: request.is_interactive }))
    }

    pub async fn get_series(&self, request: v1::GetSeriesRequest) -> Result<v1::Series, Status> {
        let id =
            self.find(Some(v1::RunName { repository: String::new(), name: request.run })).await?;
        let series = self.series.of(&self.outline(&id).await?).await?;
        let series = series.ok_or_else(|| {
            Status::not_found(format!("run {id} is not part of a loop or a --best-of run"))
        })?;
        let series = self.series.view(&series.id, request.known_runs).await?;
        self.check_not_restarting()?;
        Ok(series)
    }

    pub async fn adopt_loop(&self, mut asked: v1::Series) -> Result<(), Status> {
        let name = v1::RunName { repository: String::new(), name: first_run(&asked)?.to_string() };
        let first = self.spec(Some(name)).await?;
        if !self.owns(&first.id, &self.outline(&first.id).await?) {
            self.check_admin()?;
        }
        let ceiling = self.ceiling(&first).await?;
        let budget = spec::budget(asked.budget)?.checked().map_err(Invalid::new)?;
        // Ignore a budget above the server's ceiling. The series then uses its first round's, which was admitted.
        asked.budget.take_if(|_| ceiling.is_some_and(|ceiling| ceiling.check(budget).is_err()));
        self.series.adopt(asked).await?;
        self.record(&first.id, None, "Adopt", json!({})).await;
        Ok(())
    }

    pub async fn pause(&self, name: v1::RunName) -> Result<(), Status> {
        let id = self.find(Some(name)).await?;
        match (self.series.in_control_of(&id).await?, self.runs.await_driven(&id).await) {
            (Some(series), _) => self.series.pause(&series.id).await?,
            (None, Some(driven)) => driven.pause(Pause::Asked),
            (None, None) => return Ok(()),
        }
        self.record(&id, None, "Pause", json!({})).await;
        Ok(())
    }

    pub async fn end(
        &self,
        request: v1::EndRunRequest,
        order: fn(&str) -> Cancellation,
    ) -> Result<(), Status> {
        let id = self.find(request.run).await?;
        let run = self.outline(&id).await?;
        self.check_owner(&run)?;
        let was_paused =
            run.series_status.unwrap_or(run.status) == i32::from(v1::RunStatus::Paused);
        self.cancel(&id, order(&self.name(request.by))).await?;
        if !was_paused {
            return Ok(());
        }
        let environment =
            request.tracing.into_iter().map(|(name, value)| (name.into(), value.into()));
        let inputs = JobInputs {
            environment: self.team.map_or(environment.collect(), Team::environment),
            ..Default::default()
        };
        let owner = RunOwner { inputs, is_attended: false, account: None };
        let mut open = id;
        if let Some(series) = self.series.of(&run).await? {
            self.series.close_trace(&series, owner.clone()).await?;
            open = last_run(&series)?;
        }
        Ok(self.runs.close_trace(&open, owner).await?)
    }

    async fn cancel(&self, id: &RunId, order: Cancellation) -> Result<(), Status> {
        Ok(match self.series.in_control_of(id).await? {
            Some(series) => self.series.end(&series.id, SeriesEnding::Cancelled, order).await,
            None => self.runs.cancel(id, order).await,
        }?)
    }

    /// Kills the caller's running runs and series, or for an administrator everybody's.
    pub async fn kill_all(&self, order: Cancellation) -> Result<Vec<v1::Run>, Status> {
        let mut ids: HashSet<_> = self.series.latest_runs().await.into_iter().collect();
        for driven in self.driven().await {
            ids.insert(driven.run.read().await.spec.id.clone());
        }
        let kills = ids.iter().map(async |id| {
            let is_seen = self.caller.may_see(&self.runs.spec(id).await?.repository.id);
            if !is_seen || self.check_owner(&self.outline(id).await?).is_err() {
                return Ok(None);
            }
            self.cancel(id, order.clone()).await?;
            Ok(Some(self.outline(id).await?))
        });
        // A failure to kill one run must not keep the others from being killed.
        futures::future::join_all(kills).await.into_iter().filter_map(Result::transpose).collect()
    }

    async fn as_it_stands(&self, id: &RunId) -> Result<Updates, Status> {
        let run = view::whole(&*self.runs.get(id).await?.read().await);
        Ok(Box::pin(futures::stream::iter([Ok(self.series.describe(run).await?)])))
    }

    /// Fails while a server is stopping: its next coordinator resumes the paused runs, and clients wait for that.
    fn check_not_restarting(&self) -> Result<(), RunsError> {
        if self.team.is_some() && self.runs.is_stopping() {
            Err(RunsError::Stopping)
        } else {
            Ok(())
        }
    }
}
