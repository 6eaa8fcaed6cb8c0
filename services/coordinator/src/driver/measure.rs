//! Turns what a worker says of its job into an outcome, by asking git what it did.

use std::collections::BTreeSet;
use std::path::PathBuf;

use withy_git::{FileChange, GitError, ObjectId};
use withy_run::{Cause, Limits, Names, Task, is_setting};

use super::assignment::{Assignment, Check, JobKind, Rework};
use crate::keys::Keys;
use crate::machine::{Attempt, Changes, Duty, Outcome, Red, TaskIndex, Verdict, bounds};
use crate::report::{Claim, Facts, Report, count_tests};
use crate::store::Store;
use crate::wire::job::JobResult;

/// A job whose lease is over.
pub struct Measure<'a> {
    pub store: &'a Store,
    pub assignment: &'a Assignment,
    /// Its last snapshot, or its start.
    pub files: &'a ObjectId,
    pub keys: &'a Keys,
}

impl Measure<'_> {
    pub async fn outcome(&self, result: JobResult) -> Outcome {
        let outcome = self.try_outcome(result).await;
        outcome.unwrap_or_else(|error| Outcome::Broken {
            cause: format!("its work could not be read: {error}"),
            work: None,
        })
    }

    async fn try_outcome(&self, result: JobResult) -> Result<Outcome, GitError> {
        Ok(match result {
            JobResult::Attempted { claim, .. } if self.assignment.duty() != Duty::Work => {
                Outcome::Attempted(self.attempt(claim).await?)
            }
            JobResult::Attempted { claim, mut unresolved, own_check } => {
                if unresolved.is_empty()
                    && self.assignment.attempt().is_none_or(|attempt| attempt.repair.is_some())
                {
                    // No worker's word is taken for it that markers never land.
                    let markers = self.store.bare.look_into_changes(
                        &self.assignment.start,
                        self.files,
                        withy_git::count_markers,
                    );
                    unresolved.extend(
                        markers
                            .await?
                            .into_iter()
                            .filter(|(_, [old, new])| new > old)
                            .map(|(path, _)| path),
                    );
                }
                let undone = self.undone().await?;
                Outcome::Attempted(Attempt {
                    unresolved,
                    own_check,
                    undone,
                    ..self.attempt(claim).await?
                })
            }
            JobResult::Checked(Some(red)) => Outcome::Checked(Verdict::Red(red)),
            JobResult::Checked(None) => Outcome::Checked(self.passed().await?),
            JobResult::Waiting { turn, questions } => Outcome::Waiting {
                turn,
                questions,
                work: self.attempt(Claim::default()).await?.work,
            },
            JobResult::Stopped => {
                Outcome::HandedBack { work: self.attempt(Claim::default()).await?.work }
            }
            JobResult::Lost(_, cause) => {
                Outcome::Stopped { cause, work: self.attempt(Claim::default()).await?.work }
            }
            JobResult::Halted(cause) => {
                Outcome::Halted { cause, work: self.attempt(Claim::default()).await?.work }
            }
            JobResult::Broken(cause) => {
                Outcome::Broken { cause, work: self.attempt(Claim::default()).await?.work }
            }
        })
    }

    async fn passed(&self) -> Result<Verdict, GitError> {
        Ok(match self.refusal_of_fix().await? {
            Some(cause) => Verdict::Red(Red {
                failure: format!("`fix` was refused: {cause}"),
                output: String::new(),
                never_began: false,
            }),
            None => Verdict::Green {
                fix: self.store.commit_fix(&self.assignment.start, self.files).await?,
            },
        })
    }

    /// What `fix` changed lands too, so it is held to the same rules as a task's work.
    async fn refusal_of_fix(&self) -> Result<Option<Cause>, GitError> {
        if *self.files == self.assignment.start {
            return Ok(None);
        }
        let spec = &self.assignment.spec;
        let limits = spec.plan.settings().limits;
        let files = self.store.bare.changes(&self.assignment.start, self.files).await?;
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

    /// The files of a task in the candidate, if `fixed` has put them all back as they were.
    async fn wiped_by_fix(&self, fixed: &[FileChange]) -> Result<Option<Names>, GitError> {
        let JobKind::Check(Check::Candidate { head }) = &self.assignment.kind else {
            return Ok(None);
        };
        let (bare, mut commit) = (&self.store.bare, self.assignment.start.clone());
        let fixed: BTreeSet<_> = fixed.iter().map(|file| &file.path).collect();
        while commit != *head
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

    /// The tasks of whose changes the job has left nothing.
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
        Changes { start: self.assignment.start.clone(), commit: self.files.clone() }
    }

    /// Lets the claim through the firewall beside what git says, and commits the work.
    async fn attempt(&self, mut claim: Claim) -> Result<Attempt, GitError> {
        let Some(task) = self.assignment.task() else { return Ok(Attempt::default()) };
        let start = &self.assignment.start;
        // What a helper's tree has beyond its start is the work of the task that it serves.
        let files = match self.assignment.duty() {
            Duty::Work => self.store.bare.changes(start, self.files).await?,
            _ => Vec::new(),
        };
        let is_refusal = claim.is_refusal && claim.failure.is_some();
        let names_files = claim.files.as_ref().is_some_and(|files| !files.is_empty());
        let oversized = std::mem::take(&mut claim.oversized);
        claim.subject = claim.subject.or_else(|| self.assignment.attempt()?.subject.clone());
        let report = match &self.assignment.kind {
            JobKind::Resolve { report, .. } => report.clone(),
            _ => Report::admit(claim, task, &self.facts(task, &files).await?),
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

    async fn facts<'a>(
        &'a self,
        task: &'a Task,
        changed: &'a [FileChange],
    ) -> Result<Facts<'a>, GitError> {
        let tests = match changed.iter().any(|file| file.removed > 0) {
            true => {
                self.store
                    .bare
                    .look_into_changes(&self.assignment.start, self.files, count_tests)
                    .await?
            }
            false => Vec::new(),
        };
        let checks =
            [&self.assignment.spec.plan.settings().check, &task.check].into_iter().flatten();
        Ok(Facts { changed, tests, checks: checks.map(String::as_str).collect() })
    }
}
