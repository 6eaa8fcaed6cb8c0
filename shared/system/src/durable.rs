//! Writes that a power cut can't undo. All of this blocks.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;

const MAX_THREADS: usize = 8;

/// Syncs files and folders in parallel, so that the file system can commit them together.
pub fn sync_all(paths: &[PathBuf]) -> io::Result<()> {
    let sync = |paths: &[PathBuf]| paths.iter().try_for_each(|path| File::open(path)?.sync_all());
    thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(MAX_THREADS).max(1));
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || sync(share))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a sync does not panic"))
    })
}

/// Replaces a file atomically, so that even after a power cut it has the old content or the new. Only its owner can read it.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().expect("a file is in a folder");
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Adds to the end of a file, which it makes if need be.
pub fn append(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(content)?;
    file.sync_all()
}

/// Syncs every disk. It can take seconds.
pub fn sync_disks() {
    rustix::fs::sync();
}
