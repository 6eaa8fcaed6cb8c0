//! Lands finished tasks, one at a time: merge on the head, check, and only then move the head.

use super::step::Step;
use super::{Candidate, Effect, Event, Purpose, Stack, TaskStatus, Verdict};
use crate::text;

/// How much of a red check's output a task's reason holds.
const REASON_OUTPUT_CHARS: usize = 1000;

#[derive(Debug, Default)]
pub(super) enum Train {
    #[default]
    Idle,
    Merging(Vec<usize>),
    Checking(Stack),
}

impl Train {
    pub(super) fn is_merging(&self) -> bool {
        matches!(self, Self::Merging(_))
    }
}

impl Step<'_> {
    pub(super) fn advance_train(&mut self) {
        let first = self
            .run
            .with_status(TaskStatus::Queued)
            .min_by_key(|&task| self.run.tasks[task].arrival);
        if let (Train::Idle, Some(task)) = (&self.run.train, first) {
            self.run.train = Train::Merging(vec![task]);
            self.perform(Effect::Stack { onto: self.run.head.clone(), tasks: vec![task] });
        }
    }

    pub(super) fn on_stacked(&mut self, stack: Result<Stack, String>) {
        let stack = match stack {
            Ok(stack) => stack,
            Err(cause) => return self.abandon_trial(&format!("it could not be merged: {cause}")),
        };
        self.run.train = Train::Idle;
        for (task, files) in &stack.conflicts {
            let reason =
                format!("it conflicts with work that has landed, in {}", text::list(files));
            self.give_up(*task, TaskStatus::Conflict, reason);
        }
        if stack.tip == self.run.head {
            self.land(stack, self.run.head_passed);
        } else if self.run.spec.plan.settings().check.is_none() {
            self.land(stack, false);
        } else if let Some(verdict) = self.run.verdicts.get(&stack.tree).cloned() {
            self.judge(stack, &verdict);
        } else if self.run.pausing.is_none() {
            let candidate = Candidate {
                tree: stack.tree.clone(),
                tasks: stack.cars.iter().map(|car| car.task).collect(),
            };
            self.open_job(stack.tip.clone(), Purpose::Check(candidate));
            self.run.train = Train::Checking(stack);
        }
    }

    pub(super) fn on_checked(&mut self, candidate: Candidate, verdict: Verdict) {
        self.emit(Event::Checked { candidate, verdict: verdict.clone() });
        if let Train::Checking(stack) = std::mem::take(&mut self.run.train) {
            self.judge(stack, &verdict);
        }
    }

    /// Gives up the tasks that were being merged or checked. An unknown verdict is never a pass.
    pub(super) fn abandon_trial(&mut self, reason: &str) {
        let tasks = match std::mem::take(&mut self.run.train) {
            Train::Idle => Vec::new(),
            Train::Merging(tasks) => tasks,
            Train::Checking(stack) => stack.cars.iter().map(|car| car.task).collect(),
        };
        tasks
            .into_iter()
            .for_each(|task| self.give_up(task, TaskStatus::Failed, reason.to_owned()));
    }

    fn judge(&mut self, stack: Stack, verdict: &Verdict) {
        let Verdict::Red { failure, output } = verdict else { return self.land(stack, true) };
        let reason = format!("the check {failure}\n{}", text::end_of(output, REASON_OUTPUT_CHARS));
        for car in stack.cars {
            self.give_up(car.task, TaskStatus::CheckFailed, reason.trim_end().to_owned());
        }
    }

    fn land(&mut self, stack: Stack, passed: bool) {
        if stack.tip != self.run.head {
            let work =
                stack.cars.iter().filter_map(|car| Some((car.task, car.work.clone()?))).collect();
            self.emit(Event::Landed { head: stack.tip, passed, work });
        }
        for car in stack.cars {
            if car.work.is_some() {
                self.move_task(car.task, TaskStatus::Merged);
            } else {
                self.warn(
                    Some(car.task),
                    "another task had already made the same changes".to_owned(),
                );
                self.move_task(car.task, TaskStatus::Unchanged);
            }
        }
    }
}
