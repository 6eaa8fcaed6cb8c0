//! Stores a site's files with the coordinator.

use withy_telemetry::{Span, names};

use super::Site;
use super::checkout::Contents;
use crate::WorkerError;

impl Site<'_> {
    /// The last snapshot as a commit, for a check to be given.
    pub async fn commit(&self, subject: &str) -> Result<Contents, WorkerError> {
        if *self.worktree.stored() == self.job.start {
            return Ok(Contents::to_check(self.job.start.clone(), None));
        }
        let (commit, pack) = self.worktree.commit(subject).await?;
        Ok(Contents::to_check(commit, Some(pack)))
    }

    /// Stores the worktree's files with the coordinator, if they have changed.
    pub async fn snapshot(&mut self) -> Result<(), WorkerError> {
        let span = Span::step(self.job.trace, names::SNAPSHOT);
        let snapshot = self.worktree.snapshot().await;
        self.check_intact()?;
        let snapshot = snapshot.map_err(|cause| {
            span.fail("git_failed");
            WorkerError::Snapshot { worktree: self.worktree.root().to_owned(), cause }
        })?;
        if let Some((commit, pack)) = snapshot {
            if let Some(objects) = self.worktree.new_lfs_objects(&commit).await? {
                self.stream.store_lfs(objects).await?;
            }
            self.stream.store_snapshot(&commit, pack).await?;
            self.worktree.mark_stored(commit);
        }
        Ok(())
    }

    /// Tells the coordinator that the last snapshot is up to date with the transcript, unless it omitted files.
    pub async fn confirm_snapshot(&mut self) -> Result<(), WorkerError> {
        match self.worktree.omitted() {
            None => self.stream.confirm_snapshot(self.worktree.stored()).await,
            Some(_) => Ok(()),
        }
    }

    /// Stores all of the job's work. Nothing may write while this is done, or after it.
    pub async fn last_snapshot(&mut self) -> Result<(), WorkerError> {
        self.sandbox.stop_all().await;
        self.check_intact()?;
        self.worktree.prepare_last_snapshot().await?;
        self.snapshot().await
    }
}
