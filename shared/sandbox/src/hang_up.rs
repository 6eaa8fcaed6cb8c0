//! Notices that the process at the other end of a socket has gone.

use std::os::fd::OwnedFd;

use tokio::io::{Interest, unix::AsyncFd};

/// Waits for a socket's other end to close, and reads nothing from it.
pub(crate) async fn hung_up(socket: OwnedFd) {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is held.
    #[allow(unsafe_code)]
    let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) };
    let Ok(socket) = socket else { return };
    while let Ok(mut ready) = socket.readable().await
        && !ready.ready().is_read_closed()
    {
        ready.clear_ready();
    }
}
