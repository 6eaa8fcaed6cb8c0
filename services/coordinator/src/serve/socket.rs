//! The home's lock, and its Unix socket.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};
use tokio::time::{Instant, sleep};

use super::{ServeError, at};
use crate::Home;

/// How long to wait for a coordinator that holds the lock to start answering, or to finish leaving.
const LOCK_PATIENCE: Duration = Duration::from_secs(45);

/// Takes the home's lock. Returns `None` if the coordinator that holds it is answering.
pub async fn lock(home: &Home) -> Result<Option<File>, ServeError> {
    let path = home.lock_file();
    let file = File::create(&path).map_err(at(&path))?;
    let deadline = Instant::now() + LOCK_PATIENCE;
    while Instant::now() < deadline {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(cause)) => return Err(at(&path)(cause)),
            Err(TryLockError::WouldBlock) if UnixStream::connect(home.socket()).await.is_ok() => {
                return Ok(None);
            }
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(10)).await,
        }
    }
    Err(ServeError::Taken { home: home.path().to_owned() })
}

/// Binds a socket that nobody but its owner can open, even for a moment.
pub fn listen(path: &Path) -> Result<UnixListener, ServeError> {
    // The lock is ours, so a socket that is there is a dead coordinator's.
    let _ = fs::remove_file(path);
    let socket = tokio::net::UnixSocket::new_stream().map_err(at(path))?;
    socket
        .bind(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o600)))
        .map_err(at(path))?;
    socket.listen(1024).map_err(at(path))
}
