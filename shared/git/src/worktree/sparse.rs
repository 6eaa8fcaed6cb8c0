//! A worktree that lacks some of its commit's files, which every snapshot still has.
//!
//! withy's index marks those files as skipped. Git itself drops the mark of one that appears on disk.

use std::collections::BTreeSet;

use super::SNAPSHOTS;
use crate::program::{fields, joined};
use crate::{GitError, Worktree};

pub(super) const PATTERNS: &str = "info/sparse-checkout";

/// How `ls-files -t` marks a file that git keeps though it is not on disk.
pub(super) const SKIPPED: &[u8] = b"S ";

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

    /// Stops skipping the files that the job's git no longer skips, so that it is seen if the job deletes them.
    pub(super) async fn follow_widening(&self) -> Result<(), GitError> {
        // A job that has wrecked its git has said nothing.
        let is_readable =
            ["index", PATTERNS].iter().all(|it| self.jobs_git_dir().join(it).is_file());
        if !self.is_sparse() || !is_readable {
            return Ok(());
        }
        let call = self.jobs_git().call("ls-files -t -z");
        let (marked, true, _) = call.run_telling().await? else { return Ok(()) };
        let by_job: BTreeSet<_> = skipped_in(&marked).collect();
        let own = self.skipped().await?;
        let widened = joined(own.iter().map(Vec::as_slice).filter(|it| !by_job.contains(it)));
        if !widened.is_empty() {
            self.git
                .call("update-index --no-skip-worktree -z --stdin")
                .input(widened)
                .run()
                .await?;
        }
        Ok(())
    }
}

pub(super) fn skipped_in(marked: &[u8]) -> impl Iterator<Item = &[u8]> {
    fields(marked).filter_map(|it| it.strip_prefix(SKIPPED))
}
