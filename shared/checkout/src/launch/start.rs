//! Hands a spec to the coordinator.

use withy_client::view::{Run, Trial};
use withy_client::{Attachment, Client, ClientError, Updates};
use withy_git::RefUpdate;
use withy_proto::v1;
use withy_run::Hosting;

use super::{Spec, profile, require_folder};
use crate::error::{Error, Result};
use crate::inputs::LaunchRecord;
use crate::refs;
use crate::repository::Repository;
use crate::warning::Warning;

impl Spec {
    /// Makes sure that a job can have the base's files: a server is sent them, and the user's filters are tried.
    pub async fn send_base(&self, client: &Client, repository: &Repository) -> Result<()> {
        let tips = self.profile.refs.ids().cloned().collect();
        repository.send_submodules(client, &self.profile.submodules).await?;
        repository.send_history(client, &self.base, tips).await?;
        let names =
            profile::own_filters(&repository.git, &self.base, &self.profile.checkout).await?;
        if names.is_empty() {
            return Ok(());
        }
        let tried = client.try_filters(self.into(), self.inputs.to_wire(), names.clone()).await;
        tried.map_err(|cause| Error::FilterFailed { names, cause })
    }

    /// Runs the setup and `command` on the base, as a run would. The base must have been sent.
    pub async fn try_command(&self, client: &Client, command: &str) -> Result<Trial> {
        Ok(client.try_on_base(self.into(), self.inputs.to_wire(), command, None).await?)
    }

    /// Runs the check on the commit `code`, with its tests replaced by the base's.
    pub async fn try_tests_on(&self, client: &Client, code: &withy_git::ObjectId) -> Result<Trial> {
        let check = self.plan.settings().check.as_deref().unwrap_or_default();
        Ok(client.try_on_base(self.into(), self.inputs.to_wire(), check, Some(code)).await?)
    }

    /// Starts the run, whose base must have been sent. `reconnect` is awaited only if the coordinator is lost meanwhile.
    pub async fn start(
        &self,
        client: &Client,
        repository: &Repository,
        attachment: Attachment,
        reconnect: impl Future<Output = Option<Client>>,
    ) -> Result<(Run, Updates)> {
        self.keep(repository).await?;
        match client.start(self.into(), self.inputs.to_wire(), attachment).await {
            Ok(started) => Ok(started),
            Err(cause) => Err(self.not_started(repository, cause, reconnect).await),
        }
    }

    /// As `start`, for a series that begins with this run. It has no run if its goal holds already, or if `interrupt`
    /// resolves while that is being checked.
    pub async fn start_series(
        &self,
        client: &Client,
        repository: &Repository,
        series: v1::Series,
        interrupt: impl Future<Output = ()>,
        reconnect: impl Future<Output = Option<Client>>,
    ) -> Result<v1::Series> {
        if let Some(v1::series::Kind::Loop(v1::Loop { until: Some(_), .. })) = &series.kind {
            require_folder(&repository.git, &self.base, &self.plan.settings().folder).await?;
        }
        self.keep(repository).await?;
        let home = repository.home()?;
        let unstarted = v1::Series { id: withy_run::new_id(), ..Default::default() };
        self.write_record(repository, &unstarted.id)?;
        let request = v1::StartSeriesRequest {
            spec: Some(self.into()),
            belongings: self.inputs.to_wire(),
            series: Some(v1::Series { id: unstarted.id.clone(), ..series }),
        };
        let started = tokio::select! {
            started = client.start_series(request) => started.map(Some),
            () = interrupt => self.pause_if_started(client).await,
        };
        // `gc` finds the record by the loop's folder. A failure is reported when the result is written there.
        let _ = crate::series::write_progress(&home, &unstarted);
        let series = match started {
            Ok(series) => series.unwrap_or(unstarted),
            Err(cause) => return Err(self.not_started(repository, cause, reconnect).await),
        };
        if series.runs.is_empty() {
            self.forget(repository).await;
        }
        Ok(series)
    }

    async fn pause_if_started(&self, client: &Client) -> Result<Option<v1::Series>, ClientError> {
        match client.run(None, &self.id).await {
            Ok(run) => client.pause(&run).await.and(client.series(&run).await),
            Err(ClientError::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn write_record(&self, repository: &Repository, id: &str) -> Result<()> {
        if self.name.is_some() {
            return Ok(());
        }
        LaunchRecord::new(self.plan.settings(), &self.inputs.hook_files)
            .write(&repository.home()?, id)
    }

    /// Writes what the run needs on this machine.
    pub async fn keep(&self, repository: &Repository) -> Result<()> {
        self.write_record(repository, &self.id)?;
        // Pin the base with a ref: the store borrows its objects, which `git gc` could otherwise prune.
        let pin = RefUpdate::Move { name: refs::base(&self.id), from: None, to: self.base.clone() };
        Ok(repository.git.update_refs(&[pin]).await?)
    }

    /// Undoes `keep`.
    pub async fn forget(&self, repository: &Repository) {
        let _ = repository.home().and_then(|home| LaunchRecord::remove(&home, &self.id));
        let name = refs::base(&self.id);
        if let Err(error) =
            repository.git.update_refs(&[RefUpdate::Delete { name: name.clone() }]).await
        {
            repository.user.warn(&Warning::RefNotRemoved { name, cause: error.to_string() });
        }
    }

    async fn not_started(
        &self,
        repository: &Repository,
        cause: ClientError,
        reconnect: impl Future<Output = Option<Client>>,
    ) -> Error {
        // The run may have started anyway: a coordinator can be lost after storing a run and before saying so.
        if !matches!(cause, ClientError::Refused(_) | ClientError::Forbidden(_))
            && let Some(client) = reconnect.await
            && client.run(Some(&repository.id), &self.id).await.is_ok()
        {
            return Error::LostAfterStart { run: self.id.clone(), cause };
        }
        self.forget(repository).await;
        Error::NotStarted(cause)
    }
}

impl From<&Spec> for v1::RunSpec {
    fn from(spec: &Spec) -> Self {
        let hosting = |name| Hosting {
            name,
            hook_paths: spec.inputs.hook_files.iter().map(|file| file.path.clone()).collect(),
            owner: String::new(),
            trace_viewer: None,
        };
        Self::from(&withy_run::Spec {
            id: spec.id.parse().expect("`new_id` made it"),
            repository: spec.profile.clone(),
            plan: spec.plan.clone(),
            base: spec.base.clone(),
            branch: super::branch_name(&spec.id, spec.chosen_branch.as_deref()),
            uncommitted: spec.uncommitted.clone(),
            included: spec.included(),
            warnings: spec.warnings.iter().map(ToString::to_string).collect(),
            is_base_dirty: spec.is_base_dirty,
            round: None,
            contest: None,
            change: spec.change.clone(),
            is_exposed: spec.is_exposed,
            is_trial: spec.is_trial,
            hosting: spec.name.clone().map(hosting),
        })
    }
}
