//! Checks that the user's filters work in a worktree, and lets the job's git work without the private ones.

use super::SNAPSHOTS;
use crate::program::{Git, fields, path_of};
use crate::{GitError, Worktree, git_dir};

/// A made-up path, to test a filter that no file uses yet.
const PROBE: &str = ".withy-probe";

/// Messages that show that a filter lacks its program or its files, rather than failing on the empty input.
const WANTS: [&str; 4] = ["not found", "No such file", "Permission denied", "No module named"];

impl Worktree {
    /// Fails if one of these filters can't clean a file here. Checking out has shown that it can smudge.
    pub async fn try_filters(&mut self, names: &[String]) -> Result<(), GitError> {
        self.attach().await?;
        let filters = self.checkout.repository.checkout.filters();
        for filter in filters.filter(|filter| names.iter().any(|name| name == filter.name)) {
            let files = self.git.call("ls-files -z --").arg(filter.pathspec()).run().await?;
            let mut samples = fields(&files).map(path_of);
            let sample = samples.find(|file| self.root.join(file).is_file());
            let call = match &sample {
                Some(file) => self.git.call("hash-object --").arg(file),
                None => {
                    let list = self.slot.path.join(SNAPSHOTS).join("info/attributes");
                    let attribute = format!(" filter={}", filter.name);
                    git_dir::append_patterns(&list, [PROBE.as_bytes()].into_iter(), &attribute)?;
                    self.git.call("hash-object --stdin --path").arg(PROBE)
                }
            };
            let (_, has_worked, cause) = call.run_telling().await?;
            if !has_worked && (sample.is_some() || WANTS.iter().any(|sign| cause.contains(sign))) {
                return Err(GitError::Filter { name: filter.name.to_owned(), cause });
            }
        }
        Ok(())
    }

    /// Marks privately filtered files `skip-worktree`, or the job's git would see edits, and `git stash` would write them raw.
    pub(super) async fn shield_smudged_files(&self, on_jobs_index: &Git) -> Result<(), GitError> {
        let filters = self.checkout.repository.checkout.filters();
        for filter in filters.filter(|filter| filter.is_private() && filter.smudges()) {
            let files = on_jobs_index.call("ls-files -z --").arg(filter.pathspec()).run().await?;
            on_jobs_index
                .call("update-index --skip-worktree -z --stdin")
                .input(files)
                .run()
                .await?;
        }
        Ok(())
    }
}
