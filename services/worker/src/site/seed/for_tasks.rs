//! Starts a task's worktree from what the base has installed and built.

use std::path::PathBuf;

use withy_git::SlotKind;
use withy_sandbox::{Recipient, Seed};
use withy_system::blocking;
use withy_telemetry::{Span, names};

use super::warm_up;
use crate::WorkerError;
use crate::site::checkout::Contents;
use crate::site::{Site, Sites};
use crate::stream::Stream;

/// Does `work` in a task's site, which is first seeded unless it is warm already.
pub async fn visit_task<T>(
    sites: &Sites<'_>,
    contents: Contents,
    stream: &mut Stream,
    work: impl AsyncFnOnce(&mut Site<'_>) -> Result<T, WorkerError>,
) -> Result<T, WorkerError> {
    let slot = sites.acquire(SlotKind::Task).await?;
    let folder = slot.path().to_owned();
    let is_cold = sites.needs.has_manifests
        && sites.job.attempt().is_none_or(|attempt| attempt.duty.needs_setup())
        && !slot.holds_own_work()
        && !Seed::was_given(&folder, &sites.needs.key);
    let mut lender = None;
    if is_cold {
        warm_up::build_once(sites, stream).await?;
        lender = find(sites).await.map(|seed| seed.slot().to_owned());
    }
    let work = async |site: &mut Site<'_>| {
        if let Some(lender) = lender {
            give(sites, site, lender, folder).await?;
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

/// One that another branch has filled would show an agent the user's other work.
async fn is_fit(sites: &Sites<'_>, seed: &Seed) -> bool {
    match seed.commit().filter(|_| seed.is_last_for(&sites.needs.key)) {
        Some(commit) => sites.mirror.base_reaches(commit).await,
        None => false,
    }
}

async fn give(
    sites: &Sites<'_>,
    site: &mut Site<'_>,
    lender: PathBuf,
    slot: PathBuf,
) -> Result<(), WorkerError> {
    let _span = Span::step(site.job.trace, names::SEED);
    let lenders = sites.lenders.clone();
    let pool = lenders.pool.0.clone();
    let _held = blocking(move || Seed::hold_all(&pool)).await?;
    // The base's check may have replaced it while the worktree was made.
    let seed = Seed::of(&lender);
    let (Some(commit), true) = (seed.commit(), is_fit(sites, &seed).await) else { return Ok(()) };
    let worktree = &site.worktree;
    let (differing, kept) = tokio::try_join!(
        worktree.changed_since(commit),
        worktree.folders_named(&site.job.settings.keep)
    )?;
    // The base was built with every file, and what was built from a denied one tells of it.
    let included = site.job.inputs.files.iter().map(|file| &file.path);
    if worktree.hidden().iter().chain(included).chain(&differing).any(|it| worktree.hides(it)) {
        return Ok(());
    }
    let files = worktree.start_files()?;
    let recipient = Recipient {
        slot,
        worktree: worktree.root().to_owned(),
        kept,
        differing,
        has_fixed_path: sites.needs.has_fixed_path,
    };
    let is_intact = {
        let seed = seed.clone();
        move || lenders.still_have(&seed)
    };
    blocking(move || seed.give(&recipient, &|path| files.id(path), is_intact)).await?;
    Ok(worktree.note_kept().await?)
}
