//! Checks, before a run starts, for what would make it fail later.

use std::path::{Path, PathBuf};

use withy_git::{ObjectId, UserRepository};
use withy_run::{Overlap, Plan};
use withy_sandbox::grants;

use crate::error::{Error, Result};
use crate::refs;
use crate::warning::Warning;

const NAMED_OVERLAPS: usize = 5;

pub async fn require_free_branch(
    git: &UserRepository,
    run: &str,
    chosen: Option<&str>,
) -> Result<()> {
    let branch = super::branch_name(run, chosen);
    if chosen.is_some() && !git.is_branch_name(&branch).await? {
        return Err(Error::BadBranch(branch));
    }
    let near = git.refs(&[refs::around_branch(&branch)]).await?;
    let name = refs::branch(&branch);
    match near.into_keys().find(|other| *other == name || refs::clash(other, &name)) {
        None => Ok(()),
        Some(other) if other == name => Err(Error::BranchExists(branch)),
        Some(other) => {
            let other = other.strip_prefix("refs/heads/").unwrap_or(&other).to_owned();
            Err(Error::BranchClash { branch, other })
        }
    }
}

/// Refuses a command that was typed in a folder which is not in the base commit, so no job would have it.
pub async fn require_folder(git: &UserRepository, base: &ObjectId, folder: &Path) -> Result<()> {
    if folder.as_os_str().is_empty() || git.has_path(base, folder).await? {
        return Ok(());
    }
    Err(Error::FolderNotInBase(folder.to_owned()))
}

/// Refuses a commit that a partial clone has only part of.
pub async fn require_fetched(git: &UserRepository, base: &ObjectId) -> Result<()> {
    match git.unfetched(base).await? {
        0 => Ok(()),
        missing => Err(Error::PartialClone { base: base.clone(), missing }),
    }
}

/// The folders of the checkout that the user's Python has an editable install of, as `PYTHONPATH` lists them. A job
/// gets its own folders in their place.
pub fn python_path(checkout: &Path) -> Option<String> {
    let roots = grants::editable_roots(&Vec::from_iter(std::env::vars_os()), checkout);
    let roots = roots.iter().map(|root| PathBuf::from_iter(checkout.iter().chain(root)));
    std::env::join_paths(roots).ok()?.into_string().ok().filter(|path| !path.is_empty())
}

/// Refuses an editable install if the sandbox is off: what a job lacks would come from the checkout, and broken work could pass.
pub fn refuse_editable_install(python_path: Option<String>, plan: &Plan) -> Result<()> {
    let has_check =
        plan.settings().check.is_some() || plan.tasks().iter().any(|it| it.check.is_some());
    match python_path {
        Some(path) if has_check && plan.settings().sandbox.is_off => {
            Err(Error::EditableInstall(path))
        }
        _ => Ok(()),
    }
}

/// Says which tasks are likely to conflict.
pub fn overlaps(plan: &Plan) -> Vec<Warning> {
    let overlaps = plan.overlaps(NAMED_OVERLAPS + 1);
    let named =
        overlaps.iter().take(NAMED_OVERLAPS).map(|Overlap { tasks, patterns }| Warning::Overlap {
            tasks: tasks.each_ref().map(ToString::to_string),
            patterns: patterns.each_ref().map(ToString::to_string),
        });
    let more = Warning::MoreOverlaps { named: NAMED_OVERLAPS };
    named.chain((overlaps.len() > NAMED_OVERLAPS).then_some(more)).collect()
}
