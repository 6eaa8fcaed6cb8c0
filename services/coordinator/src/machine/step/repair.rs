//! Sending a task back.

use std::path::PathBuf;

use withy_git::ObjectId;
use withy_run::{Duty, ModelName, Task, TaskStatus, Warning};

use super::Step;
use crate::machine::{Event, Fault, Purpose, Remedy, Run, TaskIndex};

impl Step<'_> {
    /// Sends a task back over a conflict. The merge drivers go first, as they cost no repair.
    ///
    /// `rivals` are the held tasks that it conflicts with, if the conflict is not with the head.
    pub(super) fn mend_conflict(
        &mut self,
        task: TaskIndex,
        files: Vec<PathBuf>,
        rivals: Vec<TaskIndex>,
    ) {
        let state = &self.run.tasks[task];
        let fault = Fault::conflict(files);
        let beside = state.beside.iter().copied().chain(rivals).collect();
        if state.resolved_on.as_ref() != Some(self.run.train.head()) {
            self.send_back(task, fault, Remedy::Resolve, beside);
        } else if !state.has_repair_left() {
            self.give_up(task, &fault);
        } else if state.is_agent() {
            self.send_back_to_agent(task, fault);
        } else {
            self.send_back(task, fault, Remedy::Rebase, beside);
        }
    }

    /// The merge drivers left conflicts, so the agent must resolve them.
    ///
    /// `files` are those that still conflict, if the worker could tell.
    pub(super) fn on_unresolved(&mut self, task: TaskIndex, files: Vec<PathBuf>) {
        let Some(sent_back) = self.run.tasks[task].sent_back.clone() else { return };
        let fault = if files.is_empty() { sent_back.fault } else { Fault::conflict(files) };
        let beside = self.run.tasks[task].beside.clone();
        if self.run.tasks[task].can_be_repaired() {
            self.send_back_to_agent(task, fault);
        } else if self.run.tasks[task].has_repair_left() {
            self.send_back(task, fault, Remedy::Rebase, beside);
        } else if beside.iter().all(|&other| self.run.tasks[other].status.has_ended()) {
            self.give_up(task, &fault);
        } else {
            // Hold the task, since the work that it conflicts with may never land.
            self.move_task_for(task, TaskStatus::Held, fault.reason());
        }
    }

    /// Sends several tasks back at once. Each agent sees the others' work as it was before they were sent back.
    pub(super) fn send_all_back(&mut self, faults: Vec<(TaskIndex, Fault)>) {
        let held = Vec::from_iter(self.run.tasks.with_status(TaskStatus::Held));
        // Held tasks' diagnoses go into the others' briefs, so exposure to outside content spreads with them.
        let is_exposed = held
            .iter()
            .any(|&it| self.run.tasks[it].diagnosis.is_some() && self.run.is_exposed(it));
        for (mut task, fault) in faults {
            if self.run.tasks[task].status == TaskStatus::Merged {
                task = self.recall(task);
            }
            if is_exposed {
                self.expose(task);
            }
            self.send_back_beside(task, fault, &held);
        }
    }

    pub(super) fn send_back_to_agent(&mut self, task: TaskIndex, fault: Fault) {
        self.send_back_beside(
            task,
            fault,
            &Vec::from_iter(self.run.tasks.with_status(TaskStatus::Held)),
        );
    }

    /// Calls back a landed task's agent. Landed work stays, so it continues in a new task, with the repairs it had left.
    fn recall(&mut self, landed: TaskIndex) -> TaskIndex {
        let tasks = &self.run.tasks;
        let old = &tasks[landed];
        let id = tasks.free_id(tasks.id(tasks.root(landed)), "repair");
        let mut new = Task {
            id,
            after: vec![old.planned.id.clone()],
            plan_first: false,
            ..Task::clone(&old.planned)
        };
        new.limits.repairs -= old.repairs;
        self.enlist_helper(new, Duty::Work, Some(landed))
    }

    /// Sends a task back with the `held` work in its tree. Otherwise the agent would find those parts missing and rewrite them.
    fn send_back_beside(&mut self, task: TaskIndex, fault: Fault, held: &[TaskIndex]) {
        let run = &self.run;
        let state = &run.tasks[task];
        let is_last = state.repairs + 1 == state.planned.limits.repairs;
        // Held work on the same files can land only with this task's. If that has already failed and the other task can't be
        // repaired, leave it out of the last repair, so that this task can land without it.
        let drags_down = |&other: &TaskIndex| {
            let shares_a_file = || {
                run.tasks[other]
                    .files()
                    .iter()
                    .any(|file| state.files().iter().any(|own| own.path == file.path))
            };
            is_last
                && state.repairs > 0
                && state.beside.contains(&other)
                && !run.tasks[other].can_be_repaired()
                && shares_a_file()
        };
        let held = held.iter().copied().filter(|held| *held != task && !drags_down(held)).collect();
        self.send_back(task, fault, Remedy::Rebase, held);
    }

    /// Gives a fault that is the task's alone back to its agent, with the `files` that it left on `start`.
    pub(super) fn send_straight_back(
        &mut self,
        task: TaskIndex,
        fault: Fault,
        start: ObjectId,
        files: ObjectId,
    ) {
        if !self.run.tasks[task].can_mend(&fault) {
            return self.give_up(task, &fault);
        }
        let beside = self.run.tasks[task].beside.clone();
        self.move_task_for(task, TaskStatus::Running, fault.reason());
        self.emit(Event::SentBack {
            task,
            fault,
            remedy: Remedy::Continue,
            beside: beside.clone(),
        });
        self.tell_of_escalation(task);
        self.open_job(start, Purpose::Attempt(task), beside, Some(files));
    }

    fn send_back(&mut self, task: TaskIndex, fault: Fault, remedy: Remedy, beside: Vec<TaskIndex>) {
        self.move_task_for(task, TaskStatus::Pending, fault.reason());
        self.emit(Event::SentBack { task, fault, remedy, beside });
        self.tell_of_escalation(task);
        self.run.train.forget(task);
    }

    fn tell_of_escalation(&mut self, task: TaskIndex) {
        if let Some(model) = self.run.stronger_model(task) {
            self.warn(Some(task), Warning::Escalated { model: model.describe() });
        }
    }
}

impl Run {
    /// The model that has taken over the task, as its first repair has failed.
    pub fn stronger_model(&self, task: TaskIndex) -> Option<ModelName> {
        let (plan, state) = (&self.spec.plan, &self.tasks[task]);
        let has_failed = state.repairs > 1 || state.all_repairs - state.refunds > state.repairs;
        let stronger = plan.escalate(&state.planned).filter(|_| has_failed)?;
        Some(plan.settings().choose_model(state.planned.model()?, Some(stronger)))
    }
}
