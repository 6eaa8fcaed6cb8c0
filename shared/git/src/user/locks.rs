//! Removes the lock files that git leaves on withy's own refs when it is killed, or the power fails.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::UserRepository;
use crate::{GitError, git_dir};

/// A lock on any other ref may belong to one of the user's own commands, so it is never removed.
const OWN_REFS: [&str; 2] = ["refs/withy/", "refs/heads/withy/"];
/// git holds a ref's lock for milliseconds.
const STALE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

impl UserRepository {
    /// If `name` is one of withy's refs, waits until it is unlocked, and removes a lock that has become stale.
    pub(super) async fn unlock(&self, name: &str) -> Result<(), GitError> {
        if !OWN_REFS.iter().any(|start| name.starts_with(start)) {
            return Ok(());
        }
        let (lock, began) = (self.common_dir.join(format!("{name}.lock")), Instant::now());
        while let Ok(written) = lock.metadata().and_then(|found| found.modified()) {
            if written.elapsed().unwrap_or_default().max(began.elapsed()) > STALE {
                return git_dir::remove(&lock);
            }
            sleep(POLL).await;
        }
        Ok(())
    }
}
