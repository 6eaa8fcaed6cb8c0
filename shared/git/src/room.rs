//! Finds out whether a full disk made a command fail.

use std::io::Write;
use std::path::Path;

use withy_system::blocking;

use crate::says_disk_is_full;

/// A command that ran out of room often removes what it had written, so a disk this full counts as full.
const LOW_BYTES: u64 = 256 << 20;
const TRIAL_BYTES: usize = 1 << 20;

/// The line of a failed command's output that blames a full disk, if `folder`'s is indeed full. A test may print the
/// same words.
pub async fn starved(output: &str, folder: &Path) -> Option<String> {
    let line = output.lines().find(|line| says_disk_is_full(line))?.to_owned();
    let folder = folder.to_owned();
    blocking(move || {
        // An exceeded quota shows only when a write fails.
        let trial = || tempfile::tempfile_in(&folder)?.write_all(&vec![1; TRIAL_BYTES]);
        let is_full = free_bytes(&folder).is_some_and(|free| free < LOW_BYTES)
            || trial().is_err_and(|error| says_disk_is_full(&error.to_string()));
        is_full.then_some(line)
    })
    .await
}

pub fn free_bytes(folder: &Path) -> Option<u64> {
    rustix::fs::statvfs(folder).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
