//! Where a job is done: its worktree, its sandbox and its stream.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use withy_agent::Entry;
use withy_git::{Bare, Checkout, Slot, SlotKind, Worktree};
use withy_plan::Action;
use withy_sandbox::{Command, Orphans, Output, Sandbox};
use withy_telemetry::{Span, names};

use crate::WorkerError;
use crate::job::Job;
use crate::stream::Stream;

/// How much of a command's output is kept, from its start and its end.
const MAX_OUTPUT_BYTES: usize = 256 << 10;

pub struct Site<'a> {
    pub job: &'a Job,
    pub stream: &'a mut Stream,
    pub sandbox: Sandbox,
    worktree: Worktree,
    orphans: &'a Orphans,
}

impl<'a> Site<'a> {
    pub async fn prepare(
        job: &'a Job,
        folder: &Path,
        stream: &'a mut Stream,
        orphans: &'a Orphans,
    ) -> Result<Self, WorkerError> {
        stream.show("worktree");
        let span = Span::step(job.trace, names::WORKTREE);
        let pool = folder.join(job.repository.id.to_string());
        let worktree = make_worktree(job, &pool, stream)
            .await
            .inspect_err(|_| span.fail("worktree_failed"))?;
        let sandbox = Sandbox::new(worktree.root().to_owned(), environment(job));
        Ok(Self { job, stream, sandbox, worktree, orphans })
    }

    pub fn root(&self) -> &Path {
        self.worktree.root()
    }

    /// Runs one of the plan's commands, under a span with the name `step`. A task's transcript gets its output.
    pub async fn run(
        &mut self,
        step: &'static str,
        script: &str,
        timeout: Duration,
    ) -> Result<Output, WorkerError> {
        self.stream.show(if self.job.task().is_some() { step } else { names::CHECK });
        let span = Span::step(self.job.trace, step);
        let env = vec![("TRACEPARENT".to_owned(), span.traceparent().to_string())];
        let command =
            Command { script: script.to_owned(), timeout, env, max_output: MAX_OUTPUT_BYTES };
        let output = self.sandbox.run(command, &self.stream.cancellation()).await?;
        if !output.end.is_success() {
            span.fail("command_failed");
        }
        drop(span);
        if self.job.task().is_some() {
            let (label, command, end) =
                (step.to_owned(), script.to_owned(), output.end.to_string());
            self.stream
                .store_entry(&Entry::Command { label, command, end, output: output.text.clone() })
                .await?;
        }
        Ok(output)
    }

    /// Ends every process that the job's commands left running.
    pub async fn stop_processes(&mut self) {
        self.sandbox.stop_all().await;
        self.orphans.end_all().await;
    }

    /// Stores the worktree's files with the coordinator, if they have changed.
    pub async fn snapshot(&mut self) -> Result<(), WorkerError> {
        let span = Span::step(self.job.trace, names::SNAPSHOT);
        let snapshot = self.worktree.snapshot().await.map_err(|cause| {
            span.fail("git_failed");
            WorkerError::Snapshot { worktree: self.worktree.root().to_owned(), cause }
        })?;
        if let Some((commit, pack)) = snapshot {
            self.stream.store_snapshot(&commit, pack).await?;
            self.worktree.mark_stored(commit);
        }
        Ok(())
    }

    /// Gives the slot back, once the job's work is stored.
    pub fn release(self) -> Result<(), WorkerError> {
        self.worktree.release().map_err(WorkerError::Worktree)
    }
}

async fn make_worktree(
    job: &Job,
    pool: &Path,
    stream: &mut Stream,
) -> Result<Worktree, WorkerError> {
    let failed = WorkerError::Worktree;
    let mirror = Bare::at(pool.join("mirror.git"), job.repository.borrowed.clone());
    mirror.create().await.map_err(failed)?;
    fetch_start(job, &mirror, stream).await?;
    let mut own_objects = None;
    if let Some(snapshot) = &job.snapshot {
        let mut pack = mirror.spool().map_err(failed)?;
        stream.fetch(&[snapshot], &[&job.start], &mut pack).await?;
        own_objects = Some(Arc::new(pack));
    }
    let checkout = Checkout {
        mirror,
        start: job.start.clone(),
        files: job.snapshot.as_ref().unwrap_or(&job.start).clone(),
        own_objects,
        settings: job.repository.checkout.clone(),
        identity: job.repository.identity.clone(),
        env: job.environment.clone(),
    };

    let kind = if job.task().is_some() { SlotKind::Task } else { SlotKind::Check };
    let slot = Slot::acquire(pool, kind, &job.name()).await.map_err(failed)?;
    // An agent goes on from what its last worker left, but a command can only be run again from the start.
    if slot.holds_own_work()
        && job.task().is_some_and(|task| matches!(task.action, Action::Prompt { .. }))
    {
        return Worktree::take_over(slot, &checkout).map_err(failed);
    }
    let worktree = Worktree::check_out(slot, &checkout).await.map_err(failed)?;
    if job.task().is_some() {
        worktree.keep().map_err(failed)?;
    }
    Ok(worktree)
}

/// Brings the job's start into the mirror. The mirror borrows the base, and remembers the last commit that it got.
async fn fetch_start(job: &Job, mirror: &Bare, stream: &mut Stream) -> Result<(), WorkerError> {
    let latest_ref = format!("refs/withy/v1/{}/latest", job.run);
    let latest = mirror.get_ref(&latest_ref).await;
    let haves: Vec<_> = latest.iter().chain([&job.base]).collect();
    if haves.contains(&&job.start) {
        return Ok(());
    }
    let mut pack = mirror.spool().map_err(WorkerError::Worktree)?;
    stream.fetch(&[&job.start], &haves, &mut pack).await?;
    mirror.receive(pack).await.map_err(WorkerError::Worktree)?;
    mirror.set_ref(&latest_ref, &job.start).await.map_err(WorkerError::Worktree)
}

fn environment(job: &Job) -> Vec<(OsString, OsString)> {
    let own = [
        ("WITHY_RUN", job.run.clone()),
        ("WITHY_TASK", job.task().map(|task| task.id.to_string()).unwrap_or_default()),
        ("WITHY_JOB", job.name()),
        ("TRACEPARENT", job.trace.to_string()),
    ];
    job.environment
        .iter()
        .cloned()
        .chain(own.map(|(name, value)| (name.into(), value.into())))
        .collect()
}
