//! Which tasks start, and which never will.

use super::step::Step;
use super::{Event, Purpose, TaskStatus};

impl Step<'_> {
    pub(super) fn start_ready_tasks(&mut self) {
        let run = &self.run;
        let free = run.spec.plan.settings().parallel.saturating_sub(run.count(TaskStatus::Running));
        let is_ready = |task: &usize| {
            run.after(*task).iter().all(|&earlier| run.tasks[earlier].status.has_succeeded())
        };
        let ready: Vec<_> =
            run.with_status(TaskStatus::Pending).filter(is_ready).take(free).collect();
        for task in ready {
            self.open_job(self.run.head.clone(), Purpose::Attempt(task));
        }
    }

    /// Ends a task that will not land, and skips everything that comes after it.
    pub(super) fn give_up(&mut self, task: usize, status: TaskStatus, reason: String) {
        self.emit(Event::TaskMoved { task, status, reason: Some(reason) });
        let mut lost = vec![task];
        while let Some(earlier) = lost.pop() {
            let reason =
                format!("it comes after `{}`, which did not land", self.run.planned(earlier).id);
            for task in self.run.before(earlier).to_vec() {
                if !self.run.tasks[task].status.has_ended() {
                    self.emit(Event::TaskMoved {
                        task,
                        status: TaskStatus::Skipped,
                        reason: Some(reason.clone()),
                    });
                    lost.push(task);
                }
            }
        }
    }
}
