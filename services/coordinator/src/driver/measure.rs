//! Turns what a worker says of its job into an outcome, by asking git what it did.

use std::path::PathBuf;

use withy_git::{FileChange, GitError, ObjectId};
use withy_plan::Task;

use super::errand::{Assignment, Errand};
use crate::firewall::{Claim, Facts, Report, count_tests};
use crate::keys::Keys;
use crate::machine::{Attempt, Duty, Fault, Outcome, Red, Verdict};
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
                    let markers = self.store.bare.count_in_changes(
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
                let leaks = self.leaks().await?;
                Outcome::Attempted(Attempt {
                    unresolved,
                    own_check,
                    leaks,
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

    /// What `fix` changed lands too, so it is held to the same rule as a task's work.
    async fn passed(&self) -> Result<Verdict, GitError> {
        Ok(match Fault::leak(&self.leaks().await?) {
            Some(leak) => Verdict::Red(Red {
                failure: format!("`fix` was refused: {}", leak.cause),
                output: String::new(),
                never_began: false,
            }),
            None => Verdict::Green {
                fix: self.store.commit_fix(&self.assignment.start, self.files).await?,
            },
        })
    }

    /// The files that hold more secrets than they did at the start.
    async fn leaks(&self) -> Result<Vec<PathBuf>, GitError> {
        if *self.files == self.assignment.start {
            return Ok(Vec::new());
        }
        let keys = self.keys.kept_from_landing.clone();
        let count = move |content: &[u8]| keys.count_secrets(content);
        let counts =
            self.store.bare.count_in_changes(&self.assignment.start, self.files, count).await?;
        Ok(counts.into_iter().filter(|(_, [old, new])| new > old).map(|(path, _)| path).collect())
    }

    /// Lets the claim through the firewall beside what git says, and commits the work.
    async fn attempt(&self, claim: Claim) -> Result<Attempt, GitError> {
        let Some(task) = self.assignment.task() else { return Ok(Attempt::default()) };
        let start = &self.assignment.start;
        // What a helper's tree has beyond its start is the work of the task that it serves.
        let files = match self.assignment.duty() {
            Duty::Work => self.store.bare.changes(start, self.files).await?,
            _ => Vec::new(),
        };
        let is_refusal = claim.is_refusal && claim.failure.is_some();
        let report = match &self.assignment.errand {
            Errand::Resolve { report, .. } => report.clone(),
            _ => Report::admit(claim, task, &self.facts(task, &files).await?),
        };
        let work = match files.is_empty() {
            true => None,
            false => Some(self.store.commit_work(task, &report, start, self.files, files).await?),
        };
        Ok(Attempt { report, work, is_refusal, ..Attempt::default() })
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
                    .count_in_changes(&self.assignment.start, self.files, count_tests)
                    .await?
            }
            false => Vec::new(),
        };
        let checks =
            [&self.assignment.spec.plan.settings().check, &task.check].into_iter().flatten();
        Ok(Facts { changed, tests, checks: checks.map(String::as_str).collect() })
    }
}
