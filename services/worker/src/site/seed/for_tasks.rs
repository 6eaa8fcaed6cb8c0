//! Starts a task's worktree from what the base has installed and built.

use std::path::{Path, PathBuf};

use withy_git::SlotKind;
use withy_sandbox::{Given, Recipient, Seed};
use withy_system::blocking;
use withy_telemetry::{Span, names};

use super::warm_up;
use crate::WorkerError;
use crate::site::checkout::Contents;
use crate::site::{Site, Sites};
use crate::stream::Stream;

/// Does `work` in a task's site, which is first reset to the seed unless it holds the task's own work.
pub async fn visit_task<T>(
    sites: &Sites<'_>,
    contents: Contents,
    stream: &mut Stream,
    work: impl AsyncFnOnce(&mut Site<'_>) -> Result<T, WorkerError>,
) -> Result<T, WorkerError> {
    let slot = sites.acquire(SlotKind::Task).await?;
    if slot.holds_own_work() {
        return sites.visit(slot, contents, stream, work).await;
    }
    let folder = slot.path().to_owned();
    let is_wanted = sites.needs.has_manifests
        && sites.job.attempt().is_none_or(|attempt| attempt.duty.needs_setup());
    if is_wanted {
        warm_up::build_once(sites, stream).await?;
    }
    // List the lenders now: the job's fixed path won't cover a slot that is created later.
    let lenders = sites.lenders.pool.check_slots();
    let work = async |site: &mut Site<'_>| {
        withdraw_if_unfit(sites, site, &folder).await?;
        if is_wanted
            && let Some(seed) = find(sites).await.filter(|it| lenders.contains(&it.slot().into()))
        {
            give(sites, site, seed.slot(), &folder).await?;
        }
        work(site).await
    };
    sites.visit(slot, contents, stream, work).await
}

/// The newest seed that the run's tasks may have.
pub(super) async fn find(sites: &Sites<'_>) -> Option<Seed> {
    for seed in sites.lenders.seeds() {
        if is_fit(sites, &seed).await {
            return Some(seed);
        }
    }
    None
}

/// Whether tasks may have `seed`. One that another branch has filled would show an agent the user's other work.
async fn is_fit(sites: &Sites<'_>, seed: &Seed) -> bool {
    match seed.commit().filter(|_| seed.is_last_for(&sites.needs.key)) {
        Some(commit) => sites.mirror.base_reaches(commit).await,
        None => false,
    }
}

/// Removes what an earlier job got from a seed, if this job can't use it or may not see it.
async fn withdraw_if_unfit(
    sites: &Sites<'_>,
    site: &Site<'_>,
    slot: &Path,
) -> Result<(), WorkerError> {
    let Some(given) = Given::to(slot) else { return Ok(()) };
    if given.needs_fixed_path && !sites.needs.has_fixed_path || has_denied_files(site, &[]).await? {
        let recipient = recipient(sites, site, slot).await?;
        blocking(move || given.withdraw(&recipient)).await?;
    }
    Ok(())
}

async fn give(
    sites: &Sites<'_>,
    site: &mut Site<'_>,
    lender: &Path,
    slot: &Path,
) -> Result<(), WorkerError> {
    let _span = Span::step(site.job.trace, names::SEED);
    let lenders = sites.lenders.clone();
    let pool = lenders.pool.0.clone();
    let _held = blocking(move || Seed::hold_all(&pool)).await?;
    // Reload the seed: the base's check may have just replaced it.
    let seed = Seed::of(lender);
    let (Some(commit), true) = (seed.commit(), is_fit(sites, &seed).await) else { return Ok(()) };
    let differing = site.worktree.changed_since(commit).await?;
    if has_denied_files(site, &differing).await? {
        return Ok(());
    }
    let (recipient, files) = (recipient(sites, site, slot).await?, site.worktree.start_files()?);
    let give = move || {
        seed.give(&recipient, &differing, &|path| files.id(path), || lenders.still_have(&seed))
    };
    if let Err(error) = blocking(give).await {
        let effect = "the base's build could not be copied, so this task builds for itself";
        site.stream.warn(format!("{effect}: {error}")).await?;
    }
    Ok(site.worktree.note_kept().await?)
}

/// Whether a deny rule hides any file. If so, no task is seeded: the base's build used every file, and could reveal a denied one.
/// This goes for command tasks too, since an agent may get their slot next.
async fn has_denied_files(site: &Site<'_>, more: &[PathBuf]) -> Result<bool, WorkerError> {
    let rules = &site.job.settings.permissions.rules;
    if !rules.hides_files() {
        return Ok(false);
    }
    let tracked = site.worktree.stored_files().await?;
    let included = site.job.inputs.files.iter().map(|file| &file.path);
    let mut files = tracked.iter().chain(included).chain(more);
    Ok(files.any(|file| rules.hiding(file, &site.places).is_some()))
}

async fn recipient(
    sites: &Sites<'_>,
    site: &Site<'_>,
    slot: &Path,
) -> Result<Recipient, WorkerError> {
    Ok(Recipient {
        slot: slot.to_owned(),
        worktree: site.worktree.root().to_owned(),
        kept: site.worktree.folders_named(&site.job.settings.keep).await?,
        has_fixed_path: sites.needs.has_fixed_path,
    })
}
