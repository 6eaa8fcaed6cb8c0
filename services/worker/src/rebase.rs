//! Merges a task's work into a new start, with whatever needs no agent: the repository's attributes, the user's merge
//! drivers, mergiraf, and the commands that rebuild generated files.

use std::collections::BTreeSet;
use std::path::PathBuf;

use withy_git::{Changes, Merged};
use withy_run::job::{Claim, Job, Red};

use crate::WorkerError;
use crate::site::{Site, Step};

/// How many conflicts an agent is told of. `git status` and a search find the rest.
const MAX_DESCRIBED: usize = 30;

pub struct Rebase<'a> {
    job: &'a Job,
    merged: Merged,
    /// The files that conflict and that a command can rebuild.
    generated: Vec<PathBuf>,
}

/// Does a merge job, which has no agent.
pub async fn resolve(site: &mut Site<'_>, work: &Changes) -> Result<Claim, WorkerError> {
    let rebase = Rebase::new(site, work).await?;
    let mut unresolved = rebase.merged.files.clone();
    if unresolved.is_empty() {
        rebase.write(site).await?;
        if !rebase.generated.is_empty() {
            // `setup` may well fail on a lockfile that is about to be rebuilt.
            site.set_up().await?;
            if rebase.regenerate(site).await?.is_some() {
                unresolved = rebase.generated;
            }
            site.last_snapshot().await?;
        }
    }
    Ok(Claim { unresolved, ..Claim::default() })
}

/// If the job moved its HEAD to older history, restores the commits that it dropped, and returns that as a failure.
pub async fn rejoin(site: &mut Site<'_>) -> Result<Option<Red>, WorkerError> {
    let Some(merged) = site.worktree.rejoin().await? else { return Ok(None) };
    site.worktree.adopt(&merged, &[]).await?;
    site.snapshot().await?;
    let failure = "it moved HEAD to history that lacks commits of its start, which would have undone them; its changes \
                   are now merged onto that start, so look them over, stay on this branch, and undo a commit only with \
                   `git revert`";
    let conflicts =
        merged.conflicts.iter().take(MAX_DESCRIBED).map(|(text, _)| format!("{text}\n"));
    Ok(Some(Red::new(failure, conflicts.collect::<String>())))
}

/// Merges held work that builds on this task's into the worktree, where it merges cleanly. It does not count as the job's.
pub async fn show_later_work(site: &mut Site<'_>) -> Result<(), WorkerError> {
    if site.job.later_work().is_empty() {
        return Ok(());
    }
    site.snapshot().await?;
    let mut shown = None;
    for later in site.job.later_work() {
        let onto =
            shown.as_ref().map_or(site.worktree.stored(), |merged: &Merged| &merged.tree).clone();
        let merged = site.worktree.merge(&onto, &later.start, &later.commit).await?;
        shown = Some(merged).filter(|merged| merged.files.is_empty()).or(shown);
    }
    if let Some(merged) = shown {
        site.worktree.adopt(&merged, &[]).await?;
        site.worktree.disown_changes().await?;
    }
    Ok(())
}

impl<'a> Rebase<'a> {
    /// Computes the merge, without changing the worktree.
    pub async fn new(site: &mut Site<'a>, work: &Changes) -> Result<Self, WorkerError> {
        site.stream.show("merge");
        let job = site.job;
        let mut merged = site.worktree.merge(&site.job.start, &work.start, &work.commit).await?;
        let generated: Vec<_> = merged
            .files
            .extract_if(.., |file| job.settings.regenerate.command_for(file).is_some())
            .collect();
        merged.conflicts.retain(|(_, paths)| !paths.iter().all(|path| generated.contains(path)));
        Ok(Self { job, merged, generated })
    }

    /// Writes the merged files, with markers where they conflict, and stores them.
    pub async fn write(&self, site: &mut Site<'_>) -> Result<(), WorkerError> {
        site.worktree.adopt(&self.merged, &self.generated).await?;
        site.snapshot().await
    }

    /// What the agent needs to know of the conflicts, if there are any.
    pub fn describe(&self) -> Option<String> {
        if self.merged.files.is_empty() && self.generated.is_empty() {
            return None;
        }
        let lines = self
            .merged
            .conflicts
            .iter()
            .take(MAX_DESCRIBED)
            .map(|(text, _)| format!("\n- {}", text.replace('\n', " ")));
        let generated = self
            .generated
            .iter()
            .take(MAX_DESCRIBED)
            .map(|file| format!("\n- {file:?} is rebuilt when you finish."));
        Some(format!(
            "Git's account of the conflicts, where `withy-head` is the other work and `withy-yours` is yours:{}\n\n\
             Keep what both sides meant, and leave no conflict marker and no file whose name ends in `~withy-…`. To keep \
             a file that has no markers as it is now, name it in Finish's `files`.",
            lines.chain(generated).collect::<String>()
        ))
    }

    /// Rebuilds the generated files, and says how that failed if it did.
    pub async fn regenerate(&self, site: &mut Site<'_>) -> Result<Option<Red>, WorkerError> {
        let commands: BTreeSet<_> = self
            .generated
            .iter()
            .filter_map(|file| self.job.settings.regenerate.command_for(file))
            .collect();
        for command in commands {
            if let Some(red) = site.run(Step::Regenerate, command).await? {
                return Ok(Some(red));
            }
        }
        Ok(None)
    }

    /// Sees whether the agent resolved the conflicts, and then rebuilds the generated files.
    pub async fn conclude(
        &self,
        site: &mut Site<'_>,
        claim: &mut Claim,
    ) -> Result<(), WorkerError> {
        let vouched: Vec<_> = claim.files.iter().flatten().map(PathBuf::from).collect();
        claim.unresolved = site.worktree.unresolved(&self.merged, &vouched).await?;
        if claim.unresolved.is_empty() && !self.generated.is_empty() {
            claim.own_check = self.regenerate(site).await?;
            if claim.own_check.is_some() {
                claim.unresolved.clone_from(&self.generated);
            }
            site.last_snapshot().await?;
        }
        Ok(())
    }
}
