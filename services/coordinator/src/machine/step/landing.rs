//! Carries out the train's moves.

use withy_run::{Cause, Pause, Reason, TaskStatus, Warning};

use super::Step;
use crate::machine::train::Move;
use crate::machine::{Effect, Event, Purpose, Run, Stack, StackFor, Verdict};

impl Step<'_> {
    /// Begins the next trial, if it is time. Says whether it moved a task instead, which may let another start.
    pub(super) fn advance_train(&mut self) -> bool {
        let Run { tasks, leases, budgets, guard, inbox, train, .. } = &mut *self.run;
        // A paused task may be just what the held ones are waiting for.
        let is_idle = tasks.count(TaskStatus::Running) == 0
            && leases.starting().is_empty()
            && !budgets.wait_for_resume()
            && guard.requests().next().is_none()
            && inbox.is_empty();
        if is_idle && tasks.count(TaskStatus::Pending) == 0 {
            train.drop_outdated(tasks);
        }
        if train.has_trial() {
            return self.advance_trial();
        }
        // A check that is being cancelled may still hold ports.
        if leases
            .jobs()
            .any(|job| matches!(&job.purpose, Purpose::Check(it) if !it.tasks.is_empty()))
        {
            return false;
        }
        let mut moves = Vec::from_iter(train.begin_next(tasks, is_idle));
        if moves.is_empty() && is_idle {
            // A failed task may be what they wait for too, so the supervisor is woken before any held task is sent back.
            if self.wake_supervisor() {
                return true;
            }
            moves = self.run.train.settle(&self.run.tasks, self.run.spec.plan.settings().parallel);
        }
        let moves_a_task = moves.iter().any(|next| !matches!(next, Move::Merge(..)));
        moves.into_iter().for_each(|next| self.make(Some(next)));
        moves_a_task
    }

    pub(super) fn cancel_outdated_checks(&mut self) {
        let outdated = self.run.train.take_outdated();
        let jobs = self.run.leases.jobs().filter(|job| matches!(job.purpose, Purpose::Check(_)));
        let jobs =
            jobs.filter(|job| outdated.contains(&job.start) && !self.run.train.awaits(&job.start));
        self.decision.effects.extend(jobs.map(|job| Effect::Cancel(job.lease)));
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

    pub(super) fn on_trial_stacked(&mut self, number: u32, stack: Result<Stack, String>) {
        let settings = self.run.spec.plan.settings();
        let has_commands =
            settings.setup.is_some() || settings.fix.is_some() || settings.check.is_some();
        let is_pausing = self.is_pausing();
        let next = match stack {
            Ok(stack) => self.run.train.on_stacked(
                &self.run.tasks,
                (number, stack),
                has_commands,
                is_pausing,
            ),
            // A resumed run makes its candidates anew.
            Err(_) if is_pausing => return self.run.train.abandon(),
            Err(error) => self
                .run
                .train
                .on_unmerged(number, Reason::said(&error, |error| Cause::NotMerged { error })),
        };
        self.make(next);
    }

    pub(super) fn make(&mut self, next: Option<Move>) {
        match next {
            None => {}
            Some(Move::Merge(number, tasks)) => {
                let onto = self.run.train.head().clone();
                self.perform(Effect::Stack { purpose: StackFor::Trial(number), onto, tasks });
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
            Some(Move::Repair(faults)) => self.send_all_back(faults),
            Some(Move::GiveUp(faults)) => {
                for (task, fault) in faults {
                    // The task has already been skipped if it comes after one of the others.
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
