//! Compares two commits, file by file.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use git2::{Oid, Patch, Repository};

use super::{FOLDER_MODE, MAX_COUNTED_BYTES, MAX_READ_BYTES, oid, read_blob};
use crate::program::path_of;
use crate::{Bare, GitError, ObjectId};

/// The most files of one change whose lines are counted.
const MAX_COUNTED_FILES: usize = 2000;

/// One file that differs between two trees.
#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub added: u32,
    pub removed: u32,
    /// The new size.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

/// The difference between `start` and a commit that descends from it.
#[derive(Clone, Debug, PartialEq)]
pub struct Changes {
    pub start: ObjectId,
    pub commit: ObjectId,
}

impl Bare {
    /// The files that differ between two commits, sorted by path.
    pub async fn changes(
        &self,
        from: &ObjectId,
        to: &ObjectId,
    ) -> Result<Vec<FileChange>, GitError> {
        let from = from.clone();
        let to = to.clone();
        self.with_objects(move |objects| {
            let files = differing_files(objects, &from, &to)?;
            let database = objects.odb()?;
            let changes = files.into_iter().enumerate().map(|(position, (path, [old, new]))| {
                let kind = match (old, new) {
                    (None, _) => ChangeKind::Added,
                    (_, None) => ChangeKind::Deleted,
                    _ => ChangeKind::Modified,
                };
                let counts = (position < MAX_COUNTED_FILES)
                    .then(|| count_lines(objects, old, new))
                    .flatten();
                let (added, removed) = counts.unwrap_or_default();
                let size = new
                    .and_then(|blob| database.read_header(blob).ok())
                    .map_or(0, |(size, _)| size);
                FileChange { path, kind, added, removed, bytes: size as u64 }
            });
            Ok(changes.collect())
        })
        .await
    }

    /// The paths that differ between two commits. It reads no file.
    pub async fn changed_paths(
        &self,
        from: &ObjectId,
        to: &ObjectId,
    ) -> Result<Vec<PathBuf>, GitError> {
        let from = from.clone();
        let to = to.clone();
        self.with_objects(move |objects| {
            Ok(differing_files(objects, &from, &to)?.into_keys().collect())
        })
        .await
    }

    /// The files that a change adds or grows and that exceed `limit` bytes. A file that has only moved does not count.
    pub async fn grown_past(&self, change: Changes, limit: u64) -> Result<Vec<PathBuf>, GitError> {
        self.with_objects(move |objects| {
            let mut files = differing_files(objects, &change.start, &change.commit)?;
            let database = objects.odb()?;
            let size = |blob: Option<Oid>| {
                blob.and_then(|blob| database.read_header(blob).ok()).map_or(0, |it| it.0 as u64)
            };
            let moved: HashSet<_> = files.values().map(|[old, _]| *old).collect();
            files.retain(|_, [old, new]| {
                size(*new) > limit && size(*new) > size(*old) && !moved.contains(new)
            });
            Ok(files.into_keys().collect())
        })
        .await
    }

    /// Applies `look` to the old and the new content of each file that differs between two commits. A file that is missing, or
    /// too large to read, is empty.
    pub async fn look_into_changes<T: Send + 'static>(
        &self,
        from: &ObjectId,
        to: &ObjectId,
        look: impl Fn(&[u8]) -> T + Send + 'static,
    ) -> Result<Vec<(PathBuf, [T; 2])>, GitError> {
        let from = from.clone();
        let to = to.clone();
        self.with_objects(move |objects| {
            let look_in =
                |blob| look(&read_blob(objects, blob, MAX_READ_BYTES).unwrap_or_default());
            Ok(differing_files(objects, &from, &to)?
                .into_iter()
                .map(|(path, sides)| (path, sides.map(look_in)))
                .collect())
        })
        .await
    }
}

/// The old and the new object of one name.
type Sides = [Option<Oid>; 2];

pub(super) fn differing_files(
    objects: &Repository,
    from: &ObjectId,
    to: &ObjectId,
) -> Result<BTreeMap<PathBuf, Sides>, git2::Error> {
    differences(objects, from, to, |_| {})
}

/// Walks two commits' trees without entering folders that are equal, and shows `visit` those that are not. git2's own
/// diff enters them all, and takes twenty times as long as git on a large tree.
pub(super) fn differences(
    objects: &Repository,
    from: &ObjectId,
    to: &ObjectId,
    mut visit: impl FnMut(Sides),
) -> Result<BTreeMap<PathBuf, Sides>, git2::Error> {
    let mut files = BTreeMap::new();
    let tree = |commit| Ok::<_, git2::Error>(Some(objects.find_commit(oid(commit)?)?.tree_id()));
    let mut folders = vec![(PathBuf::new(), [tree(from)?, tree(to)?])];
    while let Some((folder, trees)) = folders.pop() {
        visit(trees);
        let mut entries = BTreeMap::<Vec<u8>, [Option<(Oid, i32)>; 2]>::new();
        for (side, tree) in trees.into_iter().enumerate() {
            let Some(tree) = tree else { continue };
            for entry in &objects.find_tree(tree)? {
                entries.entry(entry.name_bytes().to_vec()).or_default()[side] =
                    Some((entry.id(), entry.filemode()));
            }
        }
        for (name, sides) in entries.into_iter().filter(|(_, [old, new])| old != new) {
            let path = Path::join(&folder, path_of(&name));
            let only = |are_folders| {
                sides.map(|side| {
                    side.filter(|(_, mode)| (*mode == FOLDER_MODE) == are_folders)
                        .map(|(oid, _)| oid)
                })
            };
            if only(true) != [None, None] {
                folders.push((path.clone(), only(true)));
            }
            if only(false) != [None, None] {
                files.insert(path, only(false));
            }
        }
    }
    Ok(files)
}

/// Lines added and removed. `None` if a side is very large, or is not a blob in this repository.
fn count_lines(objects: &Repository, old: Option<Oid>, new: Option<Oid>) -> Option<(u32, u32)> {
    let old = read_blob(objects, old, MAX_COUNTED_BYTES)?;
    let new = read_blob(objects, new, MAX_COUNTED_BYTES)?;
    let (_, added, removed) =
        Patch::from_buffers(&old, None, &new, None, None).ok()?.line_stats().ok()?;
    Some((added.try_into().ok()?, removed.try_into().ok()?))
}
