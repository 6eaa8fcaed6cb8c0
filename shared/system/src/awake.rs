//! Time limits that don't count the time for which this process was frozen.

use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::time::error::Elapsed;

/// A limit is waited out in this many steps, so a freeze of any length uses up only one.
const STEPS: u32 = 16;
const SHORTEST_STEP: Duration = Duration::from_millis(100);

/// Like [`tokio::time::timeout`], but a freeze of the process uses up at most one step of the limit.
pub async fn timeout<F: IntoFuture>(limit: Duration, work: F) -> Result<F::Output, Elapsed> {
    let mut work = pin!(work.into_future());
    let mut left = limit;
    loop {
        let step = (limit / STEPS).max(SHORTEST_STEP).min(left);
        left -= step;
        match tokio::time::timeout(step, &mut work).await {
            Err(_) if !left.is_zero() => {}
            ended => return ended,
        }
    }
}

/// Resolves once a time limit has run out.
pub async fn expiry(limit: Duration) {
    let _ = timeout(limit, std::future::pending::<()>()).await;
}

/// Awaits `work`, and calls `stop` if `limit` runs out first. The work is never dropped, so it can finish cleanly.
///
/// The caller pins the work, because a large future that is passed by value would be stored twice.
pub async fn stop_after<F: Future>(
    limit: Duration,
    stop: impl FnOnce(),
    mut work: Pin<&mut F>,
) -> F::Output {
    tokio::select! {
        biased;
        () = expiry(limit) => stop(),
        output = &mut work => return output,
    }
    work.await
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::time::{Instant, advance};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_freeze_costs_a_limit_one_step() {
        let mut limit = pin!(expiry(Duration::from_secs(160)));
        assert!((&mut limit).now_or_never().is_none());

        advance(Duration::from_secs(1000)).await;
        let thawed = Instant::now();
        limit.await;

        assert_eq!(thawed.elapsed().as_secs(), 150);
    }
}
