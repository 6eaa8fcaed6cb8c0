//! Restores a check's slot from a seed: only content-keyed caches, and Cargo's builds of dependencies.

use std::fs;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::copy::{Files, Transfer, changed_at};
use super::{CACHES, IdOf, Seed, TARGETS, is_real_folder, numbered};
use crate::grants::caches::{COMPILED, MAY_HAVE_OWN_PACKAGES, PRE_COMMIT};
use crate::grants::cargo::TARGET;
use crate::grants::private;

/// A marker file, written once the copies match the seed. Anything changed after it was changed by a job.
pub(super) const MARK: &str = "restored";

impl Seed {
    /// Makes the caches of `slot` what the seed has, and nothing else.
    pub fn restore(&self, slot: &Path) -> io::Result<()> {
        let mark = slot.join(MARK);
        let transfer =
            Transfer { from: &self.slot, to: slot, files: Files::Copied, since: changed_at(&mark) };
        for name in [CACHES, TARGETS] {
            transfer.make_like(&self.part(name), &slot.join(name))?;
        }
        if slot != self.slot {
            private::remove(&slot.join(CACHES).join(PRE_COMMIT))?;
        }
        fs::write(mark, "restored")?;
        expire_go_tests(slot)
    }

    /// Removes the caches that may hold the project's own code, from a slot that has just been restored.
    pub fn forget_own_code(slot: &Path) -> io::Result<()> {
        let mut names = COMPILED.iter().chain(MAY_HAVE_OWN_PACKAGES);
        names.try_for_each(|name| private::remove(&slot.join(CACHES).join(name)))
    }

    /// Moves the restored build folders into a worktree that has just been checked out.
    pub fn lay_out(&self, slot: &Path, worktree: &Path, id_of: IdOf<'_>) -> io::Result<()> {
        if !self.has_same_vendored(id_of) {
            return private::remove(&slot.join(CACHES).join(TARGET));
        }
        for (stored, place) in numbered(slot.join(TARGETS), &self.record.targets) {
            let place = worktree.join(place);
            let is_free = place.symlink_metadata().is_err();
            if is_free && place.parent().is_some_and(is_real_folder) && stored.exists() {
                fs::rename(stored, place)?;
            }
        }
        Ok(())
    }

    /// Moves the build folders out of the worktree after a candidate's check, so the next restore copies only what changed.
    pub fn put_away(&self, slot: &Path, worktree: &Path) -> io::Result<()> {
        for (stored, place) in numbered(slot.join(TARGETS), &self.record.targets) {
            if is_real_folder(&worktree.join(place)) && !stored.exists() {
                fs::rename(worktree.join(place), stored)?;
            }
        }
        Ok(())
    }
}

/// Expires Go's cached test results, as `go clean -testcache` does. Their key misses some of what a test may run or read.
pub(super) fn expire_go_tests(slot: &Path) -> io::Result<()> {
    let now = format!("{}\n", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
    private::write(&slot.join(CACHES), Path::new("go-build/testexpire.txt"), now.as_bytes())
}
