//! Gives a check's site its caches from the slot's seed, and fills that from the base.

use std::env::consts::{ARCH, OS};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use withy_git::{Slot, SlotKind};
use withy_sandbox::Seed;
use withy_system::blocking;
use withy_telemetry::{Span, names};

use super::Sites;
use super::checkout::Contents;
use super::{Site, Step};
use crate::WorkerError;
use crate::stream::Stream;

/// How the files begin that say which packages and toolchains a project needs.
#[rustfmt::skip]
const MANIFESTS: &[&str] = &[
    "Cargo.", "build.gradle", "bun.lock", "composer.", "go.", "package-lock.json", "package.json",
    "pnpm-lock.yaml", "poetry.lock", "pom.xml", "pyproject.toml", "requirements", "rust-toolchain",
    "setup.cfg", "setup.py", "uv.lock", "yarn.lock",
];

/// What checks of the run's base would fetch and build.
pub struct Needs<'a> {
    /// Changes whenever that may.
    key: String,
    has_packages: bool,
    /// The check, if it is Cargo's or Go's to build.
    build: Option<&'a str>,
}

impl<'a> Needs<'a> {
    pub fn of(Sites { job, mirror, .. }: &Sites<'a>) -> Result<Self, WorkerError> {
        let mut manifests = mirror.base_files()?.near_top();
        manifests.retain(|(name, _)| MANIFESTS.iter().any(|start| name.starts_with(start)));
        let check = job.settings.check.as_deref().or_else(|| job.task()?.check.as_deref());
        let build = check
            .filter(|_| manifests.iter().any(|(name, _)| name == "Cargo.toml" || name == "go.mod"));
        let mut hasher = DefaultHasher::new();
        (&manifests, &job.settings.setup, build, job.settings.sandbox.is_off).hash(&mut hasher);
        let is_fetched = job.settings.setup.is_some() && !job.settings.sandbox.is_off;
        let has_packages = build.is_some() || is_fetched && !manifests.is_empty();
        Ok(Self { key: format!("{:x}", hasher.finish()), has_packages, build })
    }
}

/// Does `work` in a check's site that has the seed's caches, and keeps nothing of what it writes there.
pub async fn visit<T>(
    sites: &Sites<'_>,
    contents: Contents,
    stream: &mut Stream,
    work: impl AsyncFnOnce(&mut Site<'_>) -> Result<T, WorkerError>,
) -> Result<T, WorkerError> {
    let needs = Needs::of(sites)?;
    let mut slot = sites.acquire(SlotKind::Check).await?;
    if needs.has_packages && !Seed::of(slot.path()).is_for(&needs.key) {
        let warm_up = async |site: &mut Site<'_>| Ok((warm_up(site, needs.build).await?, ()));
        renew(sites, slot, &needs, stream, warm_up).await?;
        slot = sites.acquire(SlotKind::Check).await?;
    }
    let folder = slot.path().to_owned();
    let work = async |site: &mut Site<'_>| {
        let done = work(site).await?;
        site.sandbox.stop_all().await;
        // This only spares the next check some copying.
        let _ = Seed::of(&folder).put_away(site.worktree.root());
        Ok(done)
    };
    seeded(sites, slot, contents, stream, work).await
}

/// Does `work` on the base. If it says that it came far enough, what it fetched and built is the slot's new seed.
pub async fn renew<T>(
    sites: &Sites<'_>,
    slot: Slot,
    needs: &Needs<'_>,
    stream: &mut Stream,
    work: impl AsyncFnOnce(&mut Site<'_>) -> Result<(bool, T), WorkerError>,
) -> Result<T, WorkerError> {
    let folder = slot.path().to_owned();
    let key = needs.key.clone();
    let work = async |site: &mut Site<'_>| {
        let (is_filled, done) = work(site).await?;
        if is_filled {
            site.sandbox.stop_all().await;
            let untracked = site.worktree.untracked().await?;
            let renew = move |seed: Seed, root: &Path, id_of: &dyn Fn(&Path) -> _| {
                seed.renew(key, root, &untracked, id_of)
            };
            with_seed(site, folder, renew).await?;
        }
        Ok(done)
    };
    seeded(sites, slot, Contents::to_check(sites.job.base.clone(), None), stream, work).await
}

async fn seeded<T>(
    sites: &Sites<'_>,
    slot: Slot,
    contents: Contents,
    stream: &mut Stream,
    work: impl AsyncFnOnce(&mut Site<'_>) -> Result<T, WorkerError>,
) -> Result<T, WorkerError> {
    let folder = slot.path().to_owned();
    let seed = Seed::of(slot.path());
    blocking(move || seed.restore()).await?;
    let work = async |site: &mut Site<'_>| {
        site.worktree.attach().await?;
        with_seed(site, folder, |seed, root, id_of| seed.lay_out(root, id_of)).await?;
        work(site).await
    };
    sites.visit(slot, contents, stream, work).await
}

async fn with_seed(
    site: &Site<'_>,
    slot: PathBuf,
    act: impl FnOnce(Seed, &Path, &dyn Fn(&Path) -> Option<String>) -> io::Result<()> + Send + 'static,
) -> Result<(), WorkerError> {
    let files = site.worktree.start_files()?;
    let root = site.worktree.root().to_owned();
    Ok(blocking(move || act(Seed::of(&slot), &root, &|path| files.id(path))).await?)
}

/// Fetches and builds what the check needs, for no verdict. Says whether `setup` got through.
async fn warm_up(site: &mut Site<'_>, build: Option<&str>) -> Result<bool, WorkerError> {
    let _span = Span::step(site.job.trace, names::WARM_UP);
    site.stream.show("warm-up");
    site.worktree.include(&site.job.inputs.files).await?;
    if let Some(setup) = &site.job.settings.setup
        && !site.execute(Step::Setup, setup, Vec::new()).await?.end.is_success()
    {
        return Ok(false);
    }
    site.sandbox.stop_all().await;
    if let Some(check) = build {
        // Cargo and Go then build the tests, and run none.
        let system = if OS == "macos" { "apple_darwin" } else { "unknown_linux_gnu" };
        let runner = format!("CARGO_TARGET_{ARCH}_{system}_RUNNER").to_uppercase();
        site.execute(
            Step::Check,
            check,
            vec![(runner, "true".to_owned()), ("GOFLAGS".to_owned(), "-exec=true".to_owned())],
        )
        .await?;
    }
    Ok(true)
}
