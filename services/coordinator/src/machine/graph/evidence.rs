//! Finds evidence against a task's claim that it is done.

use withy_run::{Cause, Names, TaskStatus};

use super::Graph;
use crate::machine::ids::TaskIndex;
use crate::machine::work::Fault;

impl Graph {
    /// Why a task that has changed nothing is not done, if there is reason to think so.
    pub fn missing_work(&self, task: TaskIndex, names_files: bool) -> Option<Fault> {
        let state = &self[task];
        let may_write = !state.planned.is_read_only();
        let sent_back =
            state.sent_back.as_ref().filter(|it| state.repairs > 0 || it.work.is_some());
        Some(match sent_back {
            _ if state.work.is_some() || state.is_recall() => return None,
            Some(sent_back) if may_write => {
                let fault = sent_back.fault.clone();
                Fault { cause: Cause::NothingLeft(fault.cause.into()), ..fault }
            }
            _ if may_write && names_files => Fault::failed(Cause::ClaimsChanges),
            _ if may_write && !state.instructions.is_empty() => {
                Fault::failed(Cause::RetryChangedNothing)
            }
            _ => {
                let task = self.id(self.left_undone_by(task)?).to_owned();
                Fault::failed(Cause::ReplacementChangedNothing { task })
            }
        })
    }

    /// The fault of a conflict resolution that discarded the changes of the tasks `undone`, if there are any.
    pub fn undoing(&self, undone: &[TaskIndex]) -> Option<Fault> {
        let files = undone.iter().flat_map(|&task| self[task].files());
        let files = Vec::from_iter(files.map(|file| file.path.clone()));
        let cause = Cause::Undoes { files: Names::of(&files), tasks: self.names(undone) };
        (!undone.is_empty()).then(|| Fault { cause, ..Fault::conflict(files) })
    }

    /// The task that `task` replaces, if it was meant to change files and all its other replacements ended unchanged.
    fn left_undone_by(&self, task: TaskIndex) -> Option<TaskIndex> {
        self.replaced_with(task).find(|&old| {
            let mut others = self[old].replaced_by.iter().filter(|other| **other != task);
            self.was_to_write(old)
                && others.all(|&other| self[other].status == TaskStatus::Unchanged)
        })
    }

    fn was_to_write(&self, task: TaskIndex) -> bool {
        !self[task].planned.is_read_only() || self.left_undone_by(task).is_some()
    }
}
