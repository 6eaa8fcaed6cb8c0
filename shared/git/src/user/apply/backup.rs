//! Copies of the index and of the files that are about to change.
//!
//! git cannot be asked to undo its own work: it may have been stopped halfway, `merge --abort` gives up on a file that
//! a hook has edited, and `reset --hard` would take the user's other edits too.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Applier;
use super::obstacles::{folders_of, look_at};
use crate::GitError;
use crate::error::AtPath;
use crate::user::dirty::copy_with_time;

pub(super) struct Backup<'a> {
    applier: &'a Applier<'a>,
    folder: TempDir,
    saved: Vec<&'a Path>,
    /// The paths that had no file, and the folders above them that did not exist.
    absent: BTreeSet<&'a Path>,
}

impl<'a> Backup<'a> {
    pub fn take(applier: &'a Applier<'a>, paths: &'a [PathBuf]) -> Result<Self, GitError> {
        let root = applier.root;
        let folder = applier.scratch_folder()?;
        let index = applier.git_dir.join("index");
        if index.exists() {
            copy_with_time(&index, &folder.path().join("index")).at(&index)?;
        }
        let mut backup = Self { applier, folder, saved: Vec::new(), absent: BTreeSet::new() };
        for path in paths {
            match look_at(root, path) {
                Some(found) if !found.is_dir() => {
                    copy(&root.join(path), &backup.copy_of(path)).at(path)?;
                    backup.saved.push(path);
                }
                Some(_) => {}
                None => {
                    let places = folders_of(path).chain([path.as_path()]);
                    backup.absent.extend(places.filter(|place| look_at(root, place).is_none()));
                }
            }
        }
        Ok(backup)
    }

    /// Restores only what differs, so that a file which git never touched keeps its mtime.
    pub fn restore(&self) -> Result<(), GitError> {
        let root = self.applier.root;
        for &path in self.absent.iter().rev() {
            match look_at(root, path) {
                // A folder stays if something else has put a file in it.
                Some(found) if found.is_dir() => drop(fs::remove_dir(root.join(path))),
                Some(_) => fs::remove_file(root.join(path)).at(path)?,
                None => {}
            }
        }
        for &path in &self.saved {
            self.restore_file(path).at(path)?;
        }
        let index = self.applier.git_dir.join("index");
        self.restore_index(&index).at(&index)
    }

    /// Leaves the copies on disk, and says where.
    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    fn restore_file(&self, path: &Path) -> io::Result<()> {
        let root = self.applier.root;
        // A folder may have been turned into a file or a link.
        for folder in folders_of(path) {
            if look_at(root, folder).is_some_and(|found| !found.is_dir()) {
                fs::remove_file(root.join(folder))?;
            }
        }
        let saved = self.copy_of(path);
        let place = root.join(path);
        match look_at(root, path) {
            Some(found) if found.is_dir() => fs::remove_dir(&place)?,
            Some(_) if are_same(&saved, &place)? => return Ok(()),
            Some(_) => fs::remove_file(&place)?,
            None => {}
        }
        copy(&saved, &place)
    }

    fn restore_index(&self, index: &Path) -> io::Result<()> {
        let saved = self.folder.path().join("index");
        match are_same(&saved, index) {
            Ok(false) => {}
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => return Ok(()),
        }
        // Use git's own lock-and-rename protocol, so that this and a running git don't clash.
        let lock = index.with_extension("lock");
        File::create_new(&lock)?;
        copy_with_time(&saved, &lock).and_then(|()| fs::rename(&lock, index)).inspect_err(|_| {
            let _ = fs::remove_file(&lock);
        })
    }

    fn copy_of(&self, path: &Path) -> PathBuf {
        self.folder.path().join("files").join(path)
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().expect("a file is in a folder"))?;
    if from.is_symlink() { symlink(fs::read_link(from)?, to) } else { fs::copy(from, to).map(drop) }
}

fn are_same(one: &Path, other: &Path) -> io::Result<bool> {
    if one.is_symlink() || other.is_symlink() {
        return Ok(fs::read_link(one).ok() == fs::read_link(other).ok());
    }
    let facts = |path| fs::metadata(path).map(|found| (found.len(), found.permissions()));
    Ok(facts(one)? == facts(other)? && fs::read(one)? == fs::read(other)?)
}
