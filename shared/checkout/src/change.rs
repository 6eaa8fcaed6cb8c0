//! Where a change is in the user's repository, and what has been on its remote branch.

use withy_client::view::Run;
use withy_git::{ObjectId, RefUpdate, UserRepository};

use crate::error::{Error, Result};
use crate::refs;

/// The commits that have been on the change's remote branch. One that people have removed from it must never be pushed again.
pub async fn sent(git: &UserRepository, run: &Run) -> Result<Vec<ObjectId>> {
    Ok(git.refs(&[refs::sent(run)]).await?.into_values().collect())
}

pub(crate) async fn note_sent(
    git: &UserRepository,
    run: &Run,
    mut commits: Vec<&ObjectId>,
) -> Result<()> {
    commits.sort();
    commits.dedup();
    let set = |it: &ObjectId| RefUpdate::Set {
        name: format!("{}/{it}", refs::sent(run)),
        commit: it.clone(),
    };
    Ok(git.update_refs(&Vec::from_iter(commits.into_iter().map(set))).await?)
}

/// The change's current tip. People may have added to the run's branch or to the change's, or rewritten one.
pub(crate) async fn tip_of(git: &UserRepository, run: &Run) -> Result<ObjectId> {
    let sent = sent(git, run).await?;
    // Ignore the run's branch if it is stale: still at a commit that was pushed before this run.
    let own = git
        .resolve(&refs::branch(&run.branch))
        .await?
        .filter(|it| !sent.contains(it) || sent.contains(&run.head));
    let tip = match own.clone() {
        // A branch that was checked out could not be moved, and is still at the run's base.
        Some(own) if own != run.base => own,
        _ => run.head.clone(),
    };
    let Some(name) = &run.change.branch else { return Ok(tip) };
    match git.resolve(&refs::branch(name)).await? {
        Some(first) if git.has_ancestor(&tip, &first).await? || first == run.base => Ok(tip),
        Some(first) if sent.contains(&first) && !git.has_ancestor(&first, &tip).await? => Ok(tip),
        Some(first) if own.is_none() || git.has_ancestor(&first, &tip).await? => Ok(first),
        Some(_) => Err(Error::Diverged(name.clone(), run.branch.clone())),
        None => Ok(tip),
    }
}
