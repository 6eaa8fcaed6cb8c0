//! Sending a task back.

use std::path::PathBuf;

use withy_git::ObjectId;

use super::step::Step;
use super::{Event, Fault, Purpose, Remedy, Run, TaskStatus};

impl Step<'_> {
    /// Sends a task back over a conflict, first for what is free. Says whether anything was left to try.
    ///
    /// `rivals` are the held tasks that it conflicts with, if it is not the head.
    pub(super) fn mend_conflict(
        &mut self,
        task: usize,
        files: Vec<PathBuf>,
        rivals: Vec<usize>,
    ) -> bool {
        let (run, fault) = (&self.run, Fault::conflict(files));
        let beside = run.tasks[task].beside.iter().copied().chain(rivals).collect();
        if run.tasks[task].resolved_on.as_ref() != Some(&run.head) {
            self.send_back(task, fault, Remedy::Resolve, beside);
        } else if !run.has_repair_left(task) {
            return false;
        } else if run.is_agent(task) {
            self.send_back_to_agent(task, fault);
        } else {
            self.send_back(task, fault, Remedy::Rebase, beside);
        }
        true
    }

    /// The merge drivers left conflicts, so the agent must resolve them. `files` are those that still conflict, if the worker could tell.
    pub(super) fn on_unresolved(&mut self, task: usize, files: Vec<PathBuf>) {
        let Some(sent_back) = self.run.tasks[task].sent_back.clone() else { return };
        let fault = if files.is_empty() { sent_back.fault } else { Fault::conflict(files) };
        let beside = self.run.tasks[task].beside.clone();
        if self.run.can_be_repaired(task) {
            self.send_back_to_agent(task, fault);
        } else if self.run.has_repair_left(task) {
            self.send_back(task, fault, Remedy::Rebase, beside);
        } else if beside.iter().all(|&other| self.run.tasks[other].status.has_ended()) {
            self.give_up(task, &fault);
        } else {
            // What it conflicts with may never land.
            self.move_task_for(task, TaskStatus::Held, &fault);
        }
    }

    /// On the head alone, the agent would see the other held tasks' parts missing, and write them again.
    pub(super) fn send_back_to_agent(&mut self, task: usize, fault: Fault) {
        let run = &self.run;
        let (state, is_last) =
            (&run.tasks[task], run.tasks[task].repairs + 1 == run.planned(task).limits.repairs);
        // Work on the same lines can land only with this task's. If that has not gone well, and nobody can mend it,
        // the last repair is the task's chance to land without it.
        let drags_down = |&other: &usize| {
            let shares_a_file = || {
                run.tasks[other]
                    .files()
                    .iter()
                    .any(|file| state.files().iter().any(|own| own.path == file.path))
            };
            is_last
                && state.repairs > 0
                && state.beside.contains(&other)
                && !run.can_be_repaired(other)
                && shares_a_file()
        };
        let held = run
            .with_status(TaskStatus::Held)
            .filter(|held| *held != task && !drags_down(held))
            .collect();
        self.send_back(task, fault, Remedy::Rebase, held);
    }

    /// Gives a fault that is the task's alone back to its agent, with the `files` that it left on `start`.
    pub(super) fn send_straight_back(
        &mut self,
        task: usize,
        fault: Fault,
        start: ObjectId,
        files: ObjectId,
    ) {
        if !self.run.can_be_repaired(task) {
            return self.give_up(task, &fault);
        }
        let beside = self.run.tasks[task].beside.clone();
        self.move_task_for(task, TaskStatus::Running, &fault);
        self.emit(Event::SentBack {
            task,
            fault,
            remedy: Remedy::Continue,
            beside: beside.clone(),
        });
        self.open_job(start, Purpose::Attempt(task), beside, Some(files));
    }

    fn send_back(&mut self, task: usize, fault: Fault, remedy: Remedy, beside: Vec<usize>) {
        self.move_task_for(task, TaskStatus::Pending, &fault);
        self.emit(Event::SentBack { task, fault, remedy, beside });
        self.run.train.forget(task);
    }
}

impl Run {
    /// A command would only do the same again.
    pub(super) fn can_be_repaired(&self, task: usize) -> bool {
        self.is_agent(task) && self.has_repair_left(task)
    }

    pub(super) fn has_repair_left(&self, task: usize) -> bool {
        self.tasks[task].repairs < self.planned(task).limits.repairs
    }
}
