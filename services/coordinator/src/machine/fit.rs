//! Checks that a stored event is consistent with the run so far, which [`Run::apply`] assumes.

use super::event::Event;
use super::ids::{JobId, TaskIndex};
use super::run::Run;

#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("it names the task at position {0}, which the run does not have")]
    Task(u32),
    #[error("it names job {0}, which is not open")]
    Job(u32),
    #[error("it opens job {0} out of turn")]
    Turn(u32),
}

impl Run {
    pub fn check_fit(&self, event: &Event) -> Result<(), Mismatch> {
        match event {
            Event::TaskMoved { task, .. }
            | Event::Replied(task)
            | Event::Steered { task, .. }
            | Event::Noted { task, .. }
            | Event::Exposed(task)
            | Event::Suspended(task)
            | Event::Retried(task)
            | Event::Reinstructed { task, .. }
            | Event::Charged { task, .. }
            | Event::Reported { task, .. }
            | Event::Questioned { task, .. }
            | Event::Repaired { task, .. }
            | Event::Allowed { task, .. }
            | Event::Briefed { task, .. }
            | Event::ToolDecided { task, .. } => self.has_tasks([task]),
            Event::Budgeted { task, .. } | Event::Warned { task, .. } => self.has_tasks(task),
            Event::SentBack { task, beside: others, .. }
            | Event::Replaced { task, by: others }
            | Event::Delegated { task, children: others, .. } => {
                self.has_tasks(others.iter().chain([task]))
            }
            Event::Integrating { task, integration } => {
                self.has_tasks(integration.with.iter().chain([task]))
            }
            Event::Enlisted { parent, .. } => self.has_tasks(parent),
            Event::Clashed(clash) => self.has_tasks(&clash.tasks),
            Event::Guarded { findings, .. } => self.has_tasks(findings.keys()),
            Event::Woken(tasks) => self.has_tasks(tasks),
            Event::Checked { candidate, .. } => self.has_tasks(&candidate.tasks),
            Event::Landed { work, .. } => self.has_tasks(work.keys()),
            Event::JobOpened { job, .. } if *job != self.leases.next_job() => {
                Err(Mismatch::Turn(job.0))
            }
            Event::JobOpened { purpose, beside, .. } => {
                self.has_tasks(purpose.tasks().iter().chain(beside))
            }
            Event::Leased(job)
            | Event::Waiting(job)
            | Event::Placed(job)
            | Event::LeaseEnded { job, .. }
            | Event::Snapshotted { job, .. } => self.has_job(*job),
            Event::RunMoved { .. }
            | Event::JobClosed(_)
            | Event::RuleAdded(_)
            | Event::Concluded(_)
            | Event::Dismissed
            | Event::Published(_)
            | Event::Proved { .. }
            | Event::KnownFailuresAccepted
            | Event::Demanded(_)
            | Event::Drafted(_)
            | Event::AnsweredForRun { .. }
            | Event::Cancelling(_) => Ok(()),
        }
    }

    fn has_tasks<'a>(
        &self,
        tasks: impl IntoIterator<Item = &'a TaskIndex>,
    ) -> Result<(), Mismatch> {
        let stranger = tasks.into_iter().find(|task| **task >= self.tasks.next_index());
        stranger.map_or(Ok(()), |task| Err(Mismatch::Task(task.0)))
    }

    fn has_job(&self, job: JobId) -> Result<(), Mismatch> {
        if self.leases.job(job).is_some() { Ok(()) } else { Err(Mismatch::Job(job.0)) }
    }
}
