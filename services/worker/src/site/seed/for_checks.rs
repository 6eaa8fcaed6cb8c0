//! Restores a check's caches from a seed, and fills seeds from the base.

use std::io;
use std::path::{Path, PathBuf};

use withy_git::{Slot, SlotKind};
use withy_sandbox::{Filled, Seed};
use withy_system::blocking;

use super::{Lenders, warm_up};
use crate::WorkerError;
use crate::site::checkout::Contents;
use crate::site::{Site, Sites};
use crate::stream::Stream;

/// Does `work` in a check's site that has a seed's caches, and keeps nothing of what it writes there.
pub async fn visit_check<T>(
    sites: &Sites<'_>,
    contents: Contents,
    stream: &mut Stream,
    work: impl AsyncFnOnce(&mut Site<'_>) -> Result<T, WorkerError>,
) -> Result<T, WorkerError> {
    let needs = &sites.needs;
    if !sites.lenders.seeds().iter().any(|seed| seed.is_for(&needs.key)) {
        warm_up::build_once(sites, stream).await?;
    }
    let mut slot = sites.acquire(SlotKind::Check).await?;
    if needs.has_packages && !Choice::of(sites, &slot).best().is_for(&needs.key) {
        warm_up::in_slot(sites, slot, stream).await?;
        slot = sites.acquire(SlotKind::Check).await?;
    }
    let (folder, seed) = (slot.path().to_owned(), restore(sites, &slot).await?);
    let work = async |site: &mut Site<'_>| {
        lay_out(site, &seed, &folder).await?;
        let done = work(site).await?;
        site.sandbox.stop_all().await;
        // This only spares the next check some copying.
        let _ = seed.put_away(&folder, site.worktree.root());
        Ok(done)
    };
    sites.visit(slot, contents, stream, work).await
}

/// How far a job of the base has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    NotSetUp,
    /// The check failed, or was stopped.
    SetUp,
    Complete,
}

/// Does `work` on the base. If `setup` succeeds, what it fetched and built becomes the slot's new seed.
pub async fn visit_base<T>(
    sites: &Sites<'_>,
    slot: Slot,
    stream: &mut Stream,
    work: impl AsyncFnOnce(&mut Site<'_>) -> Result<(Progress, T), WorkerError>,
) -> Result<T, WorkerError> {
    let (folder, seed) = (slot.path().to_owned(), restore(sites, &slot).await?);
    if let Some(commit) = seed.commit()
        && !sites.mirror.base_reaches(commit).await
    {
        // The old seed is from another branch. Agents get the new one, and must not see the user's other work.
        let folder = folder.clone();
        blocking(move || Seed::forget_own_code(&folder)).await?;
    }
    let work = async |site: &mut Site<'_>| {
        lay_out(site, &seed, &folder).await?;
        let (progress, done) = work(site).await?;
        if progress != Progress::NotSetUp {
            site.sandbox.stop_all().await;
            let filled = filled(sites, site, folder, progress).await?;
            let files = site.worktree.start_files()?;
            if let Err(error) = blocking(move || seed.renew(&filled, &|path| files.id(path))).await
            {
                let effect = "the base's build could not be saved, so each job builds for itself";
                site.stream.warn(format!("{effect}: {error}")).await?;
            }
        }
        Ok(done)
    };
    sites.visit(slot, Contents::to_check(sites.job.base.clone(), None), stream, work).await
}

/// The seeds that one check's slot can be restored from.
struct Choice {
    slot: PathBuf,
    key: String,
    lenders: Option<Lenders>,
}

impl Choice {
    fn of(sites: &Sites<'_>, slot: &Slot) -> Self {
        let lenders = sites.needs.is_movable().then(|| sites.lenders.clone());
        Self { slot: slot.path().to_owned(), key: sites.needs.key.clone(), lenders }
    }

    /// The newest seed for this key, or else the newest of all: an outdated one still has most of what is needed.
    fn best(&self) -> Seed {
        let own = Seed::of(&self.slot);
        let rank = |seed: &Seed| (seed.is_for(&self.key), seed.filled_at());
        let other = self.lenders.iter().flat_map(Lenders::seeds).max_by_key(rank);
        other.filter(|other| rank(other) > rank(&own)).unwrap_or(own)
    }

    fn restore(&self) -> io::Result<Seed> {
        let _held = Seed::hold_all(&self.slot.with_file_name(""))?;
        let best = self.best();
        if let Some(lenders) = self.lenders.as_ref().filter(|_| best.slot() != self.slot)
            && best.restore(&self.slot).is_ok()
            && lenders.still_have(&best)
        {
            return Ok(best);
        }
        let own = Seed::of(&self.slot);
        own.restore(&self.slot).map(|()| own)
    }
}

async fn restore(sites: &Sites<'_>, slot: &Slot) -> io::Result<Seed> {
    let choice = Choice::of(sites, slot);
    blocking(move || choice.restore()).await
}

async fn lay_out(site: &mut Site<'_>, seed: &Seed, slot: &Path) -> Result<(), WorkerError> {
    site.worktree.attach().await?;
    let files = site.worktree.start_files()?;
    let (seed, slot, root) = (seed.clone(), slot.to_owned(), site.worktree.root().to_owned());
    Ok(blocking(move || seed.lay_out(&slot, &root, &|path| files.id(path))).await?)
}

async fn filled(
    sites: &Sites<'_>,
    site: &Site<'_>,
    slot: PathBuf,
    progress: Progress,
) -> Result<Filled, WorkerError> {
    let (job, worktree) = (site.job, &site.worktree);
    // With `keep_in_checks`, a kept folder may hold a candidate's files, so none is passed on to tasks.
    let is_clean = job.settings.keep_in_checks.is_empty();
    let keep = if is_clean && sites.needs.has_manifests { &job.settings.keep[..] } else { &[] };
    let (untracked, edited, kept) =
        tokio::try_join!(worktree.untracked(), worktree.touched(), worktree.folders_named(keep))?;
    // Drop the slash that git puts after a folder's name, which would make a symlink be followed.
    let plain = |paths: Vec<PathBuf>| Vec::from_iter(paths.iter().map(|it| it.iter().collect()));
    let mut written: Vec<PathBuf> = plain([untracked, edited].concat());
    written.retain(|path| !job.inputs.files.iter().any(|file| file.path == *path));
    Ok(Filled {
        key: sites.needs.key.clone(),
        commit: job.base.to_string(),
        slot,
        worktree: worktree.root().to_owned(),
        written,
        kept: plain(kept),
        is_complete: progress == Progress::Complete,
    })
}
