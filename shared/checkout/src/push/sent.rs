//! Remembers what has been on a change's remote branch, so that a commit which people take off it never comes back.

use withy_client::view::Run;
use withy_git::{ObjectId, RefUpdate, UserRepository};

use crate::error::Result;
use crate::refs;

pub async fn read(git: &UserRepository, run: &Run) -> Result<Vec<ObjectId>> {
    Ok(git.refs(&[refs::sent(run)]).await?.into_values().collect())
}

pub async fn note(git: &UserRepository, run: &Run, mut commits: Vec<&ObjectId>) -> Result<()> {
    commits.sort();
    commits.dedup();
    let set = |it: &ObjectId| RefUpdate::Set {
        name: format!("{}/{it}", refs::sent(run)),
        commit: it.clone(),
    };
    Ok(git.update_refs(&Vec::from_iter(commits.into_iter().map(set))).await?)
}
