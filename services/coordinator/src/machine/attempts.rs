//! What becomes of a task when a job for it ends.

use std::path::Path;

use withy_git::{ChangeKind, ObjectId};
use withy_plan::Scope;

use super::step::Step;
use super::{Attempt, Event, Fault, Run, SentBack, TaskStatus, Work};
use crate::text;

impl Step<'_> {
    /// `start` is the commit that the attempt started from.
    pub(super) fn on_attempted(&mut self, task: usize, start: ObjectId, attempt: Attempt) {
        self.run.ledger.stalled.remove(&task);
        if self.run.is_helper(task) {
            return self.on_helped(task, start, attempt);
        }
        let Attempt { report, work, unresolved, own_check, leaks, .. } = attempt;
        let failure =
            report.failure().map(|failure| Fault::new(TaskStatus::Failed, failure.to_owned()));
        let files = work.as_ref().map_or(&start, |work| &work.commit).clone();
        if failure.is_none() && !unresolved.is_empty() {
            let unmerged = self.run.tasks[task]
                .sent_back
                .as_ref()
                .and_then(|sent_back| sent_back.work.clone());
            self.emit(Event::Reported { task, report, work: unmerged.or(work) });
            let mut fault = Fault::conflict(unresolved);
            // The command that rebuilds these files has failed.
            if let Some(red) = own_check {
                (fault.cause, fault.output) =
                    (format!("{}, and {}", fault.cause, red.failure), red.output);
            }
            return self.send_straight_back(task, fault, start, files);
        }
        self.emit(Event::Reported { task, report, work });
        if let Some(fault) = failure.or_else(|| self.run.changed_submodule(task)) {
            self.give_up(task, &fault);
        } else if let Some(fault) = Fault::leak(&leaks)
            .or_else(|| self.run.refusal(task))
            .or(own_check.as_ref().map(Fault::red))
        {
            self.send_straight_back(task, fault, start, files);
        } else if let Some(model) = self.run.planned(task).review.clone() {
            self.begin_review(task, model, start);
        } else {
            self.join_train(task);
        }
    }

    /// A worker has tried to merge the task's work with no agent.
    pub(super) fn on_resolved(&mut self, task: usize, attempt: Attempt) {
        let strays = attempt.work.as_ref().and_then(|work| self.run.strays(task, work));
        if !attempt.unresolved.is_empty() || !attempt.leaks.is_empty() || strays.is_some() {
            return self.on_unresolved(task, attempt.unresolved);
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
        let state = &self.run.tasks[task];
        // A task that is tried again may never have had any changes.
        let had_changes = |sent_back: &SentBack| state.repairs > 0 || sent_back.work.is_some();
        if let (None, Some(sent_back)) = (&state.work, state.sent_back.clone().filter(had_changes))
        {
            self.warn(
                Some(task),
                "after it was sent back, none of its own changes were left".to_owned(),
            );
            // Undoing the work does make the check pass, but the task is then not done.
            if sent_back.fault.status == TaskStatus::CheckFailed {
                return self.give_up(task, &sent_back.fault);
            }
        }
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
    /// Why the task's work may not join the train, if there is a reason that its agent can mend.
    fn refusal(&self, task: usize) -> Option<Fault> {
        let (work, limits) = (self.tasks[task].work.as_ref()?, self.planned(task).limits);
        if let Some(strays) = self.strays(task, work) {
            return Some(Fault::new(TaskStatus::OutOfScope, strays));
        }
        let added: Vec<_> =
            work.files.iter().filter(|file| file.kind == ChangeKind::Added).collect();
        let large = text::list(
            added
                .iter()
                .filter(|file| file.bytes > u64::from(limits.max_file_mib) << 20)
                .map(|file| &file.path),
        );
        let cause = if !large.is_empty() {
            format!(
                "it adds files over {} MiB (`limits.max_file_mib`): {large}",
                limits.max_file_mib
            )
        } else if added.len() > limits.max_new_files as usize {
            let folder = busiest_folder(added.iter().map(|file| file.path.as_path()));
            let limit = limits.max_new_files;
            format!(
                "it adds {} files, over the limit of {limit} (`limits.max_new_files`), most of them in {folder}",
                added.len()
            )
        } else {
            return None;
        };
        Some(Fault::new(
            TaskStatus::Failed,
            format!("{cause}; generated files should be removed or ignored"),
        ))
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

    /// Work inside a submodule is stored as plain files, so that it is not lost, but it is another repository's.
    fn changed_submodule(&self, task: usize) -> Option<Fault> {
        let files = self.tasks[task].files();
        // A task that takes an entry out of `.gitmodules` means to turn a submodule into plain files.
        if files
            .iter()
            .any(|file| file.path == Path::new(".gitmodules") && file.removed > file.added)
        {
            return None;
        }
        let mut submodules =
            self.spec.repository.submodules.iter().map(|submodule| &submodule.path);
        let changed = submodules.find(|folder| {
            files.iter().any(|file| file.path != **folder && file.path.starts_with(folder))
        })?;
        let cause = format!(
            "it changed files in the submodule {}, which can't land from here; its ref has them as plain files",
            text::list([changed])
        );
        Some(Fault::new(TaskStatus::Failed, cause))
    }
}

/// The top-level folder that has most of `files`, which are sorted.
fn busiest_folder<'a>(files: impl Iterator<Item = &'a Path>) -> String {
    let folders: Vec<_> =
        files.map(|file| file.parent().and_then(|folder| folder.iter().next())).collect();
    match folders.chunk_by(PartialEq::eq).max_by_key(|run| run.len()).and_then(|run| run[0]) {
        Some(folder) => format!("{}/", text::list([folder])),
        None => "the top folder".to_owned(),
    }
}
