//! What every service asks of the operating system: its signals, threads, clock, disk, programs, proxies and names for itself.
//!
//! It knows nothing of withy, and depends on no other crate of it.

mod awake;
pub mod durable;
mod proxy;
mod signals;
mod trash;

use std::ffi::OsStr;
use std::net::IpAddr;
use std::path::PathBuf;

pub use awake::{expiry, stop_after, timeout};
pub use proxy::{PROXY_VARIABLES, Proxy};
use rustix::fs::{Access, access};
pub use signals::Signals;
pub use trash::Trash;

/// Runs blocking work on a thread outside the async pool.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    start_blocking(work).await
}

/// As [`blocking`], but the work starts now, and not when the result is first awaited.
pub fn start_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> {
    let task = tokio::task::spawn_blocking(work);
    async { task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())) }
}

/// Where the program with this name is, among the folders of a `PATH`.
pub fn find_program(name: &str, path: &OsStr) -> Option<PathBuf> {
    let mut places = std::env::split_paths(path).map(|folder| folder.join(name));
    places.find(|place| place.is_file() && access(place, Access::EXEC_OK).is_ok())
}

/// Whether a URL's host names this machine, whatever any name server says.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_that_a_stranger_could_own_is_loopback() {
        for host in ["localhost", "LocalHost", "127.0.0.2", "::1", "[::1]", "[::ffff:127.0.0.1]"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["", "0.0.0.0", "10.0.0.1", "localhost.example.com", "127.0.0.1.example.com"] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
