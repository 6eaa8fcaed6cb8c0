//! Makes calls with the same prompt prefix wait for the first one, since a provider caches a prefix only once a reply has begun.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

const LONGEST_WAIT: Duration = Duration::from_secs(2);
const CACHE_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// By a digest of the prefix: when it was last sent, and whether its first reply has begun.
#[derive(Default)]
pub(super) struct Siblings(Mutex<HashMap<u64, (Instant, CancellationToken)>>);

impl Siblings {
    /// Returns a guard to the first call with this prefix. Later calls wait until it is dropped, or until `LONGEST_WAIT`.
    pub async fn take_turn(&self, prefix: u64) -> Option<DropGuard> {
        let begun = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, (at, _)| at.elapsed() < CACHE_LIFETIME);
            let is_first = !all.contains_key(&prefix);
            let (at, begun) =
                all.entry(prefix).or_insert_with(|| (Instant::now(), CancellationToken::new()));
            *at = Instant::now();
            if is_first {
                return Some(begun.clone().drop_guard());
            }
            begun.clone()
        };
        let _ = tokio::time::timeout(LONGEST_WAIT, begun.cancelled()).await;
        begun.cancel();
        None
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_call_waits_for_the_first_of_its_kind_but_not_for_long() {
        let siblings = Siblings::default();
        let first = siblings.take_turn(1).await;
        assert!(siblings.take_turn(1).now_or_never().is_none());
        drop(first);
        assert!(siblings.take_turn(1).now_or_never().is_some());

        let (_slow, began) = (siblings.take_turn(2).await, Instant::now());
        siblings.take_turn(2).await;
        assert_eq!(began.elapsed(), LONGEST_WAIT);
    }
}
