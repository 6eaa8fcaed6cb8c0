//! Finds out before a run, not after it, that its branch cannot be made.

use withy_git::UserRepository;

use crate::error::{Error, Result};
use crate::repository::refs;

pub async fn check_free(git: &UserRepository, branch: &str) -> Result<()> {
    let around = [refs::around_branch(branch)];
    let (is_valid, near) = tokio::join!(git.is_branch_name(branch), git.refs(&around));
    if !is_valid? {
        return Err(Error::new(format!("`{branch}` is not a valid name for a branch"))
            .hint("give --branch a name such as feature/csv-export"));
    }
    let (name, near) = (refs::branch(branch), near?);
    if near.contains_key(&name) {
        return Err(Error::new(format!("the branch `{branch}` already exists"))
            .hint("choose a new name with --branch; to build on that branch, give it as --base"));
    }
    match near.keys().find(|other| refs::clash(other, &name)) {
        None => Ok(()),
        Some(other) => {
            let other = other.strip_prefix("refs/heads/").unwrap_or(other);
            Err(Error::new(format!(
                "git cannot have a branch `{branch}` beside your branch `{other}`"
            ))
            .hint("choose another name with --branch, or rename that branch"))
        }
    }
}
