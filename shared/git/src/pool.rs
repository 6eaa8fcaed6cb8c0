//! The slots of one repository: their layout on disk, and how they are freed.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use withy_system::blocking;

use crate::error::AtPath;
use crate::folders::{folders_in, remove_all};
use crate::{GitError, git_dir};

/// In a pool, the file that each job of a server locks and touches.
const USE: &str = "in-use";

pub(crate) const TREE: &str = "tree";

/// A file that records the settings with which the slot's files were written. Without it, they are not reused.
pub(crate) const STAMP: &str = "stamp";

/// The folder, beside the slots, that keeps the files of damaged ones.
pub(crate) const ASIDE: &str = "damaged";

/// A file that names the job whose work in the slot may not be stored yet.
pub(crate) const OWNER: &str = "owner";

/// A file that names the base of the slot's last job, and the tenant that all of its jobs share.
pub(crate) const TENANT: &str = "tenant";

const LOCK: &str = "lock";

/// What a slot is used for. One that ran a task is never given to a check, since it keeps that task's caches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlotKind {
    Task,
    Check,
}

impl SlotKind {
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Check => "check",
        }
    }
}

/// The folder that holds one repository's slots and mirrors.
#[derive(Clone)]
pub struct Pool(pub PathBuf);

/// A slot that has files in it.
#[derive(Clone, Debug)]
pub struct UsedSlot {
    pub path: PathBuf,
    kind: SlotKind,
    number: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SlotState {
    /// Free, and all the work done in it is stored.
    Idle,
    Locked,
    /// It may hold work that is stored nowhere else. The job's name is empty if it can't be read.
    Owned(String),
}

impl Pool {
    /// The pools in a folder of them.
    pub fn all(folder: &Path) -> Result<Vec<Self>, GitError> {
        Ok(folders_in(folder)?.into_iter().map(Self).collect())
    }

    /// On a server's worker, the repository that holds the history it has been sent.
    pub fn received(&self) -> PathBuf {
        self.0.join("mirror.git")
    }

    pub fn mirror(&self, name: &str) -> PathBuf {
        self.mirrors().join(format!("{name}.git"))
    }

    /// All the folders that hold history.
    pub fn histories(&self) -> [PathBuf; 4] {
        [self.received(), self.mirrors(), self.trunks(), self.modules()]
    }

    pub(crate) fn mirrors(&self) -> PathBuf {
        self.0.join("mirrors")
    }

    pub(crate) fn modules(&self) -> PathBuf {
        self.0.join("modules")
    }

    pub(crate) fn trunks(&self) -> PathBuf {
        self.0.join("trunk")
    }

    /// The folders that keep the files of damaged worktrees.
    pub fn set_aside(&self) -> Result<Vec<PathBuf>, GitError> {
        folders_in(&self.0.join(ASIDE))
    }

    /// The slots that have files in them, in the order in which jobs take them.
    pub fn slots(&self) -> Result<Vec<UsedSlot>, GitError> {
        let mut slots: Vec<_> = folders_in(&self.0)?.into_iter().filter_map(UsedSlot::at).collect();
        slots.retain(|slot| !contents(&slot.path).is_ok_and(|paths| paths.is_empty()));
        slots.sort_by_key(|slot| (slot.kind.prefix(), slot.number));
        Ok(slots)
    }

    /// The folders of the slots for checks, in use or not.
    pub fn check_slots(&self) -> Vec<PathBuf> {
        let slots = folders_in(&self.0).into_iter().flatten().filter_map(UsedSlot::at);
        slots.filter(|slot| slot.kind == SlotKind::Check).map(|slot| slot.path).collect()
    }

    /// The check slots that are dedicated to `tenant`. One that is being emptied is left out.
    pub fn check_slots_of(&self, tenant: &str) -> Vec<PathBuf> {
        self.check_slots().into_iter().filter(|slot| last_base(slot, tenant).is_some()).collect()
    }

    /// Keeps [`Self::free_unused`] from freeing anything until the result is dropped.
    pub async fn hold(&self) -> Result<File, GitError> {
        let path = self.0.join(USE);
        fs::create_dir_all(&self.0).at(&self.0)?;
        blocking(move || {
            File::create(&path).and_then(|file| file.lock_shared().map(|()| file)).at(&path)
        })
        .await
    }

    /// On a server's worker, frees what no job has used for `keep`. A slot with work that was never stored stays.
    pub async fn free_unused(&self, keep: Duration) -> Result<(), GitError> {
        let is_old = |path: &Path| {
            path.metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|it| it.elapsed().is_ok_and(|age| age > keep))
        };
        let path = self.0.join(USE);
        let Some(_lock) = File::open(&path).ok().filter(|it| it.try_lock().is_ok()) else {
            return Ok(());
        };
        let is_unused = is_old(&path);
        if is_unused {
            self.trim(0).await?;
        }
        let slots = self.slots()?;
        let owners = Vec::from_iter(slots.iter().filter_map(|it| match it.state() {
            Ok(SlotState::Owned(job)) => Some(job),
            _ => None,
        }));
        let mut old = folders_in(&self.mirrors())?;
        old.retain(|it| {
            is_old(it)
                && !owners.iter().any(|job| {
                    it.file_stem().is_some_and(|run| job.starts_with(&*run.to_string_lossy()))
                })
        });
        if is_unused && slots.is_empty() {
            old.extend(self.histories());
        }
        for folder in old {
            remove_all(&folder).await?;
        }
        Ok(())
    }

    /// Frees the idle slots beyond the first `cap` of each kind.
    pub async fn trim(&self, cap: usize) -> Result<(), GitError> {
        let slots = self.slots()?;
        for kind in slots.chunk_by(|one, next| one.kind.prefix() == next.kind.prefix()) {
            let idle = kind.iter().filter(|slot| matches!(slot.state(), Ok(SlotState::Idle)));
            for slot in idle.skip(cap).collect::<Vec<_>>() {
                slot.free(SlotState::Idle).await?;
            }
        }
        Ok(())
    }
}

/// The base of the slot's last job, if the slot is this tenant's.
pub(crate) fn last_base(slot: &Path, tenant: &str) -> Option<String> {
    let note = fs::read_to_string(slot.join(TENANT)).ok()?;
    note.split_once(' ').filter(|(_, last)| *last == tenant).map(|(base, _)| base.to_owned())
}

pub(crate) fn try_lock(slot: &Path) -> Result<Option<File>, GitError> {
    fs::create_dir_all(slot).at(slot)?;
    let path = slot.join(LOCK);
    let lock = File::create(&path).at(&path)?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).at(&path),
    }
}

impl UsedSlot {
    fn at(path: PathBuf) -> Option<Self> {
        let (prefix, number) = path.file_name()?.to_str()?.split_once('-')?;
        let kind =
            [SlotKind::Task, SlotKind::Check].into_iter().find(|kind| kind.prefix() == prefix)?;
        let number = number.parse().ok()?;
        Some(Self { path, kind, number })
    }

    pub fn state(&self) -> Result<SlotState, GitError> {
        // Check the owner first: trying an owned slot's lock could make its job fail to get it just as it comes back.
        let state = ownership(&self.path)?;
        if state != SlotState::Idle {
            return Ok(state);
        }
        let Some(lock) = try_lock(&self.path)? else { return Ok(SlotState::Locked) };
        let _ = lock.unlock();
        Ok(state)
    }

    /// Removes the slot's files if it is unlocked and still as it was `seen`, and says whether it did.
    ///
    /// The folder and its lock stay, so the numbers have no gaps and nobody locks a file that is gone.
    pub async fn free(&self, seen: SlotState) -> Result<bool, GitError> {
        let slot = self.path.clone();
        blocking(move || {
            let Some(lock) = try_lock(&slot)? else { return Ok(false) };
            let is_as_seen = ownership(&slot)? == seen;
            if is_as_seen {
                empty(&slot, &[])?;
            }
            let _ = lock.unlock();
            Ok(is_as_seen)
        })
        .await
    }
}

fn ownership(slot: &Path) -> Result<SlotState, GitError> {
    let path = slot.join(OWNER);
    match fs::symlink_metadata(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(SlotState::Idle),
        found => {
            let name = found.at(&path)?.is_file().then(|| fs::read_to_string(&path).ok());
            Ok(SlotState::Owned(name.flatten().unwrap_or_default()))
        }
    }
}

/// Removes everything in a slot except `spared` and its lock, which the caller must hold.
pub(crate) fn empty(slot: &Path, spared: &[&str]) -> Result<(), GitError> {
    // These go first, so that a half-removed tree is never taken for a job's work or used again.
    let marks = [slot.join(STAMP), slot.join(OWNER), slot.join(TENANT)];
    let mut paths = marks
        .into_iter()
        .chain(contents(slot)?)
        .filter(|path| !spared.iter().any(|it| path.ends_with(it)));
    paths.try_for_each(|path| git_dir::remove(&path))
}

fn contents(slot: &Path) -> Result<Vec<PathBuf>, GitError> {
    let paths = fs::read_dir(slot).at(slot)?.map(|entry| entry.map(|entry| entry.path()).at(slot));
    paths.filter(|path| !path.as_ref().is_ok_and(|path| path.ends_with(LOCK))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Slot;

    async fn used(pool: &Pool, job: &str) -> Slot {
        let slot = Slot::acquire(&pool.0, SlotKind::Task, &[job.to_owned()]).await.unwrap();
        fs::write(slot.path().join("file"), job).unwrap();
        slot
    }

    #[tokio::test]
    async fn trimming_spares_locked_and_owned_slots_and_a_job_still_finds_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let pool = Pool(folder.path().to_owned());
        let (first, second) = (used(&pool, "first").await, used(&pool, "second").await);
        let (_locked, owned) = (used(&pool, "locked").await, used(&pool, "owned").await);
        owned.keep_for("owned").unwrap();
        drop((first, second, owned));

        pool.trim(1).await.unwrap();

        let left = pool.slots().unwrap();
        let left: Vec<_> = left.iter().map(|slot| (slot.number, slot.state().unwrap())).collect();
        let owned = SlotState::Owned("owned".to_owned());
        assert_eq!(left, [(0, SlotState::Idle), (2, SlotState::Locked), (3, owned)]);
        assert!(used(&pool, "owned").await.holds_own_work());
    }

    #[tokio::test]
    async fn a_slot_that_got_an_owner_since_it_was_seen_is_not_freed() {
        let folder = tempfile::tempdir().unwrap();
        let pool = Pool(folder.path().to_owned());
        used(&pool, "late").await.keep_for("late").unwrap();

        assert!(!pool.slots().unwrap()[0].free(SlotState::Idle).await.unwrap());
        assert!(pool.0.join("task-0/file").exists());
    }
}
