//! One call from a client. Every run that it names is found here, among those that its caller may see.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use tokio::sync::OwnedRwLockReadGuard;
use tonic::{Request, Status};
use withy_git::RepositoryId;
use withy_proto::v1;
use withy_run::{Ceiling, RunId, Spec, words};

use crate::audit;
use crate::driver::Driven;
use crate::machine::{Run, TaskIndex, ToolCall};
use crate::owner::RunOwner;
use crate::runs::{Runs, RunsError};
use crate::series::AllSeries;
use crate::team::{Caller, Role, Team, payer};
use crate::wire::spec;

pub struct Call<'a> {
    pub runs: &'a Runs,
    pub series: &'a Arc<AllSeries>,
    pub team: Option<&'a Team>,
    pub caller: Caller,
}

/// The caller, as the listener's layer identified it.
pub fn caller<T>(request: &Request<T>) -> Result<Caller, Status> {
    request
        .extensions()
        .get()
        .cloned()
        .ok_or_else(|| Status::unauthenticated("the caller is unknown"))
}

impl Call<'_> {
    pub fn team(&self) -> Result<&Team, Status> {
        self.team
            .ok_or_else(|| Status::failed_precondition("this coordinator is not a team's server"))
    }

    pub fn check_admin(&self) -> Result<(), Status> {
        let refusal = || Status::permission_denied("that needs an administrator's token");
        (self.caller.role == Role::Admin).then_some(()).ok_or_else(refusal)
    }

    pub fn check_sees(&self, repository: &RepositoryId) -> Result<(), Status> {
        if self.caller.may_see(repository) {
            return Ok(());
        }
        let names = words::list(self.caller.repositories.iter().map(|name| name.as_str()));
        Err(Status::permission_denied(format!(
            "the token `{}` is not for this repository, but for {names}",
            self.caller.name
        )))
    }

    /// The runs of one repository, or of all that the caller may see.
    pub async fn list(&self, repository: &str) -> Result<Vec<RunId>, Status> {
        let repository = spec::repository(repository)?;
        if repository.is_some() || self.caller.repositories.is_empty() {
            repository.iter().try_for_each(|id| self.check_sees(id))?;
            return Ok(self.runs.list(repository.as_ref()).await?);
        }
        let mut own = std::collections::HashSet::new();
        for id in self.caller.repositories.iter().flat_map(|name| [name.id(false), name.id(true)]) {
            own.extend(self.runs.list(Some(&id)).await?);
        }
        let mut all = self.runs.list(None).await?;
        all.retain(|run| own.contains(run));
        Ok(all)
    }

    /// The runs that have a driver, of those that the caller may see.
    pub async fn driven(&self) -> Vec<Arc<Driven>> {
        let mut visible = Vec::new();
        for driven in self.runs.all_driven() {
            if self.caller.may_see(&driven.run.read().await.spec.repository.id) {
                visible.push(driven);
            }
        }
        visible
    }

    /// The run that an id, a unique prefix of one or `last` names. The id of a series names its latest run.
    pub async fn find(&self, name: Option<v1::RunName>) -> Result<RunId, Status> {
        let v1::RunName { repository, name } = name.unwrap_or_default();
        let repository_id = spec::repository(&repository)?;
        // A whole id needs no list.
        if let Ok(id) = name.parse()
            && let Ok(Some(of)) = self.runs.repository_of(&id).await
            && repository_id.is_none_or(|asked| asked == of)
            && self.caller.may_see(&of)
        {
            return Ok(id);
        }
        let mut runs = self.list(&repository).await?;
        if name == "last" {
            let last = self.last(runs.clone()).await.ok_or(RunsError::NoRuns)?;
            let contest = self.runs.summary(&last).await.ok().and_then(|it| it.run?.contest);
            let chosen = self.series.latest_run(&contest.unwrap_or_default()).await;
            return Ok(chosen.filter(|it| runs.contains(it)).unwrap_or(last));
        }
        if let Some(exact) = runs.iter().find(|run| run.as_str() == name) {
            return Ok(exact.clone());
        }
        if let Some(latest) = self.series.latest_run(&name).await.filter(|it| runs.contains(it)) {
            return Ok(latest);
        }
        runs.retain(|run| !name.is_empty() && run.as_str().starts_with(&name));
        match runs.as_slice() {
            [] => Err(RunsError::Unknown(name).into()),
            [run] => Ok(run.clone()),
            _ => Err(RunsError::Ambiguous { prefix: name, runs }.into()),
        }
    }

    /// The run's driver waits while this is held, so it must not be held across slow work.
    pub async fn read(
        &self,
        name: Option<v1::RunName>,
    ) -> Result<OwnedRwLockReadGuard<Run>, Status> {
        Ok(self.runs.get(&self.find(name).await?).await?.read_owned().await)
    }

    /// A run as a list shows it.
    pub async fn outline(&self, id: &RunId) -> Result<v1::Run, RunsError> {
        self.describe(self.runs.summary(id).await?.run.unwrap_or_default()).await
    }

    /// Adds the details from the run's series, and whether this caller has dismissed the run.
    pub async fn describe(&self, mut run: v1::Run) -> Result<v1::Run, RunsError> {
        run.is_dismissed = self.has_dismissed(&run);
        self.series.describe(run).await
    }

    pub fn is_owner(&self, run: &v1::Run) -> bool {
        run.owner.as_ref().is_none_or(|owner| *owner == self.caller.name)
    }

    pub fn check_owner(&self, run: &v1::Run) -> Result<(), Status> {
        if self.is_owner(run) || self.caller.role == Role::Admin {
            return Ok(());
        }
        Err(Status::permission_denied(format!(
            "run {} belongs to `{}`, and only its owner or an administrator may do that; anybody may pause it",
            run.id,
            run.owner()
        )))
    }

    /// For the calls that only the forge service makes.
    pub fn check_forge(&self) -> Result<(), Status> {
        if self.caller.role == Role::Forge { Ok(()) } else { self.check_admin() }
    }

    pub async fn spec(&self, name: Option<v1::RunName>) -> Result<Arc<Spec>, Status> {
        Ok(self.runs.spec(&self.find(name).await?).await?)
    }

    /// A run, and the position of one of its tasks.
    pub async fn task(
        &self,
        run: Option<v1::RunName>,
        id: &str,
    ) -> Result<(Arc<Spec>, TaskIndex), Status> {
        let run = self.read(run).await?;
        Ok((run.spec.clone(), find_task(&run, id)?))
    }

    /// Whether the caller started the run, or is paying for it now.
    pub fn owns(&self, id: &RunId, run: &v1::Run) -> bool {
        let pays = || payer::read(&self.runs.home, id).as_ref() == Some(&self.caller.name);
        run.owner.as_ref().is_none_or(|owner| *owner == self.caller.name || pays())
    }

    /// The name to record for an order. On a server it is the token's, whatever the client claims.
    pub fn name(&self, claimed: String) -> String {
        if self.team.is_some() { self.caller.name.clone() } else { claimed }
    }

    /// A server uses its own environment and files, and ignores those that its client sends.
    pub async fn run_owner(
        &self,
        spec: &Arc<Spec>,
        sent: Option<v1::Belongings>,
        is_attended: bool,
    ) -> Result<RunOwner, Status> {
        Ok(match self.team {
            Some(team) => RunOwner {
                is_attended,
                ..RunOwner::on_server(team, spec, &self.caller.name).await?
            },
            None => RunOwner { inputs: sent.try_into()?, is_attended, account: None },
        })
    }

    pub async fn ceiling(&self, spec: &Spec) -> Result<Option<Ceiling>, Status> {
        let Some((team, hosting)) = self.team.zip(spec.hosting.as_ref()) else { return Ok(None) };
        Ok(Some(team.ceiling(Some(&hosting.name)).await?))
    }

    /// On a server, adds what the caller has done to a run's audit.
    pub async fn record(&self, id: &RunId, task: Option<TaskIndex>, what: &str, details: Value) {
        if self.team.is_none() {
            return;
        }
        let Ok(run) = self.runs.get(id).await else { return };
        let trace_id = run.read().await.trace.trace_id;
        tracing::info!(run = %id, %trace_id, token = self.caller.name, what, "a token acted");
        let order = ToolCall::order(what, details, self.caller.name.clone());
        let line = audit::line(&*run.read().await, task, order, SystemTime::now());
        if let Err(error) = audit::append(self.runs.home.audit(id), line).await {
            tracing::error!(run = %id, %error, "could not write the audit log");
        }
    }

    /// `last` passes over runs that only planned or tried something out, unless they have not ended or there is no
    /// other. On a server it is never a colleague's run, which `withy kill` would otherwise end.
    async fn last(&self, runs: Vec<RunId>) -> Option<RunId> {
        let mut passed_over = None;
        for id in runs {
            let summary = match self.runs.summary(&id).await {
                Ok(summary) => summary,
                // Whoever reads it next reports why it can't be read.
                Err(_) if self.team.is_none() => return Some(id),
                Err(_) => continue,
            };
            if !self.owns(&id, &summary.run.unwrap_or_default()) {
                continue;
            }
            if !summary.is_side_run {
                return Some(id);
            }
            passed_over.get_or_insert(id);
        }
        passed_over
    }
}

pub fn find_task(run: &Run, id: &str) -> Result<TaskIndex, Status> {
    run.tasks.find(id).ok_or_else(|| {
        let tasks = words::list(run.tasks.iter().map(|task| task.planned.id.as_str()));
        Status::not_found(format!(
            "run {} has no task `{}`; it has {tasks}",
            run.spec.id,
            words::one_line(id, 64)
        ))
    })
}
