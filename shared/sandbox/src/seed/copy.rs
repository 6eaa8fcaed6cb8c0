//! Copies folders from a seed to a slot.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::time::SystemTime;

use memchr::{memchr, memmem};

use crate::grants::private;

/// Larger files are not searched for slot paths: no script or path list that an installer writes is this big.
const MAX_REWRITTEN_BYTES: u64 = 256 << 10;

/// An inode's ctime, which no command can set.
pub(super) type Changed = (i64, i64);

/// A copy from the seed in slot `from` to slot `to`, which may be the same. Symlinks into `from` are redirected into `to`.
#[derive(Clone, Copy)]
pub(super) struct Transfer<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    pub files: Files,
    /// When the last transfer ended. A copy that has not changed since then is kept, if it still matches its original.
    pub since: Option<Changed>,
}

/// How regular files are copied. They keep their mtimes unless the variant says otherwise, since Cargo and Python rely on those.
#[derive(Clone, Copy)]
pub(super) enum Files {
    Copied,
    Linked,
    Dated(SystemTime),
    /// In text files, the source slot's path is replaced with the destination slot's.
    Relocated,
}

impl Transfer<'_> {
    /// Makes the folder `copy` mirror `original`, removing anything extra.
    pub(super) fn make_like(&self, original: &Path, copy: &Path) -> io::Result<()> {
        let mut folders = vec![(original.to_owned(), copy.to_owned())];
        while let Some((original, copy)) = folders.pop() {
            private::folder(&copy, Path::new(""))?;
            let mut present = list(&copy)?;
            for (name, theirs) in list(&original)? {
                let (from, to) = (original.join(&name), copy.join(&name));
                match present.remove(&name) {
                    _ if theirs.is_dir() => folders.push((from, to)),
                    Some(ours) if self.is_current(&ours, &theirs) => self.redate(&ours, &to)?,
                    Some(_) => {
                        private::remove(&to).and_then(|()| self.file(&from, &theirs, &to))?
                    }
                    None => self.file(&from, &theirs, &to)?,
                }
            }
            present.keys().try_for_each(|name| private::remove(&copy.join(name)))?;
        }
        Ok(())
    }

    fn is_current(&self, ours: &Metadata, theirs: &Metadata) -> bool {
        let is_dated = matches!(self.files, Files::Dated(_));
        self.since.is_some_and(|since| changed(ours) < since)
            && (ours.mode(), ours.len()) == (theirs.mode(), theirs.len())
            && (is_dated || ours.modified().ok() == theirs.modified().ok())
    }

    fn redate(&self, ours: &Metadata, copy: &Path) -> io::Result<()> {
        match self.files {
            Files::Dated(time) if ours.is_file() => File::open(copy)?.set_modified(time),
            _ => Ok(()),
        }
    }

    fn file(&self, from: &Path, found: &Metadata, to: &Path) -> io::Result<()> {
        if found.is_symlink() {
            let target = fs::read_link(from)?;
            let moved = self.relocated(target.as_os_str().as_bytes());
            return symlink(moved.as_deref().map_or(target.as_os_str(), OsStr::from_bytes), to);
        }
        let time = match self.files {
            _ if !found.is_file() => return Ok(()),
            Files::Linked => return fs::hard_link(from, to),
            Files::Dated(time) => time,
            Files::Relocated if found.len() <= MAX_REWRITTEN_BYTES => {
                // It gets a new time, so that Python compiles it again.
                if let Some(text) = self.relocated(&fs::read(from)?) {
                    fs::write(to, text)?;
                    return fs::set_permissions(to, found.permissions());
                }
                found.modified()?
            }
            _ => found.modified()?,
        };
        fs::copy(from, to)?;
        File::open(to)?.set_modified(time)
    }

    /// `text` with the source slot's path replaced by the destination's. `None` if it has no such path, or is binary.
    fn relocated(&self, text: &[u8]) -> Option<Vec<u8>> {
        let [old, new] = [self.from, self.to].map(|it| [it.as_os_str().as_bytes(), b"/"].concat());
        let (mut moved, mut done) = (Vec::new(), 0);
        for start in memmem::find_iter(text, &old) {
            moved.extend([&text[done..start], &new].concat());
            done = start + old.len();
        }
        (done > 0 && memchr(0, text).is_none()).then(|| [&moved, &text[done..]].concat())
    }
}

/// A folder that is missing is empty.
fn list(folder: &Path) -> io::Result<BTreeMap<OsString, Metadata>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        entries => entries?,
    };
    entries.map(|entry| entry.and_then(|it| Ok((it.file_name(), it.metadata()?)))).collect()
}

pub(super) fn changed_at(path: &Path) -> Option<Changed> {
    path.symlink_metadata().ok().as_ref().map(changed)
}

fn changed(found: &Metadata) -> Changed {
    (found.ctime(), found.ctime_nsec())
}
