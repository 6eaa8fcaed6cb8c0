//! A store or a mirror that borrows nothing, and is sent whole histories.

use std::cmp::Reverse;
use std::fs;
use std::path::PathBuf;

use crate::git_dir::{self, blocking};
use crate::program::Git;
use crate::{Bare, GitError, ObjectId, Spool, pack};

const HELD_REFS: &str = "refs/withy/held";
/// How many commits are remembered. An older one is most likely in the history of a newer one.
const MAX_HELD: usize = 64;

/// What a repository is known to have in full.
#[derive(Default)]
pub struct Holdings {
    /// Newest first.
    pub commits: Vec<ObjectId>,
    /// The commits at which their history stops.
    pub shallow: Vec<ObjectId>,
}

impl Bare {
    pub async fn holdings(&self) -> Result<Holdings, GitError> {
        let path = self.path.clone();
        blocking(move || {
            Ok(Holdings { commits: held(path.join(HELD_REFS)), shallow: git_dir::shallow(&path)? })
        })
        .await
    }

    /// Adds a pack of what `commit` needs beyond the holdings. The sender's history stops at `shallow`.
    ///
    /// Old commits are not held to `git fsck`, which many real histories fail.
    pub async fn receive_history(
        &self,
        pack: Spool,
        commit: &ObjectId,
        shallow: Vec<ObjectId>,
    ) -> Result<(), GitError> {
        // A history that is here in full is not cut short because one client has less of it.
        let present = self.present(shallow.clone()).await?;
        let (path, new) = (
            self.path.clone(),
            Vec::from_iter(shallow.into_iter().filter(|it| !present.contains(it))),
        );
        blocking(move || git_dir::add_shallow(&path, &new)).await?;
        pack::receive(&self.git, &pack, &[]).await?;
        self.tree_of(commit).await?;
        let held = self.holdings().await?.commits;
        check_complete(&self.git, commit, &held).await?;
        for old in held.iter().skip(MAX_HELD - 1).chain([commit]) {
            git_dir::remove(&self.path.join(HELD_REFS).join(old.as_str()))?;
        }
        self.set_ref(&format!("{HELD_REFS}/{commit}"), commit).await
    }
}

/// Fails if anything that `commit` needs beyond `complete` is missing.
pub(crate) async fn check_complete(
    git: &Git,
    commit: &ObjectId,
    complete: &[ObjectId],
) -> Result<(), GitError> {
    let call = git.call("rev-list --objects --quiet --stdin");
    call.input(pack::revisions(std::slice::from_ref(commit), complete)).run().await.map(drop)
}

fn held(folder: PathBuf) -> Vec<ObjectId> {
    let read = |entry: fs::DirEntry| {
        Some((
            Reverse(entry.metadata().ok()?.modified().ok()?),
            entry.file_name().to_str()?.parse().ok()?,
        ))
    };
    let mut held: Vec<(_, ObjectId)> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(read).collect();
    held.sort();
    held.into_iter().map(|(_, commit)| commit).collect()
}
