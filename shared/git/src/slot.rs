//! One job's hold on a slot.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use withy_system::blocking;

use crate::pool::{self, OWNER, TENANT, TREE, try_lock};
use crate::{GitError, Mirror, SlotKind, git_dir};

/// A folder for one job's worktree, locked while this value or its process lives.
///
/// Slots are used again, as resetting one is many times quicker than a new checkout. Each keeps its path,
/// since compilers key their caches on it.
pub struct Slot {
    pub(crate) path: PathBuf,
    pub(crate) kind: SlotKind,
    is_own: bool,
    lock: File,
}

impl Slot {
    /// Takes the slot of `pool` that was kept for one of a job's `names`, else the first free one, else a new one.
    pub async fn acquire(pool: &Path, kind: SlotKind, names: &[String]) -> Result<Self, GitError> {
        let pool = pool.to_owned();
        let names = names.to_owned();
        blocking(move || {
            let prefix = kind.prefix();
            let paths = || (0_u32..).map(|number| pool.join(format!("{prefix}-{number}")));
            // A slot that was deleted by hand leaves a gap in the numbers.
            let slots = fs::read_dir(&pool).into_iter().flatten().flatten().map(|slot| slot.path());
            let is_of_kind = |path: &Path| {
                path.file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
            };
            let own = slots.filter(|path| {
                is_of_kind(path) && owner(path).is_some_and(|it| names.contains(&it))
            });
            for path in own.chain(paths()) {
                let Some(lock) = try_lock(&path)? else { continue };
                let owner = owner(&path);
                if owner.as_ref().is_none_or(|owner| names.contains(owner)) {
                    return Ok(Self { path, kind, is_own: owner.is_some(), lock });
                }
            }
            unreachable!("a new slot is free")
        })
        .await
    }

    /// Empties the slot unless it is this tenant's. A task's slot is also emptied unless its last base is an ancestor of the
    /// mirror's, since its caches reveal what was built. A slot that was kept for the job keeps its worktree, to be set aside.
    pub async fn dedicate_to(&self, tenant: &str, mirror: &Mirror) -> Result<(), GitError> {
        let slot = self.path.clone();
        let is_own = self.is_own;
        let is_fit = match pool::last_base(&slot, tenant) {
            Some(base) => self.kind == SlotKind::Check || mirror.base_reaches(&base).await,
            None => false,
        };
        let note = format!("{} {tenant}", mirror.base);
        blocking(move || {
            if !is_fit {
                pool::empty(&slot, if is_own { &[OWNER, TREE] } else { &[] })?;
            }
            git_dir::replace(&slot.join(TENANT), note.as_bytes())
        })
        .await
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn kind(&self) -> SlotKind {
        self.kind
    }

    /// Whether it was kept for this job, with work that is stored nowhere else.
    pub fn holds_own_work(&self) -> bool {
        self.is_own
    }

    /// Keeps the slot for the job of this name, even after this process has died, until `release`.
    pub(crate) fn keep_for(&self, job: &str) -> Result<(), GitError> {
        git_dir::replace(&self.path.join(OWNER), job.as_bytes())
    }

    pub(crate) fn release(&self) -> Result<(), GitError> {
        git_dir::remove(&self.path.join(OWNER))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting still shares the file.
        let _ = self.lock.unlock();
    }
}

/// The job that the slot is kept for. An empty name, as after a power cut, is ignored, or the slot would be kept for ever.
fn owner(slot: &Path) -> Option<String> {
    fs::read_to_string(slot.join(OWNER)).ok().filter(|name| !name.is_empty())
}
