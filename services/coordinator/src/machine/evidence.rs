//! When a task's word that it is done is not enough.

use withy_run::way_on;

use super::{Fault, Run, TaskStatus};
use crate::text;

impl Run {
    /// Why a task that has changed nothing is not done, if there is reason to think so.
    pub(super) fn missing_work(&self, task: usize, names_files: bool) -> Option<Fault> {
        let state = &self.tasks[task];
        let may_write = !state.planned.is_read_only();
        let sent_back =
            state.sent_back.as_ref().filter(|it| state.repairs > 0 || it.work.is_some());
        let failed = |cause: &str| Fault::new(TaskStatus::Failed, cause.to_owned());
        let fault = match sent_back {
            _ if state.work.is_some() => return None,
            Some(sent_back) if may_write => Fault {
                cause: format!(
                    "{}, and after it was sent back none of its own changes were left",
                    sent_back.fault.cause
                ),
                ..sent_back.fault.clone()
            },
            _ if may_write && names_files => {
                failed("its agent says that it changed files, but git shows no change")
            }
            _ if may_write && !state.instructions.is_empty() => {
                failed("the supervisor had it tried again, and it changed nothing")
            }
            _ => {
                let id = &self.planned(self.left_undone_by(task)?).id;
                failed(&format!("it stands in for `{id}`, which did not land, and changed nothing"))
            }
        };
        Some(self.with_way_on(task, fault))
    }

    /// The fault of a resolution that left nothing of the changes of `undone`, if there are any.
    pub(super) fn undoing(&self, undone: &[usize]) -> Option<Fault> {
        let files = undone.iter().flat_map(|&task| self.tasks[task].files());
        let fault = Fault::conflict(files.map(|file| file.path.clone()).collect());
        let cause = format!(
            "{}, and its resolution wholly undoes the change of {}, where both must hold",
            fault.cause,
            text::list(undone.iter().map(|&task| self.planned(task).id.as_str()))
        );
        (!undone.is_empty()).then_some(Fault { cause, ..fault })
    }

    pub(super) fn with_way_on(&self, task: usize, fault: Fault) -> Fault {
        let way_on = way_on(self.spec.id.as_str(), &self.planned(task).id);
        Fault { cause: format!("{}; {way_on}", fault.cause), ..fault }
    }

    /// The task that `task` replaces, if that was to change files and none of its other replacements has or still may.
    fn left_undone_by(&self, task: usize) -> Option<usize> {
        self.replaced_with(task).find(|&old| {
            let mut others = self.tasks[old].replaced_by.iter().filter(|other| **other != task);
            self.was_to_write(old)
                && others.all(|&other| self.tasks[other].status == TaskStatus::Unchanged)
        })
    }

    fn was_to_write(&self, task: usize) -> bool {
        !self.planned(task).is_read_only() || self.left_undone_by(task).is_some()
    }

    fn replaced_with(&self, task: usize) -> impl Iterator<Item = usize> {
        (0..task).filter(move |&old| self.tasks[old].replaced_by.contains(&task))
    }
}
