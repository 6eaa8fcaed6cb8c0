//! Finds the uncommitted edits that a change of trees would overwrite.
//!
//! git's own refusal is not enough: it overwrites ignored files, brings deleted ones back, and stops at the first kind
//! of fault.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Applier, ApplyError, Method, Proposal};
use crate::error::AtPath;
use crate::program::{fields, path_of};
use crate::{GitError, ObjectId};

const NO_MODE: &str = "000000";
const SUBMODULE_MODE: &str = "160000";

/// One path at which two trees differ.
pub(crate) struct Change {
    pub path: PathBuf,
    /// The mode and the id of the file that the first tree has there.
    old_file: Option<String>,
    becomes_file: bool,
    is_removal: bool,
}

impl Proposal<'_> {
    /// Gives the paths that landing would change. Fails if that would overwrite, or commit, an edit of the user's.
    pub(super) async fn clear_changes(&self) -> Result<Vec<PathBuf>, ApplyError> {
        let applier = self.applier;
        let changes = applier.changes(&self.before, &self.after).await?;
        let mut edits = applier.edited(&changes).await?;
        edits.extend(unknown_files(applier.root, &changes)?);
        let paths: BTreeSet<_> = changes.into_iter().map(|change| change.path).collect();

        let mut staged = Vec::new();
        if self.method() != Method::Files {
            let call = applier.git.call("diff-index --cached --name-only --no-renames -z");
            let output = call.args([self.before.as_str(), "--"]).run().await?;
            staged.extend(fields(&output).map(path_of));
        }
        edits.extend(staged.iter().filter(|path| overlaps(&paths, path)).cloned());
        if !edits.is_empty() {
            Err(ApplyError::InTheWay(edits.into_iter().collect()))
        } else if !staged.is_empty() && self.method() != Method::FastForward {
            Err(ApplyError::Staged(staged))
        } else {
            Ok(paths.into_iter().collect())
        }
    }
}

impl Applier<'_> {
    pub(super) async fn changes(
        &self,
        from: &ObjectId,
        to: &ObjectId,
    ) -> Result<Vec<Change>, GitError> {
        let call = self.git.call("diff-tree -r --no-renames --ignore-submodules=none -z");
        let output = call.args([from.as_str(), to.as_str(), "--"]).run().await?;
        Ok(changes_in(&output))
    }

    /// The files that the changes replace, and that differ on disk from the first tree.
    async fn edited(&self, changes: &[Change]) -> Result<BTreeSet<PathBuf>, GitError> {
        let tagged = self.git.call("ls-files -t -z").run().await?;
        let sparse: HashSet<_> =
            fields(&tagged).filter_map(|entry| entry.strip_prefix(b"S ")).collect();
        let mut entries = Vec::new();
        for Change { path, old_file, is_removal, .. } in changes {
            let name = path.as_os_str().as_bytes();
            let is_rightly_missing =
                (*is_removal || sparse.contains(name)) && look_at(self.root, path).is_none();
            if let Some(old_file) = old_file.as_ref().filter(|_| !is_rightly_missing) {
                entries.extend([old_file.as_bytes(), b"\t", name, b"\0"].concat());
            }
        }
        // In a new index, no `assume-unchanged` or `skip-worktree` mark hides an edit.
        let index = self.scratch_index()?;
        let call = index.git.call("-c core.ignoreStat=false update-index -z --index-info");
        call.input(entries).run().await?;
        index.git.call("-c core.ignoreStat=false update-index -q --refresh").ask().await?;
        let output = index.git.call("diff-files --name-only -z").run().await?;
        Ok(fields(&output).map(path_of).collect())
    }
}

/// Reads the output of `diff-tree -r --no-renames -z`.
pub(crate) fn changes_in(output: &[u8]) -> Vec<Change> {
    let fields: Vec<_> = fields(output).collect();
    let is_file = |mode| mode != NO_MODE && mode != SUBMODULE_MODE;
    let changes = fields.as_chunks().0.iter().filter_map(|[facts, path]| {
        let mut facts = str::from_utf8(facts).ok()?.trim_start_matches(':').split(' ');
        let old_mode = facts.next()?;
        let new_mode = facts.next()?;
        let old_id = facts.next()?;
        Some(Change {
            path: path_of(path),
            old_file: is_file(old_mode).then(|| format!("{old_mode} {old_id}")),
            becomes_file: is_file(new_mode),
            is_removal: new_mode == NO_MODE,
        })
    });
    changes.collect()
}

/// The metadata at `path` in the checkout. `None` if a parent folder is a symlink, as those are not followed.
pub(super) fn look_at(root: &Path, path: &Path) -> Option<Metadata> {
    let found = |path: &Path| fs::symlink_metadata(root.join(path)).ok();
    let is_reachable = folders_of(path).all(|folder| found(folder).is_some_and(|it| it.is_dir()));
    found(path).filter(|_| is_reachable)
}

/// The folders that a relative path is in, innermost first.
pub(super) fn folders_of(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty())
}

/// The files that the first tree does not have, and that stand where a new file or its folder must go.
fn unknown_files(root: &Path, changes: &[Change]) -> Result<Vec<PathBuf>, GitError> {
    // Files are told apart by inode, since on some file systems `Readme` is `README`.
    let identity = |found: &Metadata| (found.dev(), found.ino());
    let removed = changes.iter().filter(|change| change.old_file.is_some() && change.is_removal);
    let removed: HashSet<_> =
        removed.filter_map(|change| look_at(root, &change.path)).map(|it| identity(&it)).collect();

    let mut unknown = Vec::new();
    let mut to_visit = Vec::new();
    let is_unknown = |found: &Metadata| !found.is_dir() && !removed.contains(&identity(found));
    for change in changes.iter().filter(|change| change.old_file.is_none() && !change.is_removal) {
        let places = folders_of(&change.path).chain([change.path.as_path()]);
        let taken = places.filter(|place| look_at(root, place).is_some_and(|it| is_unknown(&it)));
        unknown.extend(taken.map(Path::to_owned));
        if change.becomes_file && look_at(root, &change.path).is_some_and(|it| it.is_dir()) {
            to_visit.push(change.path.clone());
        }
    }
    while let Some(folder) = to_visit.pop() {
        for entry in fs::read_dir(root.join(&folder)).at(&folder)? {
            let entry = entry.at(&folder)?;
            let path = folder.join(entry.file_name());
            let found = entry.metadata().at(&folder)?;
            if found.is_dir() {
                to_visit.push(path);
            } else if is_unknown(&found) {
                unknown.push(path);
            }
        }
    }
    Ok(unknown)
}

/// Whether `path` is one of `paths`, lies under one, or holds one.
fn overlaps(paths: &BTreeSet<PathBuf>, path: &Path) -> bool {
    paths.range(path.to_owned()..).next().is_some_and(|next| next.starts_with(path))
        || folders_of(path).any(|folder| paths.contains(folder))
}
