//! Makes one folder like another, and copies only what differs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use crate::grants::private;

/// An inode's time of change, which no command can set.
type Changed = (i64, i64);

/// For a file that is missing, a time before all others.
pub(super) fn changed_at(file: &Path) -> Changed {
    file.symlink_metadata().map_or((i64::MIN, 0), |found| changed(&found))
}

/// A file of `copy` that has changed `since` is not believed, however it looks. Cargo goes by times, so they are kept.
pub(super) fn make_like(original: &Path, copy: &Path, since: Changed) -> io::Result<()> {
    let mut folders = vec![(original.to_owned(), copy.to_owned())];
    while let Some((original, copy)) = folders.pop() {
        private::folder(&copy, Path::new(""))?;
        let wanted = list(&original)?;
        let mut present = list(&copy)?;
        for (name, theirs) in wanted {
            let from = original.join(&name);
            let to = copy.join(&name);
            let ours = present.remove(&name);
            let facts = |it: &Metadata| (it.mode(), it.len(), it.mtime(), it.mtime_nsec());
            if theirs.is_dir() {
                folders.push((from, to));
            } else if !ours.is_some_and(|it| facts(&it) == facts(&theirs) && changed(&it) < since) {
                private::remove(&to)?;
                copy_file(&from, &theirs, &to)?;
            }
        }
        present.keys().try_for_each(|name| private::remove(&copy.join(name)))?;
    }
    Ok(())
}

fn copy_file(from: &Path, found: &Metadata, to: &Path) -> io::Result<()> {
    if found.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if found.is_file() {
        fs::copy(from, to)?;
        File::open(to)?.set_modified(found.modified()?)?;
    }
    Ok(())
}

/// A folder that is missing is empty.
fn list(folder: &Path) -> io::Result<BTreeMap<OsString, Metadata>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        entries => entries?,
    };
    entries.map(|entry| entry.and_then(|it| Ok((it.file_name(), it.metadata()?)))).collect()
}

fn changed(found: &Metadata) -> Changed {
    (found.ctime(), found.ctime_nsec())
}
