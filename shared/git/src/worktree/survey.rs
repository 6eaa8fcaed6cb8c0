//! Looks over a used worktree's tracked folders in one pass, on several threads. It changes nothing.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread;

use super::reset::threads;
use super::settled::{Settled, mark, quiet_before};
use crate::GitError;
use crate::error::AtPath;
use crate::program::{fields, path_of};

/// Fewer folders are not worth a thread.
const FOLDERS_PER_THREAD: usize = 100;

/// What is wrong with an entry.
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

#[derive(Default)]
pub(super) struct Survey {
    /// The paths are relative to the root, and pass through no symlink.
    pub findings: Vec<(PathBuf, Finding)>,
    pub settled: Settled,
}

struct Tracked<'a> {
    /// Sorted, as an index is.
    files: Vec<&'a [u8]>,
    /// The top is the empty path.
    folders: BTreeSet<&'a [u8]>,
}

/// `files` is the index, as `ls-files -z` lists it. A `settled` folder is read only if one of `restored` is under it.
pub(super) fn survey(
    root: &Path,
    files: &[u8],
    settled: &Settled,
    restored: &BTreeSet<PathBuf>,
) -> Result<Survey, GitError> {
    let tracked = Tracked::new(files);
    let quiet_before = quiet_before();
    let touched: HashSet<_> = restored.iter().flat_map(|path| path.ancestors()).collect();
    let folders = Vec::from_iter(tracked.folders.iter().copied());
    let threads = folders.len().div_ceil(FOLDERS_PER_THREAD).min(threads());
    let look = |share: usize| {
        let mut survey = Survey::default();
        for folder in folders.iter().skip(share).step_by(threads) {
            let name = path_of(folder);
            let findings = survey.findings.len();
            let place = root.join(&name);
            let found = own_folder(&place).at(&place)?;
            let mark = mark(folder, &found);
            survey.findings.extend(closed(&found).map(|finding| (name.clone(), finding)));
            let is_settled = settled.0.contains(&mark) && !touched.contains(&*name) || {
                let latest = tracked.look_in(&place, folder, &mut survey.findings).at(&place)?;
                latest.max(found.ctime()) < quiet_before && survey.findings.len() == findings
            };
            survey.settled.0.extend(is_settled.then_some(mark));
        }
        Ok::<_, GitError>(survey)
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|share| scope.spawn(move || look(share))).collect();
        let mut survey = look(0)?;
        for other in others {
            let other = other.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            survey.findings.extend(other.findings);
            survey.settled.0.extend(other.settled.0);
        }
        Ok(survey)
    })
}

/// Fails unless `place` is a real folder: a symlink would lead whoever acts on the findings out of the worktree.
fn own_folder(place: &Path) -> io::Result<Metadata> {
    let found = place.components().as_path().symlink_metadata()?;
    if found.is_dir() { Ok(found) } else { Err(ErrorKind::NotADirectory.into()) }
}

impl<'a> Tracked<'a> {
    fn new(list: &'a [u8]) -> Self {
        let (files, mut folders): (Vec<_>, _) = (fields(list).collect(), BTreeSet::new());
        let mut last: &[u8] = &[];
        folders.insert(last);
        for folder in files.iter().copied().map(parent) {
            if std::mem::replace(&mut last, folder) != folder {
                let mut folder = folder;
                while folders.insert(folder) {
                    folder = parent(folder);
                }
            }
        }
        Self { files, folders }
    }

    /// Adds a folder's findings, and gives the latest ctime of its tracked files.
    fn look_in(
        &self,
        place: &Path,
        folder: &[u8],
        findings: &mut Vec<(PathBuf, Finding)>,
    ) -> io::Result<i64> {
        let mut path = if folder.is_empty() { Vec::new() } else { [folder, b"/"].concat() };
        let prefix = path.len();
        let mut latest = 0;
        for entry in fs::read_dir(place)? {
            let entry = entry?;
            let name = entry.file_name();
            let found = entry.metadata()?;
            path.truncate(prefix);
            path.extend(name.as_bytes());
            let is_listed = self.files.binary_search(&&*path).is_ok();
            latest = latest.max(if is_listed { found.ctime() } else { 0 });
            let mut note = |finding| findings.push((path_of(&path), finding));
            if path == b".git" {
                continue;
            } else if name == ".git" || !(found.is_file() || found.is_dir() || found.is_symlink()) {
                note(Finding::UnseenByGit);
            } else if is_listed && found.is_dir() {
                note(Finding::Submodule);
            } else if !is_listed && !self.folders.contains(&*path) {
                note(Finding::Untracked);
            } else if is_listed && let Some(finding) = closed(&found) {
                note(finding);
            }
        }
        Ok(latest)
    }
}

fn closed(found: &Metadata) -> Option<Finding> {
    let mode = found.mode();
    (!found.is_symlink() && mode & 0o600 != 0o600).then_some(Finding::Closed { mode })
}

fn parent(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).unwrap_or(0)]
}
