//! Detects a conflict resolution that dropped the other side's change instead of keeping both.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use git2::Repository;

use super::diff::differing_files;
use super::{MAX_READ_BYTES, oid, read_blob};
use crate::{Bare, Changes, GitError, ObjectId};

/// How many times each line occurs in some files.
#[derive(Default, PartialEq)]
struct Lines(HashMap<Vec<u8>, usize>);

impl Bare {
    /// Whether `resolved`, which redoes `own` on a start that includes `rival`, leaves nothing of `rival`.
    pub async fn is_undone(
        &self,
        rival: Changes,
        own: Changes,
        resolved: Changes,
    ) -> Result<bool, GitError> {
        self.with_objects(move |objects| {
            let files = |it: &Changes| differing_files(objects, &it.start, &it.commit);
            let rivals = files(&rival)?;
            let touched = files(&resolved)?;
            if !rivals.keys().all(|path| touched.contains_key(path)) {
                return Ok(false);
            }
            let mut has_lines = false;
            for path in rivals.keys() {
                let in_file = |commit| Lines::of(objects, commit, [path.as_path()]);
                let old = in_file(&rival.start)?;
                let new = in_file(&rival.commit)?;
                has_lines |= old != new;
                // A file that is gone may have been moved.
                let places: BTreeSet<_> = match touched[path] {
                    [_, None] => touched.keys().map(|it| it.as_path()).collect(),
                    _ => BTreeSet::from([path.as_path()]),
                };
                let in_places = |commit| Lines::of(objects, commit, places.iter().copied());
                let now = in_places(&resolved.commit)?;
                let mine = in_places(&own.commit)?;
                let known = [&old, &mine, &in_places(&resolved.start)?];
                let novel: Vec<_> = now
                    .0
                    .keys()
                    .filter(|line| known.iter().all(|it| it.count(line) == 0))
                    .collect();
                // A new line blends both sides, unless the task's own lines are intact and it has none of the rival's words.
                let rivals_words = &new.words() - &old.words();
                let is_blend = !novel.is_empty()
                    && (now.shares(&in_places(&own.start)?, &mine).contains(&false)
                        || novel
                            .iter()
                            .any(|line| words(line).any(|word| rivals_words.contains(word))));
                // If the task's start already had the change, replacing it was deliberate.
                let was_seen = in_file(&own.start)?.shares(&old, &new).contains(&true);
                if was_seen || is_blend || now.shares(&old, &new).contains(&true) {
                    return Ok(false);
                }
            }
            Ok(has_lines)
        })
        .await
    }
}

impl Lines {
    /// Counts the lines of `files` in a commit. A missing file has none.
    fn of<'a>(
        objects: &Repository,
        commit: &ObjectId,
        files: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self, git2::Error> {
        let tree = objects.find_commit(oid(commit)?)?.tree()?;
        let mut lines = Self::default();
        for file in files {
            let blob = tree.get_path(file).ok().map(|entry| entry.id());
            let content = read_blob(objects, blob, MAX_READ_BYTES).unwrap_or_default();
            let all = content.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end);
            all.filter(|line| !line.is_empty())
                .for_each(|line| *lines.0.entry(line.to_vec()).or_default() += 1);
        }
        Ok(lines)
    }

    fn count(&self, line: &[u8]) -> usize {
        self.0.get(line).copied().unwrap_or(0)
    }

    /// For each line that `new` adds to `old`, whether `self` adds it too. If it adds none, the same for the lines it removes.
    fn shares(&self, old: &Self, new: &Self) -> Vec<bool> {
        let added = new.0.iter().filter(|(line, count)| **count > old.count(line));
        let added: Vec<_> = added.map(|(line, _)| self.count(line) > old.count(line)).collect();
        let removed = old.0.iter().filter(|(line, count)| **count > new.count(line));
        match added.is_empty() {
            true => removed.map(|(line, count)| self.count(line) < *count).collect(),
            false => added,
        }
    }

    fn words(&self) -> HashSet<&[u8]> {
        self.0.keys().flat_map(|line| words(line)).collect()
    }
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}
