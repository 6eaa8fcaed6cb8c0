//! The bounds on a lease's connections: how many there may be, and when they end.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::io::{InspectReader, InspectWriter};
use tokio_util::sync::CancellationToken;
use withy_system::timeout;

/// Package managers open some fifty connections at once.
pub(super) const MAX_TUNNELS: usize = 128;
const IDLE_TIME: Duration = Duration::from_secs(10 * 60);

/// The free slots of each lease that has a connection open, by its token. The slots keep an entry alive.
static FREE: Mutex<BTreeMap<String, Weak<Semaphore>>> = Mutex::new(BTreeMap::new());

/// A lease's right to one connection.
pub(super) struct Slot {
    _permit: OwnedSemaphorePermit,
    ended: CancellationToken,
    traffic: Arc<Notify>,
    idle_time: Duration,
}

impl Slot {
    /// Takes one of a lease's slots, unless all are in use.
    pub fn reserve(token: &str, ended: CancellationToken) -> Option<Self> {
        let mut leases = FREE.lock().unwrap_or_else(PoisonError::into_inner);
        leases.retain(|_, free| free.strong_count() > 0);
        let free = leases.get(token).and_then(Weak::upgrade);
        let free = free.unwrap_or_else(|| Arc::new(Semaphore::new(MAX_TUNNELS)));
        leases.insert(token.to_owned(), Arc::downgrade(&free));
        Some(Self {
            _permit: free.try_acquire_owned().ok()?,
            ended,
            traffic: Arc::default(),
            idle_time: IDLE_TIME,
        })
    }

    /// Wraps `stream`, so that bytes in either direction keep the connection from being idle.
    pub fn watch<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
    ) -> impl AsyncRead + AsyncWrite + Unpin + use<S> {
        let traffic = Arc::clone(&self.traffic);
        let note = move |_: &[u8]| traffic.notify_one();
        InspectWriter::new(InspectReader::new(stream, note.clone()), note)
    }

    /// Runs `work` until it is done, the lease has ended, or the watched stream has gone idle.
    pub async fn carry(self, work: impl Future) {
        let idle =
            async { while timeout(self.idle_time, self.traffic.notified()).await.is_ok() {} };
        tokio::select! {
            _ = work => {}
            () = self.ended.cancelled() => {}
            () = idle => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    fn reserve(token: &str) -> Option<Slot> {
        Slot::reserve(token, CancellationToken::new())
    }

    #[tokio::test]
    async fn bytes_in_either_direction_count_as_traffic() {
        let slot = reserve("busy").unwrap();
        let had_traffic = || slot.traffic.notified().now_or_never().is_some();
        let (mut near, far) = duplex(16);
        let mut far = slot.watch(far);
        far.write_u8(1).await.unwrap();
        assert!(had_traffic());
        near.write_u8(2).await.unwrap();
        assert!(!had_traffic());
        far.read_u8().await.unwrap();
        assert!(had_traffic());
    }

    #[tokio::test]
    async fn a_tunnel_without_traffic_is_closed() {
        let slot = Slot { idle_time: Duration::from_millis(1), ..reserve("idle").unwrap() };
        let (mut near, far) = duplex(16);
        let mut far = slot.watch(far);
        let carrying = slot.carry(async move { far.read_u8().await });
        timeout(Duration::from_secs(30), carrying).await.unwrap();
        assert_eq!(near.read(&mut [0]).await.unwrap(), 0);
    }

    #[test]
    fn each_lease_has_a_limit_of_its_own() {
        let mut all: Vec<_> = (0..MAX_TUNNELS).map(|_| reserve("full").unwrap()).collect();
        assert!(reserve("full").is_none());
        assert!(reserve("other").is_some());
        all.pop();
        assert!(reserve("full").is_some());
    }
}
