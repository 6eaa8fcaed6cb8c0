//! Finds work that is in a worktree and not in its snapshot.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::reset::INDEX_AT_START;
use crate::objects::small;
use crate::program::{fields, path_of};
use crate::{GitError, Worktree, inner_path};

const MAX_LOOKED_FOR: usize = 100;

impl Worktree {
    /// What git said of the files that it could not add to the last snapshot.
    pub fn omitted(&self) -> Option<&str> {
        self.omitted.as_deref()
    }

    /// Those of `names` (files, folders or patterns) that have no change in the last snapshot, yet match files that it skips.
    pub async fn left_out(&self, names: &[String]) -> Result<Vec<PathBuf>, GitError> {
        let paths = names.iter().filter_map(|name| inner_path(name.trim().as_bytes()).ok());
        let paths: Vec<PathBuf> = paths.map(|path| path.components().collect()).collect();
        if paths.is_empty() {
            return Ok(paths);
        }
        let changed = self.changed_files().await?;
        let mut found = Vec::new();
        let unchanged =
            paths.into_iter().filter(|it| !changed.iter().any(|file| file.starts_with(it)));
        for path in unchanged.take(MAX_LOOKED_FOR) {
            let list = async |words, commits: &[&str]| {
                let call = self.git.call(words).args(commits).arg("--").arg(&path);
                Ok::<_, GitError>(!call.run_telling().await?.0.is_empty())
            };
            let commits = [self.checkout.start.as_str(), self.stored.as_str()];
            let has_others =
                self.disowned.awaits_writing(&path) || list("ls-files --others", &[]).await?;
            if has_others && !list("diff-tree -r --name-only", &commits).await? {
                found.push(path);
            }
        }
        Ok(found)
    }

    /// The ignored files that are files of the job's start under a new name, whose move would land as a deletion. They are
    /// matched by inode, so a copy, such as a build makes, does not count.
    pub async fn moved_out_of_sight(&self) -> Result<Vec<PathBuf>, GitError> {
        if self.stored == self.checkout.start {
            return Ok(Vec::new());
        }
        let call = self.git.call("diff-tree -r -z --name-only --no-renames --diff-filter=D");
        let deleted = call.args([self.checkout.start.as_str(), self.stored.as_str()]).run().await?;
        let is_gone = |file: &PathBuf| self.root.join(file).symlink_metadata().is_err();
        let gone: Vec<_> = fields(&deleted).map(path_of).filter(is_gone).collect();
        if gone.is_empty() {
            return Ok(gone);
        }
        let ignored =
            self.git.call("ls-files --others --ignored --exclude-standard -z").run().await?;
        let root = self.root.clone();
        let index = self.slot.path.join(INDEX_AT_START);
        self.objects
            .with(move |objects| {
                let marks = small::inodes_and_times(objects, &index, &gone)?;
                let is_moved = |file: &PathBuf| {
                    let found = root.join(file).symlink_metadata();
                    found.is_ok_and(|it| {
                        marks.contains(&[
                            it.ino() as u32,
                            it.mtime() as u32,
                            it.mtime_nsec() as u32,
                        ])
                    })
                };
                Ok(fields(&ignored).map(path_of).filter(is_moved).collect())
            })
            .await
    }
}
