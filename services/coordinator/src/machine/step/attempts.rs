//! What becomes of a task when a job for it ends.

use std::path::PathBuf;

use withy_git::ObjectId;
use withy_run::{Cause, Names, Reason, TaskStatus, Warning};

use super::Step;
use crate::machine::{Attempt, Event, Fault, TaskIndex, Work, bounds};

impl Step<'_> {
    /// `start` is the commit that the attempt started from.
    pub(super) fn on_attempted(&mut self, task: TaskIndex, start: ObjectId, attempt: Attempt) {
        self.run.budgets.unstall(task);
        if self.run.tasks[task].is_helper() {
            return self.on_helped(task, start, attempt);
        }
        let failure =
            attempt.report.failure().map(|it| Fault::failed(Reason::said(it, Cause::Said)));
        let conflict = self.conflict_left(task, &attempt).filter(|_| failure.is_none());
        let Attempt { report, work, own_check, leaks, oversized, names_files, .. } = attempt;
        let files = work.as_ref().map_or(&start, |work| &work.commit).clone();
        if let Some(fault) = conflict {
            let sent_back = self.run.tasks[task].sent_back.as_ref();
            let unmerged = sent_back.and_then(|sent_back| sent_back.work.clone());
            self.emit(Event::Reported { task, report, work: unmerged.or(work) });
            return self.send_straight_back(task, fault, start, files);
        }
        let earlier = self.run.tasks[task].work.clone();
        self.emit(Event::Reported { task, report, work });
        let refusal = self.refusal(task, &leaks, &oversized).or(own_check.as_ref().map(Fault::red));
        if let Some(fault) = failure.or_else(|| self.changed_submodule(task)) {
            self.give_up(task, &fault);
        } else if let Some(fault) = refusal {
            self.send_straight_back(task, fault, start, files);
        } else if let Some(fault) = self.run.tasks.missing_work(task, names_files) {
            self.keep_work(task, earlier);
            self.give_up(task, &self.retriable(task, fault));
        } else if let Some(model) = self.run.planned(task).review.clone() {
            self.begin_review(task, model, start);
        } else {
            self.join_train(task);
        }
    }

    /// A worker has tried to merge the task's work with no agent.
    pub(super) fn on_resolved(&mut self, task: TaskIndex, attempt: Attempt) {
        let is_refused = |work: &Work| {
            work.is_withheld || bounds::out_of_scope(&work.files, self.run.planned(task)).is_some()
        };
        if !attempt.unresolved.is_empty()
            || !attempt.undone.is_empty()
            || attempt.work.as_ref().is_some_and(is_refused)
        {
            return self.on_unresolved(task, attempt.unresolved);
        }
        if attempt.work.is_none() {
            self.warn(Some(task), Warning::AlreadyMade);
        }
        self.emit(Event::Reported {
            task,
            report: self.run.tasks[task].report.clone(),
            work: attempt.work,
        });
        self.join_train(task);
    }

    /// Records what an attempt had done when it was cut short, so that the task's ref names it.
    pub(super) fn keep_work(&mut self, task: TaskIndex, work: Option<Work>) {
        if work.is_some() && work != self.run.tasks[task].work {
            self.emit(Event::Reported { task, report: self.run.tasks[task].report.clone(), work });
        }
    }

    /// Keeps what a job had done when its task ended, unless that is half a merge of the task's earlier work, which
    /// may have conflict markers where the earlier work has none.
    pub(super) fn salvage(&mut self, task: TaskIndex, work: Work) {
        if self.run.tasks[task].work.as_ref().is_none_or(|earlier| earlier.start == work.start) {
            self.keep_work(task, Some(work));
        }
    }

    pub(super) fn join_train(&mut self, task: TaskIndex) {
        let has_work = self.run.tasks[task].work.is_some();
        self.move_task(task, if has_work { TaskStatus::Queued } else { TaskStatus::Unchanged });
    }

    /// What is wrong with an attempt's resolution of its conflicts, if anything.
    fn conflict_left(&self, task: TaskIndex, attempt: &Attempt) -> Option<Fault> {
        if attempt.unresolved.is_empty() {
            let fault = self.run.tasks.undoing(&attempt.undone)?;
            let is_final = !self.run.tasks[task].can_be_repaired();
            return Some(if is_final { self.retriable(task, fault) } else { fault });
        }
        let fault = Fault::conflict(attempt.unresolved.clone());
        // The command that rebuilds these files has failed.
        let Some(red) = attempt.own_check.clone() else { return Some(fault) };
        let cause = Cause::NotRegenerated { files: Names::of(&fault.files), failure: red.failure };
        Some(Fault { cause, output: red.output, ..fault })
    }

    /// Why the task's work may not join the train, if there is a reason that its agent can mend.
    fn refusal(&self, task: TaskIndex, leaks: &[PathBuf], oversized: &[PathBuf]) -> Option<Fault> {
        let state = &self.run.tasks[task];
        let out_of_scope = || bounds::out_of_scope(state.files(), &state.planned);
        bounds::leak(leaks)
            .map(Fault::failed)
            .or_else(|| Some(Fault::new(TaskStatus::OutOfScope, out_of_scope()?)))
            .or_else(|| {
                bounds::excess(state.files(), oversized, state.planned.limits).map(Fault::failed)
            })
    }

    fn changed_submodule(&self, task: TaskIndex) -> Option<Fault> {
        let submodules = &self.run.spec.repository.submodules;
        let cause = bounds::changed_submodule(self.run.tasks[task].files(), submodules)?;
        Some(Fault::failed(Cause::KeptAsFiles(cause.into())))
    }

    fn retriable(&self, task: TaskIndex, fault: Fault) -> Fault {
        let cause = Cause::Retriable {
            cause: fault.cause.into(),
            run: self.run.spec.id.to_string(),
            task: self.run.tasks.id(task).to_owned(),
        };
        Fault { cause, ..fault }
    }
}
