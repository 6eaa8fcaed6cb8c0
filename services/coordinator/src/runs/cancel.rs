//! Cancels and kills runs, also those with no driver: they are paused, or their coordinator died.

use std::time::SystemTime;

use withy_git::{GitError, ObjectId};
use withy_run::RunId;

use super::{Runs, RunsError};
use crate::journal::{JournalError, Replay};
use crate::machine::{Cancellation, Effect, Input, Run, TaskIndex, Work};
use crate::store::Store;
use crate::{Home, audit, kill_marker};

impl Runs {
    /// Returns once the order is stored. A run that has ended stays as it is.
    pub async fn cancel(&self, id: &RunId, order: Cancellation) -> Result<(), RunsError> {
        loop {
            let driven = match self.lock(id).await {
                Ok(_lock) => {
                    let mut replay = self.replay(id).await?;
                    return Ok(without_driver(&self.home, &mut replay, Some(order)).await?);
                }
                Err(driven) => driven,
            };
            if driven.offer(Input::Cancel(order.clone())).await
                || driven.run.read().await.cancelling.is_some()
            {
                return Ok(());
            }
            // The driver stopped before it took the order, perhaps with the run only paused.
            driven.finished().await;
        }
    }
}

/// Finishes what an earlier coordinator did not: a kill that it never saw, or a cancellation that it had begun.
pub(super) async fn catch_up(home: &Home, replay: &mut Replay) -> Result<(), JournalError> {
    let marked = kill_marker::read(home, &replay.run.spec.id);
    let is_marked = marked.is_some();
    if is_marked || replay.run.cancelling.is_some() {
        without_driver(home, replay, marked).await?;
    }
    if is_marked {
        kill_marker::clear(home, &replay.run.spec.id);
    }
    Ok(())
}

/// Ends the run, with each open job's last snapshot as its task's work. Without `order`, it finishes the
/// cancellation that the journal has.
async fn without_driver(
    home: &Home,
    Replay { run, log, last_at, .. }: &mut Replay,
    order: Option<Cancellation>,
) -> Result<(), JournalError> {
    if run.status.has_ended() {
        return Ok(());
    }
    let mut inputs = salvage(&Store::new(home, run.spec.clone()), run).await;
    inputs.push(Input::Interrupted);
    let events: Vec<_> =
        inputs.into_iter().flat_map(|input| run.step(input, *last_at).events).collect();
    log.append(&events, run, *last_at).await?;

    let Some(order) = order else { return Ok(()) };
    *last_at = SystemTime::now();
    let decision = run.step(Input::Cancel(order), *last_at);
    log.append(&decision.events, run, *last_at).await?;
    withy_telemetry::metrics::ending(run.status.as_str());
    for effect in decision.effects {
        if let Effect::Audit { task, call } = effect {
            let line = audit::line(run, task, call, *last_at);
            if let Err(error) = audit::append(home.audit(&run.spec.id), line).await {
                tracing::warn!(run = %run.spec.id, %error, "could not write the audit log");
            }
        }
    }
    Ok(())
}

/// Turns open jobs' snapshots into work. An unreadable one is skipped so that the run can end, and keeps its ref.
async fn salvage(store: &Store, run: &Run) -> Vec<Input> {
    let mut inputs = Vec::new();
    for job in run.leases.jobs() {
        let task = job.purpose.task().filter(|&task| !run.tasks[task].is_helper());
        let (Some(task), Some(snapshot)) = (task, &job.snapshot) else { continue };
        match commit(store, run, task, &job.start, snapshot).await {
            Ok(work) => inputs.extend(work.map(|work| Input::Salvaged { task, work })),
            Err(error) => tracing::warn!(run = %run.spec.id, %error, "could not read a snapshot"),
        }
    }
    inputs
}

async fn commit(
    store: &Store,
    run: &Run,
    task: TaskIndex,
    start: &ObjectId,
    snapshot: &ObjectId,
) -> Result<Option<Work>, GitError> {
    let files = store.bare.changes(start, snapshot).await?;
    if files.is_empty() {
        return Ok(None);
    }
    let work = store
        .commit_work(run.planned(task), &run.tasks[task].report, start, snapshot, files)
        .await?;
    store.pin(&format!("tasks/{}", run.planned(task).id), &work.commit).await?;
    Ok(Some(work))
}
