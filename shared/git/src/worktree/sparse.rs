//! A worktree that lacks some of its commit's files, which every snapshot still has.
//!
//! withy's index marks those files as skipped. Git itself drops the mark of one that appears on disk.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memchr;

use super::SNAPSHOTS;
use crate::program::{fields, joined, path_of};
use crate::{GitError, Worktree};

pub(super) const PATTERNS: &str = "info/sparse-checkout";

/// How `ls-files -t` marks a file that git keeps though it is not on disk.
pub(super) const SKIPPED: &[u8] = b"S ";

const LIST: &str = "ls-files -t --stage --debug -z";

impl Worktree {
    pub fn is_sparse(&self) -> bool {
        self.slot.path.join(SNAPSHOTS).join(PATTERNS).exists()
    }

    /// The files that withy's index skips.
    pub(super) async fn skipped(&self) -> Result<BTreeSet<Vec<u8>>, GitError> {
        if !self.is_sparse() {
            return Ok(BTreeSet::new());
        }
        let marked = self.git.call("ls-files -t -z").run().await?;
        Ok(skipped_in(&marked).map(<[u8]>::to_vec).collect())
    }

    /// For files that are not on disk, only the job's index shows what the job has done. This makes the disk and withy's
    /// `skip-worktree` marks agree with it, so that the next `add` finds every change.
    pub(super) async fn follow_sparse_index(&self) -> Result<(), GitError> {
        // If the job has broken its git directory, there is nothing to follow.
        let is_readable =
            ["index", PATTERNS].iter().all(|it| self.jobs_git_dir().join(it).is_file());
        if !self.is_sparse() || !is_readable {
            return Ok(());
        }
        let (jobs, true, _) = self.jobs_git().call(LIST).run_telling().await? else {
            return Ok(());
        };
        let own = self.git.call(LIST).run().await?;
        let (own, jobs) = (entries_in(&own), entries_in(&jobs));

        let (mut to_skip, mut to_write) = (Vec::new(), Vec::new());
        for (file, theirs) in jobs.iter().filter(|(file, it)| it.is_off_disk(own.get(*file))) {
            let ours = own.get(file).filter(|ours| ours.content == theirs.content);
            let is_absent = || self.root.join(path_of(file)).symlink_metadata().is_err();
            match ours {
                Some(ours) if !ours.is_skipped && is_absent() => to_skip.push(*file),
                None if is_absent() => to_write.push(*file),
                _ => {}
            }
        }
        let to_look_at = own.iter().filter(|(file, ours)| {
            ours.is_skipped && !jobs.get(*file).is_some_and(|it| it.is_off_disk(Some(ours)))
        });
        let to_look_at = to_look_at.map(|(file, _)| *file).chain(to_write.iter().copied());
        let to_look_at = Vec::from_iter(to_look_at.filter(|file| own.contains_key(file)));
        for (git, words, files) in [
            (&self.jobs_git(), "checkout-index --ignore-skip-worktree-bits -z --stdin", to_write),
            (&self.git, "update-index --skip-worktree -z --stdin", to_skip),
            (&self.git, "update-index --no-skip-worktree -z --stdin", to_look_at),
        ] {
            if !files.is_empty() {
                git.call(words).input(joined(files)).run().await?;
            }
        }
        Ok(())
    }
}

struct Entry<'a> {
    is_skipped: bool,
    /// Its mode, id and stage.
    content: &'a [u8],
    /// Whether the entry has file times, which means that git has seen the file on disk.
    has_times: bool,
}

impl Entry<'_> {
    /// Whether the file is skipped, not deleted. `git read-tree` drops the marks, so an entry with no times may be skipped too.
    fn is_off_disk(&self, in_own_index: Option<&Self>) -> bool {
        self.is_skipped || !self.has_times && in_own_index.is_some_and(|it| it.is_skipped)
    }
}

/// Each entry is `MARK CONTENT<tab>PATH`, a NUL, and five lines of which the first has its time of change.
fn entries_in(mut listed: &[u8]) -> BTreeMap<&[u8], Entry<'_>> {
    let mut entries = BTreeMap::new();
    while let Some((tab, end)) = memchr(b'\t', listed).zip(memchr(0, listed)) {
        let Some((content, file)) = listed.get(SKIPPED.len()..tab).zip(listed.get(tab + 1..end))
        else {
            break;
        };
        let (is_skipped, details) = (listed.starts_with(SKIPPED), &listed[end + 1..]);
        let has_times = !details.starts_with(b"  ctime: 0:0");
        entries.insert(file, Entry { is_skipped, content, has_times });
        listed = details.splitn(6, |byte| *byte == b'\n').nth(5).unwrap_or_default();
    }
    entries
}

pub(super) fn skipped_in(marked: &[u8]) -> impl Iterator<Item = &[u8]> {
    fields(marked).filter_map(|it| it.strip_prefix(SKIPPED))
}
