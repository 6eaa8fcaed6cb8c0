//! Prepares a site's worktree: copies the user's included files in, and runs `setup`.

use std::path::{Path, PathBuf};

use withy_run::job::Red;

use super::{Site, Step};
use crate::WorkerError;

impl Site<'_> {
    /// Copies the user's included files in and runs `setup`. Neither counts as the job's work.
    pub async fn set_up(&mut self) -> Result<Option<Red>, WorkerError> {
        self.worktree.include(&self.job.inputs.files).await?;
        let Some(setup) = &self.job.settings.setup else { return Ok(None) };
        // Store the job's own changes first, so that they can be told apart from those that `setup` makes.
        self.snapshot().await?;
        let is_revealing = self.worktree.reveal(&self.job.inputs.files).await?;
        let red = self.run_setup_over_caches(setup, is_revealing).await;
        if is_revealing {
            self.worktree.conceal(&self.job.inputs.files).await?;
        }
        // Undo `setup`'s changes to lock files: they would look up to date to the job, but the update would not land.
        let may_write =
            |file: &PathBuf| self.job.task().is_none_or(|it| it.may_write(file).is_ok());
        let mut locks = self.worktree.edited().await?;
        locks.retain(|file| is_lock_file(file) && may_write(file));
        self.worktree.restore(&locks).await?;
        self.worktree.disown_changes().await?;
        red
    }

    /// Like `set_up`, for a job that will take no snapshot.
    pub async fn set_up_for_check(&mut self) -> Result<Option<Red>, WorkerError> {
        self.worktree.include(&self.job.inputs.files).await?;
        let Some(setup) = &self.job.settings.setup else { return Ok(None) };
        self.run_setup(setup, false).await
    }

    /// Some commands, such as `uv venv`, fail if their folder exists. So after a failure, `setup` is tried without the kept folders,
    /// unless it timed out: it would only take longer.
    async fn run_setup_over_caches(
        &mut self,
        setup: &str,
        is_revealing: bool,
    ) -> Result<Option<Red>, WorkerError> {
        let mut caches = match self.job.task() {
            Some(_) => self.worktree.folders_named(&self.job.settings.keep).await?,
            None => Vec::new(),
        };
        caches.retain(|it| !self.job.inputs.files.iter().any(|file| file.path.starts_with(it)));
        let red = self.run_setup(setup, is_revealing).await?;
        if red.as_ref().is_none_or(|red| red.has_timed_out) || caches.is_empty() {
            return Ok(red);
        }
        self.sandbox.stop_all().await;
        self.worktree.discard(&caches).await?;
        self.run_setup(setup, is_revealing).await
    }

    async fn run_setup(
        &mut self,
        setup: &str,
        is_revealing: bool,
    ) -> Result<Option<Red>, WorkerError> {
        let red = self.run(Step::Setup, setup).await;
        // A process that `setup` left running could show the secrets or the denied files to later commands.
        if is_revealing || !self.job.inputs.setup_secrets.is_empty() {
            self.sandbox.stop_all().await;
        }
        red
    }
}

fn is_lock_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    [".lock", "-lock.json", "-lock.yaml", "go.sum"].iter().any(|end| name.ends_with(end))
}
