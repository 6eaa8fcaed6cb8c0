//! A clone that withy keeps for itself on a server, and that nobody works in.

use std::fs;
use std::path::Path;

use super::{Remote, UserRepository};
use crate::error::AtPath;
use crate::program::Git;
use crate::{GitError, Identity};

impl UserRepository {
    /// Makes an empty clone of `url`, or repairs one whose last user was killed. No other process may be using it.
    pub async fn prepare_clone(
        folder: &Path,
        url: &str,
        author: &Identity,
    ) -> Result<(), GitError> {
        fs::create_dir_all(folder).at(folder)?;
        remove_locks(&folder.join(".git"));
        let git = Git::as_user(folder);
        git.call("init --quiet --template=").run().await?;
        let has_author = git.call("config user.email").ask().await?.0;
        let remote = [
            ("remote.origin.url", url),
            ("remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*"),
        ];
        let author = [("user.name", &*author.name), ("user.email", &*author.email)];
        for (key, value) in remote.into_iter().chain(author.into_iter().filter(|_| !has_author)) {
            git.call("config --").args([key, value]).run().await?;
        }
        Ok(())
    }

    /// Gives the clone the files, submodules and LFS objects that `origin` now has on its default `branch`.
    pub async fn refresh_clone(&self, origin: &Remote, branch: &str) -> Result<(), GitError> {
        let git = self.reaching(origin).with("GIT_LFS_SKIP_SMUDGE", "1");
        git.call("fetch --quiet --force --prune --tags --no-recurse-submodules origin")
            .run()
            .await?;
        let tracked = format!("refs/remotes/origin/{branch}");
        git.call("symbolic-ref refs/remotes/origin/HEAD").arg(&tracked).run().await?;
        git.call("checkout --quiet --force -B").args([branch, &tracked, "--"]).run().await?;
        git.call("clean --quiet -d -x --force --force").run().await?;
        git.call("submodule --quiet sync --recursive").run().await?;
        git.call("submodule --quiet update --init --recursive --force --checkout").run().await?;
        self.fetch_lfs(origin, &git.call("rev-parse HEAD").id().await?).await
    }
}

fn remove_locks(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|it| it == "lock") {
            // If this fails, git's next call reports the lock.
            let _ = fs::remove_file(path);
        } else if entry.file_type().is_ok_and(|it| it.is_dir()) && !path.ends_with("objects") {
            remove_locks(&path);
        }
    }
}
