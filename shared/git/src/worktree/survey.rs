//! Looks over a used worktree's tracked folders in one pass, on several threads. It changes nothing.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread;

use super::reset::threads;
use crate::GitError;
use crate::error::AtPath;
use crate::program::{fields, path_of};

/// Fewer folders are not worth a thread.
const FOLDERS_PER_THREAD: usize = 100;

/// What keeps an entry from being as a new checkout would have it.
pub(super) enum Finding {
    Untracked,
    /// A `.git`, a pipe or a socket.
    UnseenByGit,
    /// A submodule's folder, which may have anything in it.
    Submodule,
    /// Its owner can't read it, or can't write it.
    Closed {
        mode: u32,
    },
}

struct Tracked<'a> {
    files: HashSet<&'a [u8]>,
    /// The top is the empty path.
    folders: BTreeSet<&'a [u8]>,
}

/// `files` is the index, as `ls-files -z` lists it. The paths found are from `root`, and no link is on their way.
pub(super) fn survey(root: &Path, files: &[u8]) -> Result<Vec<(PathBuf, Finding)>, GitError> {
    let tracked = Tracked::new(files);
    let folders = Vec::from_iter(tracked.folders.iter().copied());
    let threads = folders.len().div_ceil(FOLDERS_PER_THREAD).min(threads());
    let look = |share: usize| {
        let mut findings = Vec::new();
        for folder in folders.iter().skip(share).step_by(threads) {
            tracked.look_in(root, folder, &mut findings).at(&root.join(path_of(folder)))?;
        }
        Ok::<_, GitError>(findings)
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|share| scope.spawn(move || look(share))).collect();
        let mut findings = look(0)?;
        for other in others {
            findings.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(findings)
    })
}

impl<'a> Tracked<'a> {
    fn new(list: &'a [u8]) -> Self {
        let (files, mut folders): (HashSet<_>, _) = (fields(list).collect(), BTreeSet::new());
        let mut last: &[u8] = &[];
        folders.insert(last);
        for folder in fields(list).map(parent) {
            if std::mem::replace(&mut last, folder) != folder {
                let mut folder = folder;
                while folders.insert(folder) {
                    folder = parent(folder);
                }
            }
        }
        Self { files, folders }
    }

    fn look_in(
        &self,
        root: &Path,
        folder: &[u8],
        findings: &mut Vec<(PathBuf, Finding)>,
    ) -> io::Result<()> {
        let place = root.join(path_of(folder));
        // A link in a folder's place would lead whoever acts on the findings out of the worktree.
        if !place.components().as_path().symlink_metadata()?.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        let mut path = if folder.is_empty() { Vec::new() } else { [folder, b"/"].concat() };
        let prefix = path.len();
        for entry in fs::read_dir(place)? {
            let entry = entry?;
            let (name, found) = (entry.file_name(), entry.metadata()?);
            path.truncate(prefix);
            path.extend(name.as_bytes());
            let (is_listed, mode) = (self.files.contains(&*path), found.permissions().mode());
            let mut note = |finding| findings.push((path_of(&path), finding));
            if path == b".git" {
                continue;
            } else if name == ".git" || !(found.is_file() || found.is_dir() || found.is_symlink()) {
                note(Finding::UnseenByGit);
            } else if is_listed && found.is_dir() {
                note(Finding::Submodule);
            } else if !is_listed && !self.folders.contains(&*path) {
                note(Finding::Untracked);
            } else if !found.is_symlink() && mode & 0o600 != 0o600 {
                note(Finding::Closed { mode });
            }
        }
        Ok(())
    }
}

fn parent(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).unwrap_or(0)]
}
