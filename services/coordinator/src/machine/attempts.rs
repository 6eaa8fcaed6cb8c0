//! What becomes of a task when a job for it ends.

use std::path::PathBuf;

use withy_git::ObjectId;
use withy_run::Scope;

use super::step::Step;
use super::{Attempt, Event, Fault, Run, TaskStatus, Work, bounds};
use crate::text;

pub(super) const ALREADY_MADE: &str = "another task had already made the same changes";

impl Step<'_> {
    /// `start` is the commit that the attempt started from.
    pub(super) fn on_attempted(&mut self, task: usize, start: ObjectId, attempt: Attempt) {
        self.run.ledger.stalled.remove(&task);
        if self.run.is_helper(task) {
            return self.on_helped(task, start, attempt);
        }
        let failure = attempt.report.failure();
        let failure = failure.map(|failure| Fault::new(TaskStatus::Failed, failure.to_owned()));
        let conflict = self.run.conflict_left(task, &attempt).filter(|_| failure.is_none());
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
        if let Some(fault) = failure.or_else(|| self.run.changed_submodule(task)) {
            self.give_up(task, &fault);
        } else if let Some(fault) = Fault::leak(&leaks)
            .or_else(|| self.run.refusal(task, &oversized))
            .or(own_check.as_ref().map(Fault::red))
        {
            self.send_straight_back(task, fault, start, files);
        } else if let Some(fault) = self.run.missing_work(task, names_files) {
            self.keep_work(task, earlier);
            self.give_up(task, &fault);
        } else if let Some(model) = self.run.planned(task).review.clone() {
            self.begin_review(task, model, start);
        } else {
            self.join_train(task);
        }
    }

    /// A worker has tried to merge the task's work with no agent.
    pub(super) fn on_resolved(&mut self, task: usize, attempt: Attempt) {
        let is_refused = |work: &Work| work.is_withheld || self.run.strays(task, work).is_some();
        if !attempt.unresolved.is_empty()
            || !attempt.undone.is_empty()
            || attempt.work.as_ref().is_some_and(is_refused)
        {
            return self.on_unresolved(task, attempt.unresolved);
        }
        if attempt.work.is_none() {
            self.warn(Some(task), ALREADY_MADE.to_owned());
        }
        self.emit(Event::Reported {
            task,
            report: self.run.tasks[task].report.clone(),
            work: attempt.work,
        });
        self.join_train(task);
    }

    /// Records what an attempt had done when it was cut short, so that the task's ref names it.
    pub(super) fn keep_work(&mut self, task: usize, work: Option<Work>) {
        if work.is_some() && work != self.run.tasks[task].work {
            self.emit(Event::Reported { task, report: self.run.tasks[task].report.clone(), work });
        }
    }

    pub(super) fn join_train(&mut self, task: usize) {
        self.move_task(
            task,
            if self.run.tasks[task].work.is_some() {
                TaskStatus::Queued
            } else {
                TaskStatus::Unchanged
            },
        );
    }
}

impl Run {
    /// What is wrong with an attempt's resolution of its conflicts, if anything.
    fn conflict_left(&self, task: usize, attempt: &Attempt) -> Option<Fault> {
        if attempt.unresolved.is_empty() {
            let (fault, is_final) = (self.undoing(&attempt.undone)?, !self.can_be_repaired(task));
            return Some(if is_final { self.with_way_on(task, fault) } else { fault });
        }
        let mut fault = Fault::conflict(attempt.unresolved.clone());
        // The command that rebuilds these files has failed.
        if let Some(red) = &attempt.own_check {
            fault.cause += &format!(", and {}", red.failure);
            fault.output.clone_from(&red.output);
        }
        Some(fault)
    }

    /// Why the task's work may not join the train, if there is a reason that its agent can mend.
    fn refusal(&self, task: usize, oversized: &[PathBuf]) -> Option<Fault> {
        if let Some(strays) =
            self.tasks[task].work.as_ref().and_then(|work| self.strays(task, work))
        {
            return Some(Fault::new(TaskStatus::OutOfScope, strays));
        }
        let cause = bounds::excess(self.tasks[task].files(), oversized, self.planned(task).limits)?;
        Some(Fault::new(TaskStatus::Failed, cause))
    }

    /// Names the files that a task changed and may not.
    fn strays(&self, task: usize, work: &Work) -> Option<String> {
        let planned = self.planned(task);
        let refused = work
            .files
            .iter()
            .filter_map(|file| Some((&file.path, planned.may_write(&file.path).err()?)));
        let (strays, reasons): (Vec<_>, Vec<_>) = refused.unzip();
        let (why, names) = (reasons.first()?, text::list(&strays));
        let is_outside = |scope: &Scope| strays.iter().all(|path| !scope.allows(path));
        Some(if planned.writes.as_ref().is_some_and(is_outside) {
            format!("it changed files outside its `writes`: {names}")
        } else {
            format!("it changed files that it may not: {names} ({})", text::one_line(why, 300))
        })
    }

    fn changed_submodule(&self, task: usize) -> Option<Fault> {
        let (files, submodules) = (self.tasks[task].files(), &self.spec.repository.submodules);
        let cause = bounds::changed_submodule(files, submodules)?;
        Some(Fault::new(TaskStatus::Failed, format!("{cause}; its ref has them as plain files")))
    }
}
