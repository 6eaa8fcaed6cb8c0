//! Removes stored runs, and reattaches them to a repository that has moved.

use std::sync::Arc;

use withy_git::{GitError, Place, Pool, RepositoryId, SlotState, folders_in, remove_all};
use withy_run::{RunId, Spec};

use super::{Runs, RunsError};
use crate::machine::Run;
use crate::store::{RUN_REFS, Store};

impl Runs {
    /// Removes all that is stored of a run that is not running.
    pub async fn remove(&self, id: &RunId) -> Result<(), RunsError> {
        let _lock = self.lock_to_change(id).await?;
        let spec = self.replay(id).await?.run.spec;
        remove_all(&self.home.run_folder(id)).await?;
        self.remove_refs(&spec).await?;
        // The records go last, so that a removal that was cut short can be done again.
        self.journal.remove(id, &spec.repository.id).await?;
        self.remove_unused_store(&spec.repository.id).await
    }

    /// Moves to the repository at `place` those runs of `ids` whose base is gone from their old location.
    ///
    /// A copy of a repository has the same refs, but the runs stay with the original.
    pub async fn claim(&self, place: &Place, mut ids: Vec<RunId>) -> Result<(), RunsError> {
        let own = self.list(Some(&place.id)).await?;
        ids.retain(|id| !own.contains(id));
        while let Some(id) = ids.pop() {
            let _lock = match self.lock_to_change(&id).await {
                Err(RunsError::Running(_)) => continue,
                lock => lock?,
            };
            // Refs can name a run that was removed, or that another state folder has.
            let Ok(replay) = self.replay(&id).await else { continue };
            let spec = replay.run.spec;
            if spec.repository.id != place.id && self.check_base(&spec).await.is_err() {
                self.move_run(&spec, place).await?;
                // The clone has no refs of a series' later runs until they are fetched.
                if let Some(round) = &spec.round
                    && let Some(series) = self.journal.series(&round.loop_id).await?
                {
                    ids.extend(series.runs.iter().flat_map(|run| run.id.parse()));
                }
            }
        }
        Ok(())
    }

    /// Fails if the repository no longer has the commit that all of the run's work builds on.
    pub async fn check_base(&self, spec: &Arc<Spec>) -> Result<(), RunsError> {
        let has_store = self.home.store(&spec.repository.id).is_dir();
        if has_store && Store::new(&self.home, spec.clone()).lacks_base().await {
            return Err(RunsError::BaseGone(spec.clone()));
        }
        Ok(())
    }

    /// Fails if the store has lost a commit that the run must resume from. Recreating the store would hide that.
    pub async fn check_store(&self, run: &Run) -> Result<(), RunsError> {
        let store = Store::new(&self.home, run.spec.clone());
        let work = run
            .tasks
            .iter()
            .filter(|task| !task.status.has_ended())
            .filter_map(|task| Some(&task.work.as_ref()?.commit));
        let snapshots = run.leases.jobs().filter_map(|job| job.snapshot.as_ref());
        for commit in work
            .chain(snapshots)
            .chain([run.train.head()])
            .filter(|commit| **commit != run.spec.base)
        {
            if store.bare.tree_of(commit).await.is_err() {
                return Err(RunsError::StoreDamaged {
                    run: run.spec.id.clone(),
                    store: self.home.store(&run.spec.repository.id),
                    worktrees: self.home.pool(&run.spec.repository.id).0,
                });
            }
        }
        Ok(())
    }

    async fn move_run(&self, old: &Arc<Spec>, place: &Place) -> Result<(), RunsError> {
        let new = Arc::new(Spec { repository: old.repository.moved_to(place), ..Spec::clone(old) });
        let from = Store::new(&self.home, old.clone());
        let to = Store::new(&self.home, new.clone());
        let lock = self.store_locks.lock(&place.id).await;
        to.bare.create().await?;
        to.bare.take_in(&from.bare, &format!("{RUN_REFS}/{}", old.id)).await?;
        // A memory that the new place already has is not overwritten.
        let _ =
            tokio::fs::rename(self.home.memory(&old.repository.id), self.home.memory(&place.id))
                .await;
        self.journal.relocate(&old.repository.id, new).await?;
        drop(lock);
        self.remove_refs(old).await?;
        self.remove_unused_store(&old.repository.id).await
    }

    pub(super) async fn remove_refs(&self, spec: &Spec) -> Result<(), GitError> {
        let repository = &spec.repository.id;
        remove_all(&self.home.store(repository).join(RUN_REFS).join(spec.id.as_str())).await?;
        remove_all(&self.home.pool(repository).mirror(spec.id.as_str())).await
    }

    /// Removes the store with its last run. Objects are never pruned, as not every commit that a run needs has a ref.
    async fn remove_unused_store(&self, repository: &RepositoryId) -> Result<(), RunsError> {
        let _lock = self.store_locks.lock(repository).await;
        let store = self.home.store(repository);
        let pool = self.home.pool(repository);
        // Refs that the journal knows nothing of may be all that is left of someone's work.
        let has_refs = !folders_in(&store.join(RUN_REFS))?.is_empty();
        if has_refs || !self.list(Some(repository)).await?.is_empty() {
            return Ok(());
        }
        if is_idle(&pool)? {
            for history in pool.histories() {
                remove_all(&history).await?;
            }
        }
        Ok(remove_all(&store).await?)
    }
}

fn is_idle(pool: &Pool) -> Result<bool, GitError> {
    Ok(pool.slots()?.iter().all(|slot| matches!(slot.state(), Ok(SlotState::Idle))))
}
