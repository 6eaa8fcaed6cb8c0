//! What becomes of a task when an attempt at it ends.

use super::step::Step;
use super::{Attempt, Event, TaskStatus, Work};
use crate::text;

impl Step<'_> {
    pub(super) fn on_attempted(&mut self, task: usize, attempt: Attempt) {
        let failure = attempt.report.failure().map(str::to_owned);
        self.emit(Event::Reported { task, report: attempt.report, work: attempt.work });
        if let Some(failure) = failure {
            self.give_up(task, TaskStatus::Failed, failure);
        } else if let Some(strays) = self.strays(task) {
            self.give_up(
                task,
                TaskStatus::OutOfScope,
                format!("it changed files outside its `writes`: {strays}"),
            );
        } else if self.run.tasks[task].work.is_none() {
            self.move_task(task, TaskStatus::Unchanged);
        } else {
            self.move_task(task, TaskStatus::Queued);
        }
    }

    /// Records what an attempt had done when it was cut short, so that the task's ref names it.
    pub(super) fn keep_work(&mut self, task: usize, work: Option<Work>) {
        if work.is_some() {
            self.emit(Event::Reported { task, report: self.run.tasks[task].report.clone(), work });
        }
    }

    /// The files that a task changed and may not.
    fn strays(&self, task: usize) -> Option<String> {
        let scope = self.run.planned(task).writes.as_ref()?;
        let files = self.run.tasks[task].files().iter().map(|file| &file.path);
        let strays: Vec<_> = files.filter(|path| !scope.allows(path)).collect();
        (!strays.is_empty()).then(|| text::list(strays))
    }
}
