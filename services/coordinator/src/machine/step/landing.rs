//! Does what the train needs done.

use withy_run::{Cause, Pause, Reason, TaskStatus, Warning};

use super::Step;
use crate::machine::train::Move;
use crate::machine::{Effect, Event, Stack, StackFor, Verdict};

impl Step<'_> {
    /// Begins the next trial, if it is time. Says whether it moved a task instead, which may let another start.
    pub(super) fn advance_train(&mut self) -> bool {
        if self.run.train.has_trial() {
            return self.advance_trial();
        }
        let mut next = self.run.train.begin_next(&self.run.tasks);
        // A paused task may be just what the held ones are waiting for.
        let is_idle = self.run.tasks.count(TaskStatus::Running) == 0
            && self.run.leases.starting().is_empty()
            && !self.run.budgets.wait_for_resume()
            && self.run.guard.requests().next().is_none();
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

    /// Takes the next step with a trial that has its verdict, and says whether there was one.
    pub(super) fn advance_trial(&mut self) -> bool {
        if self.run.train.checked().is_none() {
            return self.pass_guard();
        }
        if self.awaits_base_tests() {
            self.check_base();
            return false;
        }
        let next = self.run.train.judge(&self.run.tasks);
        self.make(next);
        true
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
            Some(Move::Land(stack, verdict)) => self.land(stack, verdict),
            Some(Move::Hold(tasks, fault)) => tasks
                .into_iter()
                .for_each(|task| self.move_task_for(task, TaskStatus::Held, fault.reason())),
            Some(Move::AwaitAcceptance(tests)) => self.pause(Pause::KnownFailures { tests }),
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

    fn land(&mut self, stack: Stack, verdict: Verdict) {
        if stack.tip != *self.run.train.head() {
            let work =
                stack.entries.iter().filter_map(|entry| Some((entry.task, entry.work.clone()?)));
            self.emit(Event::Landed {
                passed: self.run.spec.plan.settings().check.is_some()
                    && self.run.train.is_green(&verdict.checked),
                head: verdict.fix.map_or(stack.tip, |fix| fix.commit),
                tree: Some(stack.tree),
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
