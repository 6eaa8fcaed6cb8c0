//! What the files of a few commits say of a change: whether it grew too large, and whether it is still there.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use git2::{Oid, Repository};

use super::{MAX_READ_BYTES, differing_files, oid, read_blob};
use crate::{Bare, GitError, ObjectId};

/// The difference between `start` and a commit that descends from it.
#[derive(Clone, Debug, PartialEq)]
pub struct Changes {
    pub start: ObjectId,
    pub commit: ObjectId,
}

type Lines = HashSet<Vec<u8>>;

impl Bare {
    /// The files that a change makes, or lets grow, beyond `limit` bytes. One that has only moved is none of them.
    pub async fn grown_past(&self, change: Changes, limit: u64) -> Result<Vec<PathBuf>, GitError> {
        self.with_objects(move |objects| {
            let (mut files, database) =
                (differing_files(objects, &change.start, &change.commit)?, objects.odb()?);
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

    /// Whether nothing is left of `rival` once `own` has been made again, as `resolved`, on a start that has it.
    ///
    /// A line that neither side had is taken for a blend of the two, so only taking sides counts.
    pub async fn is_undone(
        &self,
        rival: Changes,
        own: Changes,
        resolved: Changes,
    ) -> Result<bool, GitError> {
        self.with_objects(move |objects| {
            let files = |it: &Changes| differing_files(objects, &it.start, &it.commit);
            let (rivals, touched) = (files(&rival)?, files(&resolved)?);
            if !rivals.keys().all(|path| touched.contains_key(path)) {
                return Ok(false);
            }
            let lines = |commit: &ObjectId, path: &Path| lines_of(objects, commit, path);
            let mut has_lines = false;
            for path in rivals.keys() {
                let (old, new) = (lines(&rival.start, path)?, lines(&rival.commit, path)?);
                let is_in = |lines: &Lines| match new.difference(&old).next() {
                    Some(_) => new.difference(&old).any(|line| lines.contains(line)),
                    None => old.difference(&new).any(|line| !lines.contains(line)),
                };
                has_lines |= old != new;
                // A file that is gone may have been moved.
                let places: BTreeSet<_> = match touched[path] {
                    [_, None] => touched.keys().collect(),
                    _ => BTreeSet::from([path]),
                };
                let [mut now, mut known] = [Lines::new(), old.clone()];
                for place in places {
                    now.extend(lines(&resolved.commit, place)?);
                    known.extend(lines(&own.commit, place)?);
                    known.extend(lines(&resolved.start, place)?);
                }
                // The task began with that change, and so chose to replace it.
                let was_seen = old != new && is_in(&lines(&own.start, path)?);
                if was_seen || is_in(&now) || !now.is_subset(&known) {
                    return Ok(false);
                }
            }
            Ok(has_lines)
        })
        .await
    }
}

/// A file that is missing has none.
fn lines_of(objects: &Repository, commit: &ObjectId, path: &Path) -> Result<Lines, git2::Error> {
    let blob = objects.find_commit(oid(commit)?)?.tree()?.get_path(path).ok().map(|it| it.id());
    let content = read_blob(objects, blob, MAX_READ_BYTES).unwrap_or_default();
    let lines = content.split(|byte| *byte == b'\n').map(|line| line.trim_ascii_end());
    Ok(lines.filter(|line| !line.is_empty()).map(<[u8]>::to_vec).collect())
}
