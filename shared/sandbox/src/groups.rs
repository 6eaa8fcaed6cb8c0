//! Ends process groups, and finds out which of them still hold a process.

use std::time::Duration;

use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use crate::children::Leader;

/// The time that a process has to tidy up, as git does with its lock files.
const GRACE: Duration = Duration::from_millis(500);
/// How long to wait after SIGKILL, which a process stuck in the kernel can outlast.
const KILL_WAIT: Duration = Duration::from_secs(2);
/// No event says that a process other than a child has died, so it takes polling.
const POLL: Duration = Duration::from_millis(5);

/// Asks the groups to end, kills what remains, and waits until it has gone.
pub(crate) async fn end(mut leaders: Vec<Leader>) {
    // A stopped process handles SIGTERM only after SIGCONT.
    let steps = [(&[Signal::TERM, Signal::CONT][..], GRACE), (&[Signal::KILL], KILL_WAIT)];
    for (signals, wait) in steps {
        leaders.retain(|leader| {
            signals.iter().fold(false, |sent, &signal| leader.signal(signal) | sent)
        });
        let _ = timeout(wait, async {
            release_empty(&mut leaders).await;
            while !leaders.is_empty() {
                sleep(POLL).await;
                release_empty(&mut leaders).await;
            }
        })
        .await;
    }
}

/// Drops, and so reaps, the leaders of groups in which nothing is alive.
#[cfg(target_os = "linux")]
pub(crate) async fn release_empty(leaders: &mut Vec<Leader>) {
    if !leaders.is_empty()
        && let Ok(Some(live)) = tokio::task::spawn_blocking(crate::procfs::live_groups).await
    {
        leaders.retain(|leader| live.contains(&leader.id()));
    }
}

/// Drops, and so reaps, the leaders of groups in which nothing is alive.
#[cfg(not(target_os = "linux"))]
pub(crate) async fn release_empty(leaders: &mut Vec<Leader>) {
    leaders.retain(Leader::has_members);
}
