//! The folders of a slot that a survey need not read again.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use crate::{GitError, git_dir};

const FILE: &str = "settled";

/// Git, like some file systems, can't tell two changes in the same second apart.
const QUIET_SECONDS: i64 = 2;

/// The marks of folders that held only tracked files, none of which had changed recently.
///
/// No entry can come or go without changing its folder's [`mark`], and git notices any change to a file that is there.
#[derive(Default)]
pub(super) struct Settled(pub HashSet<u64>);

impl Settled {
    pub fn load(slot: &Path) -> Self {
        let saved = fs::read(slot.join(FILE)).unwrap_or_default();
        Self(saved.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    pub fn save(&self, slot: &Path) -> Result<(), GitError> {
        let marks: Vec<_> = self.0.iter().flat_map(|mark| mark.to_le_bytes()).collect();
        git_dir::replace(&slot.join(FILE), &marks)
    }
}

/// A hash that changes with the folder's entries. It uses the inode's ctime, which no job can set.
pub(super) fn mark(path: &[u8], folder: &Metadata) -> u64 {
    let mut hasher = DefaultHasher::new();
    (path, folder.ino(), folder.ctime(), folder.ctime_nsec()).hash(&mut hasher);
    hasher.finish()
}

/// An entry whose ctime is before this counts as not recently changed.
pub(super) fn quiet_before() -> i64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.as_secs().cast_signed() - QUIET_SECONDS
}
