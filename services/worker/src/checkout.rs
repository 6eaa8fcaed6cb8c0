//! Gets a job its commits and its worktree.

use std::path::Path;
use std::sync::Arc;

use withy_git::{Bare, Checkout, Slot, SlotKind, Worktree};
use withy_plan::Action;

use crate::WorkerError;
use crate::job::Job;
use crate::stream::Stream;

/// `pool` is the folder of the repository's mirror and slots.
pub async fn make_worktree(
    job: &Job,
    pool: &Path,
    stream: &mut Stream,
) -> Result<Worktree, WorkerError> {
    let mirror = Bare::at(pool.join("mirror.git"), job.repository.borrowed.clone());
    mirror.create().await?;
    fetch_start(job, &mirror, stream).await?;

    let changes = job.work_to_merge().into_iter().chain(job.later_work());
    let own: Vec<_> = job.snapshot.iter().chain(changes.map(|work| &work.commit)).collect();
    let mut own_objects = None;
    if !own.is_empty() {
        let mut pack = mirror.spool()?;
        stream.fetch(&own, &[&job.start], &mut pack).await?;
        own_objects = Some(Arc::new(pack));
    }
    let checkout = Checkout {
        mirror,
        start: job.start.clone(),
        files: job.snapshot.as_ref().unwrap_or(&job.start).clone(),
        own_objects,
        repository: job.repository.clone(),
        keep: job.settings.keep.clone(),
        env: job.environment.clone(),
    };

    let kind = if job.task().is_some() { SlotKind::Task } else { SlotKind::Check };
    let slot = Slot::acquire(pool, kind, &job.name()).await?;
    // An agent goes on from what its last worker left, but anything else can only be done again from the start.
    let is_agent =
        job.attempt().is_some_and(|attempt| matches!(attempt.task.action, Action::Prompt { .. }));
    if slot.holds_own_work() && is_agent {
        Ok(Worktree::take_over(slot, &checkout).await?)
    } else {
        Ok(Worktree::check_out(slot, &checkout).await?)
    }
}

/// Brings the job's start into the mirror. The mirror borrows the base, and remembers the last commit that it got.
async fn fetch_start(job: &Job, mirror: &Bare, stream: &mut Stream) -> Result<(), WorkerError> {
    let latest_ref = format!("refs/withy/v1/{}/latest", job.run);
    let latest = mirror.get_ref(&latest_ref).await;
    let haves: Vec<_> = latest.iter().chain([&job.base]).collect();
    if haves.contains(&&job.start) {
        return Ok(());
    }
    let mut pack = mirror.spool()?;
    stream.fetch(&[&job.start], &haves, &mut pack).await?;
    mirror.receive(pack).await?;
    Ok(mirror.set_ref(&latest_ref, &job.start).await?)
}
