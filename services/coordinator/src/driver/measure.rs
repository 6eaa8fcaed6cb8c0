//! Compares what a worker claims about its job with what git shows.

use std::collections::BTreeSet;
use std::path::PathBuf;

use withy_git::{FileChange, GitError, Merge, ObjectId};
use withy_run::job::{Check, Checked, Claim, JobKind, Keys, Red};
use withy_run::{Cause, Limits, Names, Scope, Task, is_setting};

use super::assignment::{Assignment, Rework};
use super::compare::Comparison;
use crate::machine::{Attempt, Changes, TaskIndex, Verdict, Work, bounds};
use crate::report::Report;
use crate::store::Store;

/// A job whose lease is over.
pub struct Measure<'a> {
    pub store: &'a Store,
    pub assignment: &'a Assignment,
    /// Its last snapshot, or its start.
    pub files: &'a ObjectId,
    pub keys: &'a Keys,
    pub comparison: Option<&'a Comparison>,
}

impl Measure<'_> {
    pub async fn attempted(&self, mut claim: Claim) -> Result<Attempt, GitError> {
        let job = &self.assignment.job;
        if job.is_for_helper() {
            return self.attempt(claim).await;
        }
        let mut unresolved = std::mem::take(&mut claim.unresolved);
        if unresolved.is_empty()
            && job
                .attempt()
                .is_none_or(|attempt| attempt.repair.is_some() || attempt.work.is_some())
        {
            // Conflict markers must never land, whatever the worker says.
            let markers =
                self.store.bare.look_into_changes(&job.start, self.files, withy_git::count_markers);
            let gained = markers.await?.into_iter().filter(|(_, [old, new])| new > old);
            unresolved.extend(gained.map(|(path, _)| path));
        }
        let own_check = claim.own_check.take();
        let undone = self.undone().await?;
        let is_unchanged = self.is_unchanged().await?;
        Ok(Attempt { unresolved, own_check, undone, is_unchanged, ..self.attempt(claim).await? })
    }

    /// The work that a job had stored when it was cut short.
    pub async fn work(&self) -> Result<Option<Work>, GitError> {
        Ok(self.attempt(Claim::default()).await?.work)
    }

    pub async fn checked(&self, checked: Checked) -> Result<Verdict, GitError> {
        // A red tree can land if its failing tests are known failures, so its fix is needed unless no test failed.
        if checked.red.is_some() && checked.tests.failed().next().is_none() {
            return Ok(checked.into());
        }
        Ok(match self.refusal_of_fix().await? {
            Some(cause) => {
                let red = Red::new(format!("`fix` was refused: {cause}"), String::new());
                Checked::from(Some(red)).into()
            }
            None => Verdict {
                checked,
                fix: self.store.commit_fix(&self.assignment.job.start, self.files).await?,
            },
        })
    }

    /// What `fix` changed lands too, so it is held to the same rules as a task's work.
    async fn refusal_of_fix(&self) -> Result<Option<Cause>, GitError> {
        if *self.files == self.assignment.job.start {
            return Ok(None);
        }
        let spec = &self.assignment.spec;
        let limits = spec.plan.settings().limits;
        let files = self.store.bare.changes(&self.assignment.job.start, self.files).await?;
        let settings = Names::of(files.iter().map(|file| &file.path).filter(|it| is_setting(it)));
        let causes = [
            bounds::leak(&self.leaks().await?),
            (!settings.is_empty()).then_some(Cause::ChangesSettings { files: settings }),
            self.wiped_by_fix(&files).await?.map(|files| Cause::UndoesTask { files }),
            bounds::changed_submodule(&files, &spec.repository.submodules),
            bounds::excess(&files, &self.oversized(limits).await?, limits),
        ];
        Ok(causes.into_iter().flatten().next())
    }

    /// The files of a task in the candidate, if `fix` has reverted all of them. `fixed` is what `fix` changed.
    async fn wiped_by_fix(&self, fixed: &[FileChange]) -> Result<Option<Names>, GitError> {
        let JobKind::Check(Check::Candidate) = &self.assignment.job.kind else {
            return Ok(None);
        };
        let bare = &self.store.bare;
        let mut commit = self.assignment.job.start.clone();
        let fixed: BTreeSet<_> = fixed.iter().map(|file| &file.path).collect();
        while commit != self.assignment.head
            && let Some(parent) = bare.parent_of(&commit).await?
        {
            let own = bare.changed_paths(&parent, &commit).await?;
            if own.iter().all(|file| fixed.contains(file)) {
                let left = BTreeSet::from_iter(bare.changed_paths(&parent, self.files).await?);
                if !own.iter().any(|file| left.contains(file)) {
                    return Ok(Some(Names::of(own)));
                }
            }
            commit = parent;
        }
        Ok(None)
    }

    async fn leaks(&self) -> Result<Vec<PathBuf>, GitError> {
        self.store.leaks(&self.changes(), &self.keys.kept_from_landing).await
    }

    async fn oversized(&self, limits: Limits) -> Result<Vec<PathBuf>, GitError> {
        self.store.bare.grown_past(self.changes(), u64::from(limits.max_file_mib) << 20).await
    }

    /// Whether a repair changed nothing: the job's files equal the work it was to repair, merged into its start.
    async fn is_unchanged(&self) -> Result<bool, GitError> {
        let Some(Changes { start, commit }) = &self.assignment.to_mend else { return Ok(false) };
        let bare = &self.store.bare;
        let tree = bare.tree_of(self.files).await?;
        Ok(
            matches!(bare.merge(&self.assignment.job.start, start, commit).await?, Merge::Clean(merged) if merged == tree),
        )
    }

    /// The tasks whose changes the job has completely undone.
    async fn undone(&self) -> Result<Vec<TaskIndex>, GitError> {
        let Some(Rework { own, rivals }) = &self.assignment.rework else { return Ok(Vec::new()) };
        let mut undone = Vec::new();
        for (task, rival) in rivals {
            if self.store.bare.is_undone(rival.clone(), own.clone(), self.changes()).await? {
                undone.push(*task);
            }
        }
        Ok(undone)
    }

    fn changes(&self) -> Changes {
        Changes { start: self.assignment.job.start.clone(), commit: self.files.clone() }
    }

    /// Makes the report from the claim and from what git shows, and commits the work.
    async fn attempt(&self, mut claim: Claim) -> Result<Attempt, GitError> {
        let Some(task) = self.assignment.job.task() else { return Ok(Attempt::default()) };
        let start = &self.assignment.job.start;
        // A helper makes no changes of its own: any in its tree belong to the task that it serves.
        let files = match self.assignment.job.is_for_helper() {
            true => Vec::new(),
            false => self.store.bare.changes(start, self.files).await?,
        };
        let is_refusal = claim.is_refusal && claim.failure.is_some();
        let names_files = claim.files.as_ref().is_some_and(|files| !files.is_empty());
        let oversized = std::mem::take(&mut claim.oversized);
        claim.subject =
            claim.subject.or_else(|| self.assignment.report.subject().map(str::to_owned));
        let report = match &self.assignment.job.kind {
            JobKind::Resolve { .. } => self.assignment.report.clone(),
            // A helper has no work to account for, so it is reported as read-only whatever its commands may write.
            _ if self.assignment.job.is_for_helper() => Report::admit(
                claim,
                &Task { writes: Some(Scope::nothing()), ..task.clone() },
                &files,
            ),
            _ => Report::admit(claim, task, &files),
        };
        let mut attempt =
            Attempt { report, is_refusal, names_files, oversized, ..Attempt::default() };
        if files.is_empty() {
            return Ok(attempt);
        }
        attempt.leaks = self.leaks().await?;
        attempt.oversized.extend(self.oversized(task.limits).await?);
        if !attempt.leaks.is_empty() || !attempt.oversized.is_empty() {
            self.store.withhold(self.files).await?;
        }
        let work = self.store.commit_work(task, &attempt.report, start, self.files, files).await?;
        Ok(Attempt { work: Some(work), ..attempt })
    }
}
