//! Reads runs: whole, or as a list shows them. One that a dead coordinator left running reads as paused.

use std::sync::Arc;

use tokio::sync::RwLock;
use withy_git::RepositoryId;
use withy_proto::v1;
use withy_run::{RunId, Spec};

use super::{Runs, RunsError};
use crate::journal::{Replay, summarize};
use crate::kill_marker;
use crate::machine::{Input, Run};

const MAX_CACHED: usize = 4;

impl Runs {
    /// The runs of one repository, or of all, newest first.
    pub async fn list(&self, repository: Option<&RepositoryId>) -> Result<Vec<RunId>, RunsError> {
        Ok(self.journal.runs(repository).await?)
    }

    pub async fn get(&self, id: &RunId) -> Result<Arc<RwLock<Run>>, RunsError> {
        let _lock = match self.lock(id).await {
            Ok(lock) => lock,
            Err(driven) => return Ok(driven.run.clone()),
        };
        let cached = self.table().cached.iter().find(|(cached, _)| cached == id).cloned();
        if let Some((_, run)) = cached.filter(|_| !self.is_marked(id)) {
            return Ok(run);
        }
        let Replay { mut run, last_at, .. } = self.replay(id).await?;
        crate::unreported::show(&mut run, &self.home).await;
        run.step(Input::Interrupted, last_at);
        let run = Arc::new(RwLock::new(run));
        let mut table = self.table();
        table.cached.push_front((id.clone(), run.clone()));
        table.cached.truncate(MAX_CACHED);
        Ok(run)
    }

    /// The run's repository, or `None` if that is not known without a replay.
    pub async fn repository_of(&self, id: &RunId) -> Result<Option<RepositoryId>, RunsError> {
        if let Some(driven) = self.driven(id) {
            return Ok(Some(driven.run.read().await.spec.repository.id.clone()));
        }
        Ok(self.journal.summary(id).await?.and_then(|it| it.run?.repository.parse().ok()))
    }

    pub async fn spec(&self, id: &RunId) -> Result<Arc<Spec>, RunsError> {
        Ok(self.get(id).await?.read().await.spec.clone())
    }

    /// As `summary`, but cached, for lists of thousands of runs.
    pub async fn listed(&self, id: &RunId) -> Result<Arc<v1::RunSummary>, RunsError> {
        let known = self.summaries().get(id).cloned();
        if let Some(known) = known {
            return Ok(known);
        }
        let summary = Arc::new(self.summary(id).await?);
        let status = summary.run.as_ref().map(v1::Run::status);
        // The run may have changed since, so cache the summary only if it still matches under the run's lock.
        if !matches!(status, Some(v1::RunStatus::Running | v1::RunStatus::Paused))
            && let Ok(_lock) = self.lock(id).await
            && let Some(stored) = self.journal.summary(id).await?
            && stored.run == summary.run
        {
            self.summaries().insert(id.clone(), summary.clone());
        }
        Ok(summary)
    }

    /// A run that has no stored summary is replayed once, to make one.
    pub async fn summary(&self, id: &RunId) -> Result<v1::RunSummary, RunsError> {
        if self.driven(id).is_none()
            && !self.is_marked(id)
            && let Some(summary) = self.journal.summary(id).await?
        {
            return Ok(summary);
        }
        let _lock = match self.lock(id).await {
            Ok(lock) => lock,
            Err(driven) => return Ok(summarize(&*driven.run.read().await)),
        };
        let Replay { mut run, log, last_at } = self.replay(id).await?;
        run.step(Input::Interrupted, last_at);
        if let Err(error) = log.store_summary(&run).await {
            tracing::warn!(run = %id, %error, "could not store a summary");
        }
        Ok(summarize(&run))
    }

    /// Whether a kill has been ordered that the journal does not have yet.
    fn is_marked(&self, id: &RunId) -> bool {
        kill_marker::path(&self.home, id).exists()
    }
}
