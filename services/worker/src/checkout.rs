//! Gets a job its commits and its worktree.

use std::path::Path;
use std::sync::Arc;

use withy_git::{Bare, Checkout, Hides, Slot, SlotKind, Worktree};
use withy_plan::Action;

use crate::WorkerError;
use crate::job::Job;
use crate::stream::Stream;
use crate::walls::Walls;

/// `folder` holds this machine's mirrors and slots.
pub async fn make_worktree(
    job: &Job,
    folder: &Path,
    stream: &mut Stream,
) -> Result<(Worktree, Walls), WorkerError> {
    let pool = folder.join(job.repository.id.to_string());
    let mut mirror = Bare::at(pool.join("mirror.git"), job.repository.borrowed.clone());
    mirror.create().await?;
    if job.is_on_server() {
        mirror = fetch_history(job, mirror, stream).await?;
    } else {
        fetch_start(job, &mirror, stream).await?;
    }

    let changes = job.work_to_merge().into_iter().chain(job.later_work());
    let own: Vec<_> = job
        .snapshot
        .iter()
        .filter(|files| **files != job.start)
        .chain(changes.map(|work| &work.commit))
        .collect();
    let mut own_objects = None;
    if !own.is_empty() {
        let mut pack = mirror.spool();
        stream.fetch(&own, &[&job.start], &mut pack).await?;
        own_objects = Some(Arc::new(pack));
    }

    let kind = if job.task().is_some() { SlotKind::Task } else { SlotKind::Check };
    let slot = Slot::acquire(&pool, kind, &job.name()).await?;
    let walls = Walls::new(job, &slot, folder.parent().unwrap_or(folder)).await?;
    let is_agent =
        job.attempt().is_some_and(|attempt| matches!(attempt.task.action, Action::Prompt { .. }));
    let checkout = Checkout {
        launchers: walls.for_git(job, &slot, mirror.lend().folders())?,
        hides: hides(job, &slot).filter(|_| is_agent),
        mirror,
        start: job.start.clone(),
        files: job.snapshot.as_ref().unwrap_or(&job.start).clone(),
        own_objects,
        repository: job.repository.clone(),
        keep: job.settings.keep.clone(),
        env: walls.env.clone(),
    };
    // An agent goes on from what its last worker left, but anything else can only be done again from the start.
    let worktree = match slot.holds_own_work() && is_agent {
        true => {
            let (worktree, aside) = Worktree::recover(slot, &checkout).await?;
            if let Some(aside) = aside {
                let aside = aside.display();
                stream
                    .warn(format!("a worktree was damaged; its files are kept in {aside}"))
                    .await?;
            }
            worktree
        }
        false => Worktree::check_out(slot, &checkout).await?,
    };
    if let Some(first) = worktree.hidden().first() {
        let more = match worktree.hidden().len() - 1 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let files = format!("{}{more}", first.display());
        stream.warn(format!("a deny rule hides tracked files from agents, and so git's history too; the check still sees them: {files}")).await?;
    }
    Ok((worktree, walls))
}

fn hides(job: &Job, slot: &Slot) -> Option<Hides> {
    let (rules, places) =
        (job.settings.permissions.rules.clone(), job.places(&slot.path().join("tree")));
    rules
        .hides_files()
        .then(|| Arc::new(move |file: &Path| rules.hiding(file, &places).is_some()) as Hides)
}

/// Brings the job's start into the mirror. The mirror borrows the base, and remembers the last commit that it got.
async fn fetch_start(job: &Job, mirror: &Bare, stream: &mut Stream) -> Result<(), WorkerError> {
    let latest_ref = format!("refs/withy/v1/{}/latest", job.run);
    let latest = mirror.get_ref(&latest_ref).await;
    let haves: Vec<_> = latest.iter().chain([&job.base]).collect();
    if haves.contains(&&job.start) {
        return Ok(());
    }
    let mut pack = mirror.spool();
    stream.fetch(&[&job.start], &haves, &mut pack).await?;
    mirror.receive(pack).await?;
    Ok(mirror.set_ref(&latest_ref, &job.start).await?)
}

/// Brings the job's start, with as much of its history as is missing, into a mirror that borrows nothing.
async fn fetch_history(job: &Job, mirror: Bare, stream: &mut Stream) -> Result<Bare, WorkerError> {
    let own = mirror.holdings().await?;
    if !own.commits.contains(&job.start) {
        let mut pack = mirror.spool();
        let shallow = stream.fetch_history(&own, &mut pack).await?;
        mirror.receive_history(pack, &job.start, shallow).await?;
    }
    Ok(mirror.with_present_history().await?)
}
