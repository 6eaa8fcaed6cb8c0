//! Does what the train needs done.

use withy_run::{Cause, Reason, TaskStatus, Warning};

use super::Step;
use crate::machine::train::Move;
use crate::machine::{Effect, Event, Fix, Stack, StackFor};

impl Step<'_> {
    /// Begins the next trial, if it is time. Says whether it moved a task instead, which may let another start.
    pub(super) fn advance_train(&mut self) -> bool {
        if self.run.train.has_trial() {
            return false;
        }
        let mut next = self.run.train.begin_next(&self.run.tasks);
        // A paused task may be just what the held ones are waiting for.
        let is_idle = self.run.tasks.count(TaskStatus::Running) == 0
            && self.run.leases.starting().is_empty()
            && !self.run.budgets.wait_for_resume();
        if next.is_none() && is_idle {
            // So may one that failed, which is why the supervisor goes before any of them is sent back.
            if self.wake_supervisor() {
                return true;
            }
            next = self.run.train.settle(&self.run.tasks);
        }
        let moves_a_task = !matches!(next, None | Some(Move::Merge(_)));
        self.make(next);
        moves_a_task
    }

    pub(super) fn on_trial_stacked(&mut self, stack: Result<Stack, String>) {
        let settings = self.run.spec.plan.settings();
        let has_commands =
            settings.setup.is_some() || settings.fix.is_some() || settings.check.is_some();
        let is_pausing = self.is_pausing();
        let next = match stack {
            Ok(stack) => {
                self.run.train.on_stacked(&self.run.tasks, stack, has_commands, is_pausing)
            }
            // A resumed run makes its candidates anew.
            Err(_) if is_pausing => return self.run.train.abandon(),
            Err(error) => {
                self.run.train.on_broken(Reason::said(&error, |error| Cause::NotMerged { error }))
            }
        };
        self.make(next);
    }

    pub(super) fn make(&mut self, next: Option<Move>) {
        match next {
            None => {}
            Some(Move::Merge(tasks)) => {
                let onto = self.run.train.head().clone();
                self.perform(Effect::Stack { purpose: StackFor::Trial, onto, tasks });
            }
            Some(Move::Check(commit, candidate)) => self.check(commit, candidate),
            Some(Move::Land(stack, fix)) => self.land(stack, fix),
            Some(Move::Hold(task, fault)) => {
                self.move_task_for(task, TaskStatus::Held, fault.reason())
            }
            Some(Move::MendConflict { task, files, rivals }) => {
                self.mend_conflict(task, files, rivals)
            }
            Some(Move::Repair(task, fault)) => self.send_back_to_agent(task, fault),
            Some(Move::GiveUp(faults)) => {
                for (task, fault) in faults {
                    // It was skipped if it comes after one of the others.
                    if !self.run.tasks[task].status.has_ended() {
                        self.give_up(task, &fault);
                    }
                }
            }
        }
    }

    fn land(&mut self, stack: Stack, fix: Option<Fix>) {
        if stack.tip != *self.run.train.head() {
            let work =
                stack.entries.iter().filter_map(|entry| Some((entry.task, entry.work.clone()?)));
            self.emit(Event::Landed {
                head: fix.map_or(stack.tip, |fix| fix.commit),
                passed: self.run.spec.plan.settings().check.is_some(),
                work: work.collect(),
            });
        }
        for entry in stack.entries {
            if entry.work.is_some() {
                self.move_task(entry.task, TaskStatus::Merged);
            } else {
                self.warn(Some(entry.task), Warning::AlreadyMade);
                self.move_task(entry.task, TaskStatus::Unchanged);
            }
        }
    }
}
