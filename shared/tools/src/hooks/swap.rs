//! Changes a worktree for a while, and then undoes it. All of it blocks, and none follows a link.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Write},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self, AtFlags, CWD, Mode, OFlags},
    io::Errno,
};

const SAFELY: OFlags = OFlags::CLOEXEC.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK);
const FOLDER: OFlags = SAFELY.union(OFlags::DIRECTORY);
const NEW: OFlags = SAFELY.union(OFlags::WRONLY).union(OFlags::CREATE).union(OFlags::EXCL);

/// Temporary changes to a worktree. Each is logged in `shelf` before it is made, so that it can be undone even after this process
/// has died. Dropping the value undoes them too.
pub(super) struct Swap {
    root: PathBuf,
    /// Holds the notes, and what was moved out of the way.
    shelf: PathBuf,
    /// The notes are numbered from 0.
    notes: usize,
}

/// The kinds of change. A note is one of these bytes followed by the path.
const SHELVED: u8 = b's';
const WROTE: u8 = b'w';
const MADE_FOLDER: u8 = b'f';

impl Swap {
    /// Undoes whatever an earlier swap has left.
    pub(super) fn begin(root: PathBuf, shelf: PathBuf) -> io::Result<Swap> {
        let mut swap = Swap { root, shelf, notes: 0 };
        while swap.note_path().exists() {
            swap.notes += 1;
        }
        swap.undo().map(|()| swap)
    }

    /// Moves whatever is at `path` out of the worktree.
    pub(super) fn hide(&mut self, path: &Path) -> io::Result<()> {
        let kept = self.note_path().with_extension("kept");
        self.note(SHELVED, path)?;
        self.move_out(path, &kept)
    }

    /// Puts a file at `path`, whatever is there or on the way there.
    pub(super) fn put(&mut self, path: &Path, content: &[u8], can_run: bool) -> io::Result<()> {
        let mut folder = PathBuf::new();
        for name in path.parent().into_iter().flatten() {
            folder.push(name);
            if self.open(&folder).is_err() {
                self.hide(&folder)?;
                self.note(MADE_FOLDER, &folder)?;
                fs::mkdirat(self.parent(&folder)?.0, name, Mode::from_raw_mode(0o777))?;
            }
        }
        self.hide(path)?;
        self.note(WROTE, path)?;
        let (folder, name) = self.parent(path)?;
        let mode = Mode::from_raw_mode(if can_run { 0o777 } else { 0o666 });
        File::from(fs::openat(folder, name, NEW, mode)?).write_all(content)
    }

    /// Undoes the changes, the last one first.
    pub(super) fn undo(&mut self) -> io::Result<()> {
        while self.notes > 0 {
            self.notes -= 1;
            let note = self.note_path();
            let undone = self.revert(&note).and_then(|()| std::fs::remove_file(&note));
            undone.inspect_err(|_| self.notes += 1)?;
        }
        Ok(())
    }

    fn note_path(&self) -> PathBuf {
        self.shelf.join(format!("{}.note", self.notes))
    }

    fn note(&mut self, change: u8, path: &Path) -> io::Result<()> {
        std::fs::create_dir_all(&self.shelf)?;
        std::fs::write(self.note_path(), [&[change], path.as_os_str().as_bytes()].concat())?;
        self.notes += 1;
        Ok(())
    }

    /// Undoes one note's change. Safe to call if the change was never made, or has been undone already.
    fn revert(&self, note: &Path) -> io::Result<()> {
        let text = std::fs::read(note)?;
        let Some((&change, path)) = text.split_first() else { return Ok(()) };
        let path = Path::new(OsStr::from_bytes(path));
        let kept = note.with_extension("kept");
        match change {
            WROTE => self.discard(path)?,
            SHELVED if kept.symlink_metadata().is_ok() => {
                self.discard(path)?;
                let (folder, name) = self.parent(path)?;
                fs::renameat(CWD, &kept, folder, name)?;
            }
            MADE_FOLDER => {
                // It stays if a hook has left something of its own in it.
                if let Ok((folder, name)) = self.parent(path) {
                    let _ = fs::unlinkat(folder, name, AtFlags::REMOVEDIR);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn discard(&self, path: &Path) -> io::Result<()> {
        let waste = self.shelf.join(format!("{:016x}.waste", fastrand::u64(..)));
        self.move_out(path, &waste)?;
        // It has left the worktree already, so a failure to delete it does no harm.
        let _ = std::fs::remove_file(&waste).or_else(|_| std::fs::remove_dir_all(&waste));
        Ok(())
    }

    fn move_out(&self, path: &Path, to: &Path) -> io::Result<()> {
        match self.parent(path).and_then(|(folder, name)| fs::renameat(folder, name, CWD, to)) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn parent<'a>(&self, path: &'a Path) -> Result<(OwnedFd, &'a OsStr), Errno> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.open(folder)?, name))
    }

    fn open(&self, folder: &Path) -> Result<OwnedFd, Errno> {
        let top = fs::open(&self.root, FOLDER, Mode::empty())?;
        folder.iter().try_fold(top, |above, name| match name == ".." || name == "/" {
            true => Err(Errno::INVAL),
            false => fs::openat(above, name, FOLDER, Mode::empty()),
        })
    }
}

impl Drop for Swap {
    fn drop(&mut self) {
        let _ = self.undo();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_swap_whose_process_died_is_undone_by_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("tree");
        fs::create_dir(&root).unwrap();
        fs::write(root.join("a"), "the agent's").unwrap();
        let begin = || Swap::begin(root.clone(), folder.path().join("shelf")).unwrap();
        let mut swap = begin();
        for path in ["a", "b/c"] {
            swap.put(Path::new(path), b"the user's", false).unwrap();
        }
        std::mem::forget(swap);

        let _next = begin();

        assert_eq!(fs::read_to_string(root.join("a")).unwrap(), "the agent's");
        assert!(!root.join("b").exists());
    }
}
