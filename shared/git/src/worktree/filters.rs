//! Sees to it that the user's filters work in a worktree, and that the job's git does without the private ones.

use super::SNAPSHOTS;
use crate::program::{Git, fields, path_of};
use crate::{GitError, Worktree, git_dir};

/// Stands for a file that a task may yet add.
const PROBE: &str = ".withy-probe";

/// How a filter fails for want of its program or its files, and not over an empty input.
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

    /// Without its filter, the job's git would take a smudged file for edited, and `git stash` would write it raw.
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
