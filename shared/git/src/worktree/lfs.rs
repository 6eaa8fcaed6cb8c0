//! Handles the files that Git LFS stores, for which a snapshot has only pointers.

use std::path::PathBuf;

use crate::lfs_store::new_pointers;
use crate::objects::texts_in;
use crate::program::{Git, fields, joined, path_of};
use crate::{GitError, ObjectId, Spool, Worktree};

const MAX_SEARCHED_BYTES: u64 = 64 << 20;

impl Worktree {
    /// Packs the new LFS objects that `snapshot` points to, for a team's server.
    pub async fn new_lfs_objects(&self, snapshot: &ObjectId) -> Result<Option<Spool>, GitError> {
        if !self.checkout.repository.uses_lfs {
            return Ok(None);
        }
        let ids = new_pointers(&self.git, &self.stored, snapshot).await?;
        if ids.is_empty() {
            Ok(None)
        } else {
            self.checkout.mirror.source.lfs().pack(ids).await.map(Some)
        }
    }

    pub(super) async fn in_lfs(
        &self,
        git: &Git,
        files: &[&PathBuf],
    ) -> Result<Vec<PathBuf>, GitError> {
        if !self.checkout.repository.checkout.filters().any(|filter| filter.name == "lfs") {
            return Ok(Vec::new());
        }
        let names = joined(files.iter().map(|file| file.as_os_str().as_encoded_bytes()));
        let filters = git.call("check-attr --stdin -z filter").input(names).run().await?;
        let entries = Vec::from_iter(fields(&filters));
        Ok(entries
            .chunks_exact(3)
            .filter(|entry| entry[2] == b"lfs")
            .map(|entry| path_of(entry[0]))
            .collect())
    }

    /// The `changed` LFS files that hold a new secret, which the filter would copy to the user's LFS store.
    pub(super) async fn secret_in_lfs(
        &self,
        changed: &[PathBuf],
    ) -> Result<Vec<PathBuf>, GitError> {
        let mut files = Vec::new();
        for file in self.in_lfs(&self.git, &Vec::from_iter(changed)).await? {
            let path = self.root.join(&file);
            if path
                .symlink_metadata()
                .is_ok_and(|it| it.is_file() && it.len() <= MAX_SEARCHED_BYTES)
            {
                let found =
                    (self.checkout.secrets)(&tokio::fs::read(path).await.unwrap_or_default());
                if texts_in(&self.git, &self.checkout.start, found.clone()).await? != found {
                    files.push(file);
                }
            }
        }
        Ok(files)
    }
}
