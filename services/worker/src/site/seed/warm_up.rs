//! Sets up and builds the base only to fill a seed. It gives no verdict.

use std::env::consts::{ARCH, OS};
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use withy_git::{Slot, SlotKind};
use withy_telemetry::{Span, names};

use super::{Progress, for_checks, for_tasks};
use crate::WorkerError;
use crate::site::{Site, Sites, Step};
use crate::stream::Stream;

/// A file in the run's mirror. It is locked during a warm-up, and lists the tenants that have had one.
const LOCK: &str = "warm-up";
const POLL: Duration = Duration::from_millis(20);

/// Once no build tool has run for this long, the build counts as done, so other jobs don't wait for the rest of the check.
const QUIET: Duration = Duration::from_secs(10);
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// Returns once there is a seed that the run's jobs can share, or there will be none soon. The first job to ask makes it.
pub async fn build_once(sites: &Sites<'_>, stream: &mut Stream) -> Result<(), WorkerError> {
    let needs = &sites.needs;
    if !needs.has_packages || !needs.is_movable() || for_tasks::find(sites).await.is_some() {
        return Ok(());
    }
    stream.show("warm-up");
    let mut lock = File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(sites.mirror.path().join(LOCK))?;
    // `setup` and the build may each take up to `check_timeout`.
    let deadline = Instant::now() + 2 * sites.job.settings.check_timeout;
    let cancel = stream.cancellation();
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        if Instant::now() > deadline {
            return Ok(());
        }
        cancel.run_until_cancelled(sleep(POLL)).await.ok_or(WorkerError::Cancelled)?;
    }
    let served = format!("[{}]", sites.lenders.tenant);
    if !io::read_to_string(&lock)?.contains(&served) {
        in_slot(sites, sites.acquire(SlotKind::Check).await?, stream).await?;
        lock.write_all(served.as_bytes())?;
    }
    Ok(lock.unlock()?)
}

pub(super) async fn in_slot(
    sites: &Sites<'_>,
    slot: Slot,
    stream: &mut Stream,
) -> Result<(), WorkerError> {
    let work = async |site: &mut Site<'_>| Ok((warm_up(sites, site).await?, ()));
    Box::pin(for_checks::visit_base(sites, slot, stream, work)).await
}

async fn warm_up(sites: &Sites<'_>, site: &mut Site<'_>) -> Result<Progress, WorkerError> {
    let _span = Span::step(site.job.trace, names::WARM_UP);
    site.stream.show("warm-up");
    site.worktree.include(&site.job.inputs.files).await?;
    let mut progress = Progress::Complete;
    if let Some(setup) = &site.job.settings.setup {
        if !site.execute(Step::Setup, setup, Vec::new()).await?.end.is_success() {
            progress = Progress::NotSetUp;
        }
        site.sandbox.stop_all().await;
    }
    if let Some(check) = sites.needs.build.as_ref().filter(|_| progress == Progress::Complete) {
        let has_passed = tokio::select! {
            built = site.execute(Step::Check, check, without_running_tests()) => built?.end.is_success(),
            () = builds_end(), if sites.needs.is_movable() => false,
        };
        progress = if has_passed { Progress::Complete } else { Progress::SetUp };
    }
    match site.stream.cancellation().is_cancelled() {
        true => Err(WorkerError::Cancelled),
        false => Ok(progress),
    }
}

/// With these, Cargo and Go build the tests and run none.
fn without_running_tests() -> Vec<(String, String)> {
    let system = if OS == "macos" { "apple_darwin" } else { "unknown_linux_gnu" };
    let runner = format!("CARGO_TARGET_{ARCH}_{system}_RUNNER").to_uppercase();
    vec![(runner, "true".to_owned()), ("GOFLAGS".to_owned(), "-exec=true".to_owned())]
}

async fn builds_end() {
    let mut last_seen = Instant::now();
    while last_seen.elapsed() < QUIET {
        sleep(LOOK_INTERVAL).await;
        let is_build_tool =
            |name: &str| matches!(name, "cargo" | "go") || name.starts_with("cargo-");
        if withy_sandbox::is_running(is_build_tool) != Some(false) {
            last_seen = Instant::now();
        }
    }
}
