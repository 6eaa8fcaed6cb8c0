//! Keeps files that are too large out of snapshots, before git has read them.

use std::path::{Path, PathBuf};

use crate::program::Git;
use crate::{GitError, Worktree};

impl Worktree {
    /// The files that the last snapshot lacks because they are too large.
    pub fn oversized(&self) -> &[PathBuf] {
        &self.oversized
    }

    /// The `changed` files that are over the size limit, except those that Git LFS stores, and those that have only moved or
    /// shrunk compared with the index of `git`.
    pub(super) async fn oversized_among(
        &self,
        git: &Git,
        changed: &[PathBuf],
    ) -> Result<Vec<PathBuf>, GitError> {
        let size = |file: &Path| self.root.join(file).symlink_metadata().ok().map(|it| it.len());
        let mut large = Vec::from_iter(
            changed.iter().filter(|file| size(file) > Some(self.checkout.max_file_bytes)),
        );
        if large.is_empty() {
            return Ok(Vec::new());
        }
        let in_lfs = self.in_lfs(git, &large).await?;
        large.retain(|file| !in_lfs.contains(file));
        let gone = Vec::from_iter(changed.iter().filter(|file| size(file).is_none()));
        let (old_sizes, sizes_of_gone) =
            tokio::try_join!(sizes_in_index(git, &large), sizes_in_index(git, &gone))?;
        let has_grown = |(file, old): &(&PathBuf, Option<u64>)| {
            size(file) > *old && !sizes_of_gone.contains(&size(file))
        };
        Ok(large
            .into_iter()
            .zip(old_sizes)
            .filter(has_grown)
            .map(|(file, _)| file.clone())
            .collect())
    }
}

async fn sizes_in_index(git: &Git, files: &[&PathBuf]) -> Result<Vec<Option<u64>>, GitError> {
    // A name with a line break in it would spoil the answer, and so counts as new.
    let line = |file: &&PathBuf| {
        let name = Some(file.as_os_str().as_encoded_bytes()).filter(|name| !name.contains(&b'\n'));
        [b":0:", name.unwrap_or_default(), b"\n"].concat()
    };
    let call = git
        .call("cat-file --batch-check=%(objectsize)")
        .input(Vec::from_iter(files.iter().flat_map(line)));
    Ok(String::from_utf8_lossy(&call.run().await?).lines().map(|size| size.parse().ok()).collect())
}
