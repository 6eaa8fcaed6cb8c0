//! What becomes of a task when a job for it ends.

use std::path::PathBuf;

use withy_git::ObjectId;
use withy_run::{Cause, Names, Reason, TaskStatus, Warning, words};

use super::Step;
use crate::machine::{Attempt, Event, Fault, TaskIndex, Work, bounds};
use crate::report::Report;

const MAX_DIAGNOSIS_CHARS: usize = 1000;

impl Step<'_> {
    /// `start` is the commit that the attempt started from, and `entries` how much of the transcript its files reflect.
    pub(super) fn on_attempted(
        &mut self,
        task: TaskIndex,
        (start, entries): (ObjectId, u64),
        mut attempt: Attempt,
    ) {
        self.run.budgets.clear_stall(task);
        if self.run.tasks[task].is_helper() {
            return self.on_helped(task, start, attempt);
        }
        self.take_answer(task, &mut attempt);
        let failure =
            attempt.report.failure().map(|it| Fault::failed(Reason::said(it, Cause::Said)));
        let conflict = self.conflict_left(task, &attempt).filter(|_| failure.is_none());
        let Attempt {
            report, work, own_check, leaks, oversized, names_files, is_unchanged, ..
        } = attempt;
        let files = work.as_ref().map_or(&start, |work| &work.commit).clone();
        if let Some(fault) = conflict {
            let unmerged = self.run.tasks[task].work_to_merge().cloned();
            self.emit(Event::Reported { task, report, work: unmerged.or(work) });
            return self.send_straight_back(task, fault, start, files);
        }
        let earlier = self.run.tasks[task].work.clone();
        // Work that the train sent back needs no second review, unless it has changed or the user has sent a message.
        let state = &self.run.tasks[task];
        let needs_review =
            !(is_unchanged && state.is_mending() && state.user_messages.len() == state.heard);
        self.emit(Event::Reported { task, report, work });
        let refusal = self.refusal(task, &leaks, &oversized).or(own_check.as_ref().map(Fault::red));
        if let Some(fault) = failure.or_else(|| self.changed_submodule(task)) {
            self.give_up(task, &fault);
        } else if let Some(fault) = refusal {
            self.send_straight_back(task, fault, start, files);
        } else if let Some(fault) = self.run.tasks.missing_work(task, names_files) {
            self.keep_work(task, earlier);
            self.give_up(task, &self.retriable(task, fault));
        } else if self.is_due_to_integrate(task) {
            self.integrate(task, None, entries, self.run.tasks[task].work.clone());
        } else if let Some(model) = self.run.planned(task).review.clone().filter(|_| needs_review) {
            self.begin_review(task, model, start);
        } else {
            self.join_train(task);
        }
    }

    /// Records how a repair ended. If the agent blames a red check on other work, its earlier work and report are kept.
    fn take_answer(&mut self, task: TaskIndex, attempt: &mut Attempt) {
        let state = &self.run.tasks[task];
        let Some(sent_back) = &state.sent_back else { return };
        let is_shared =
            state.is_mending() || matches!(sent_back.fault.cause, Cause::KnownFailures { .. });
        let diagnosis =
            (attempt.is_refusal && is_shared).then(|| attempt.report.summary().to_owned());
        let is_unchanged = attempt.is_unchanged || diagnosis.is_some();
        if let Some(diagnosis) = &diagnosis {
            let has_edits = !attempt.is_unchanged && attempt.work.is_some() && state.repairs > 0;
            let report = if state.is_recall() && state.work.is_none() {
                Report::default()
            } else {
                state.report.clone()
            };
            // Drop the edits that come with a refusal, since they have passed none of the worker's checks.
            *attempt = Attempt {
                report,
                work: sent_back.work.clone(),
                is_unchanged,
                ..Attempt::default()
            };
            if has_edits {
                self.warn(Some(task), Warning::EditsDropped);
            }
            self.warn(
                Some(task),
                Warning::HandedOn(words::one_line(diagnosis, MAX_DIAGNOSIS_CHARS)),
            );
        }
        // Another task may be at fault, so the work is not failed just because its agent ran out of turns or time.
        let state = &self.run.tasks[task];
        if let Some(failure) = attempt
            .report
            .failure()
            .filter(|_| is_unchanged && state.is_mending() && !state.beside.is_empty())
        {
            let warning = Warning::RepairFailed(words::one_line(failure, MAX_DIAGNOSIS_CHARS));
            attempt.report = state.report.clone();
            self.warn(Some(task), warning);
        }
        self.emit(Event::Repaired { task, is_unchanged, diagnosis });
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
        if has_work {
            self.tell_of_work(task);
        }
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

    /// Why the task's work may not join the train, if there is a reason that its agent can fix.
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
