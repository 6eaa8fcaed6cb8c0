//! Copies of what the commits of submodules reach, so that no job reads the rest of the user's objects.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use crate::error::AtPath;
use crate::program::Git;
use crate::{Bare, Borrowed, GitError, Mirror, ObjectId, Pool, Profile, folders_in, git_dir, pack};

/// A copy that no job has used for this long is removed when another is made.
const LIFE: Duration = Duration::from_hours(30 * 24);

/// What a git directory needs in order to borrow the history of `commit`, if the user's `module` has that.
pub(crate) async fn lend(
    pool: &Pool,
    module: &Borrowed,
    commit: &ObjectId,
) -> Result<Option<Borrowed>, GitError> {
    let folder = pool.modules().join(commit.as_str());
    if !folder.exists() {
        remove_unused(pool)?;
        let draft = tempfile::tempdir_in(pool.modules()).at(&folder)?;
        git_dir::write(draft.path(), module.is_sha256, &[("core.bare", "true")])?;
        git_dir::write_shallow(draft.path(), &module.shallow)?;
        let git = Git::bare(draft.path()).borrowing(&module.folders());
        if !git.call("cat-file -e").arg(commit.as_str()).ask().await?.0 {
            return Ok(None);
        }
        let packs = draft.path().join("objects/pack");
        pack::write(&git, &packs, format!("{commit}\n"), module.is_partial()).await?;
        // Another job may have made the same copy first.
        fs::rename(draft.path(), &folder)
            .or_else(|error| folder.exists().then_some(()).ok_or(error))
            .at(&folder)?;
    }
    File::open(&folder).and_then(|it| it.set_modified(SystemTime::now())).at(&folder)?;
    Ok(Some(Borrowed {
        objects: Some(folder.join("objects")),
        shallow: git_dir::shallow(&folder)?,
        ..*module
    }))
}

impl Mirror {
    /// On a server's worker, has the submodules borrow from what the worker was sent.
    pub fn with_sent_submodules(&self, mut repository: Profile) -> Profile {
        let Bare { path, borrowed, .. } = &self.source;
        for submodule in &mut repository.submodules {
            if submodule.borrowed.is_none() && submodule.commit.is_some() {
                submodule.borrowed =
                    Some(Borrowed { objects: Some(path.join("objects")), ..borrowed.clone() });
            }
        }
        repository
    }
}

fn remove_unused(pool: &Pool) -> Result<(), GitError> {
    let age =
        |folder: &&std::path::PathBuf| fs::metadata(folder).ok()?.modified().ok()?.elapsed().ok();
    let folders = folders_in(&pool.modules())?;
    folders
        .iter()
        .filter(|folder| age(folder) > Some(LIFE))
        .try_for_each(|folder| git_dir::remove(folder))
}
