//! Keeps workers dialled in to a team's server. Each does one job and exits, so nothing of one job is in the next.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use withy_git::Pool;
use withy_system::Signals;

/// How long a worker gets to hand its job back.
const DRAIN_LIMIT: Duration = Duration::from_secs(45);
const LOOK_INTERVAL: Duration = Duration::from_mins(10);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Keeps `size` processes of `member` running until SIGTERM or SIGINT, and then has them hand their jobs back. Whatever in
/// `folder` no job has used for `keep` is removed.
pub async fn keep_pool(
    size: usize,
    (folder, keep): (&Path, Duration),
    member: impl Fn() -> Command,
) -> io::Result<()> {
    let mut signals = Signals::listen()?;
    let draining = CancellationToken::new();
    let drain = async {
        tokio::select! { () = signals.next() => {} () = keep_freeing(folder, keep) => {} }
        tracing::info!("draining");
        draining.cancel();
        Ok(())
    };
    tokio::try_join!(drain, try_join_all((0..size).map(|_| keep_one(&member, &draining)))).map(drop)
}

/// In a pool's worker, resolves once the pool is draining or gone. Either closes its standard input, so no signal is needed.
pub async fn dismissal() {
    if let Ok(mut input) =
        io::stdin().as_fd().try_clone_to_owned().and_then(pipe::Receiver::from_owned_fd)
    {
        let _ = input.read_u8().await;
    }
}

async fn keep_freeing(folder: &Path, keep: Duration) {
    loop {
        sleep(keep.min(LOOK_INTERVAL)).await;
        free_unused(folder, keep).await;
    }
}

/// Frees what no job has used for `keep`, in every repository's pool under a server worker's `folder`.
pub async fn free_unused(folder: &Path, keep: Duration) {
    for pool in Pool::all(folder).unwrap_or_default() {
        if let Err(error) = pool.free_unused(keep).await {
            tracing::warn!(%error, "old worktrees could not be freed");
        }
    }
}

async fn keep_one(member: &impl Fn() -> Command, draining: &CancellationToken) -> io::Result<()> {
    let mut pause = FIRST_PAUSE;
    while !draining.is_cancelled() {
        let began = Instant::now();
        let mut child =
            member().stdin(Stdio::piped()).process_group(0).kill_on_drop(true).spawn()?;
        let input = child.stdin.take();
        let Some(exit) = draining.run_until_cancelled(child.wait()).await else {
            drop(input);
            return timeout(DRAIN_LIMIT, child.wait()).await.map_or(Ok(()), |exit| exit.map(drop));
        };
        if exit?.success() || began.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        } else {
            draining.run_until_cancelled(sleep(pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
    Ok(())
}
