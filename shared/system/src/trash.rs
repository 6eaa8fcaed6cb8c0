//! Gets large folders out of the way at once, since deleting a `node_modules` can take many seconds.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io, thread};

/// With this many folders in the trash, deletion has fallen behind, and no more are accepted.
const CAPACITY: usize = 16;

/// A folder of folders that wait to be deleted.
pub struct Trash(PathBuf);

impl Trash {
    pub fn of(slot: &Path) -> Self {
        Self(slot.join("trash"))
    }

    /// Moves a folder into the trash. Fails if that is full, and the caller must then delete the folder itself.
    pub fn take(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        if fs::read_dir(&self.0)?.count() >= CAPACITY {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let name = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        fs::rename(folder, self.0.join(name.to_string()))
    }

    /// Deletes the current contents on a background thread, which stops if the process exits.
    pub fn empty_meanwhile(&self, remove: fn(&Path)) {
        let folders = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|it| it.path());
        let folders = Vec::from_iter(folders);
        if !folders.is_empty() {
            thread::spawn(move || folders.iter().for_each(|folder| remove(folder)));
        }
    }
}
