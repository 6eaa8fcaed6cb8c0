//! Gives a running task a new start that includes the work that other tasks have finished.

use withy_run::{Cause, Duty, TaskStatus};

use super::Step;
use crate::machine::{Effect, Event, Fault, Integration, JobId, LeaseEnd, TaskIndex, Work};

impl Step<'_> {
    /// The agent's reply number `turn` calls `Integrate`.
    pub(super) fn on_integrate(
        &mut self,
        job: JobId,
        task: TaskIndex,
        turn: u64,
        work: Option<Work>,
    ) {
        let entries = self.run.leases.job(job).map_or(0, |job| job.snapshot_entries);
        self.suspend(job, task, work.clone());
        self.close(job, LeaseEnd::Stopped);
        self.integrate(task, Some(turn), entries, work);
    }

    /// An outside agent has no `Integrate`, so it gets the others' work when it first finishes.
    pub(super) fn is_due_to_integrate(&self, task: TaskIndex) -> bool {
        let state = &self.run.tasks[task];
        state.planned.model().is_some_and(|model| model.agent().is_some())
            && state.attempts == 1
            && state.work.is_some()
            && !state.is_recall()
            && !self.run.tasks.news_for(task).is_empty()
    }

    pub(super) fn integrate(
        &mut self,
        task: TaskIndex,
        turn: Option<u64>,
        entries: u64,
        work: Option<Work>,
    ) {
        let with = self.run.tasks.news_for(task);
        self.emit(Event::Integrating {
            task,
            integration: Integration { turn, entries, with, work },
        });
        self.move_task_for(task, TaskStatus::Pending, Cause::Integrating);
    }

    /// Tells each agent that has `Integrate` about finished work, at most once for each of its starts.
    pub(super) fn tell_of_work(&mut self, finished: TaskIndex) {
        let needs = self.run.tasks.needs(finished);
        for lease in self.run.leases.held() {
            let has_tool = self.run.leases.attempted(lease).is_some_and(|task| {
                let state = &self.run.tasks[task];
                let is_built_in =
                    state.planned.model().is_some_and(|model| model.agent().is_none());
                state.duty == Duty::Work && is_built_in && !needs.contains(&task)
            });
            if has_tool && self.run.leases.tell(lease.job) {
                self.perform(Effect::TellOfWork(lease));
            }
        }
    }

    /// Work built on a task that will never land can't land as it is. Its agent gets a chance to make it stand alone.
    pub(super) fn recover_from_lost_parts(&mut self) {
        while let Some((task, part)) = self.next_with_lost_part() {
            let cause = Cause::LostPart { task: self.run.tasks.id(part).to_owned() };
            let fault = Fault::new(TaskStatus::Skipped, cause);
            match self.run.tasks[task].can_lose_a_part() {
                true => self.send_back_to_agent(task, fault),
                false => self.give_up(task, &fault),
            }
        }
    }

    fn next_with_lost_part(&self) -> Option<(TaskIndex, TaskIndex)> {
        let tasks = &self.run.tasks;
        let mut waiting =
            tasks.with_status(TaskStatus::Queued).chain(tasks.with_status(TaskStatus::Held));
        waiting.find_map(|task| Some((task, tasks[task].lost_part?)))
    }
}
