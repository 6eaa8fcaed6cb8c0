//! Which tasks start, from what, and which never will.

use std::collections::BTreeSet;

use withy_git::ObjectId;
use withy_run::{Cause, Reason, TaskStatus};

use super::Step;
use crate::machine::{Effect, Event, Fault, Purpose, Remedy, Stack, StackFor, TaskIndex};

impl Step<'_> {
    pub(super) fn start_ready_tasks(&mut self) {
        let idle = self.run.leases.jobs().filter(|job| job.leased.is_none());
        for (job, task) in Vec::from_iter(idle.map(|job| (job.lease.job, job.purpose.task()))) {
            if self.has_room() && task.is_none_or(|task| self.may_go_on(task)) {
                self.lease(job);
            }
        }
        let mut last = None;
        while self.has_room() {
            let pending = self.run.tasks.with_status(TaskStatus::Pending);
            last = pending.skip_while(|&task| Some(task) <= last).find(|&task| self.is_ready(task));
            let Some(task) = last else { return };
            self.start(task);
        }
    }

    pub(super) fn on_start_stacked(&mut self, task: TaskIndex, stack: Result<Stack, String>) {
        self.run.leases.end_start(task);
        if self.run.tasks[task].status != TaskStatus::Pending || self.is_pausing() {
            return;
        }
        let needs = self.run.tasks.start_needs(task);
        match stack {
            Err(error) => {
                let reason = Reason::said(&error, |error| Cause::StartNotMerged { error });
                self.give_up(task, &Fault::failed(reason));
            }
            // The train sorts out held work that does not merge, once nothing else can go on.
            Ok(stack) if stack.conflicts.iter().any(|(held, _)| needs.contains(held)) => {
                self.run.train.block(task);
            }
            Ok(stack) => self.open_task_job(
                task,
                stack.tip,
                stack.entries.iter().map(|entry| entry.task).collect(),
            ),
        }
    }

    /// Ends a task that will not land, and skips everything that comes after it.
    pub(super) fn give_up(&mut self, task: TaskIndex, fault: &Fault) {
        self.end_task(task, fault);
        let mut lost = vec![(task, task)];
        let mut passed = BTreeSet::new();
        while let Some((earlier, cause)) = lost.pop() {
            let skipped = self.skipped_for(cause);
            for later in self.run.tasks[earlier].before.clone() {
                match self.run.tasks[later].status {
                    TaskStatus::Unchanged if passed.insert(later) => lost.push((later, cause)),
                    status if status.has_ended() => {}
                    _ => {
                        self.end_task(later, &skipped);
                        lost.push((later, later));
                    }
                }
            }
        }
    }

    /// The fault of a task that comes after `lost`.
    pub(super) fn skipped_for(&self, lost: TaskIndex) -> Fault {
        let task = self.run.tasks.id(lost).to_owned();
        Fault::new(TaskStatus::Skipped, Cause::AfterFailure { task })
    }

    /// Stops the job and the helpers of a task that has ended.
    pub(super) fn end_job_of(&mut self, task: TaskIndex) {
        self.dismiss_helpers(task);
        self.take_requests(|request| request.task == task);
        self.run.budgets.clear_stall(task);
        match self.run.leases.job_of(task) {
            Some(job) if job.leased.is_some() => self.perform(Effect::Cancel(job.lease)),
            Some(job) => self.emit(Event::JobClosed(job.lease.job)),
            None => {}
        }
    }

    fn start(&mut self, task: TaskIndex) {
        let held = self.run.tasks.held_below(task);
        let head = self.run.train.head().clone();
        if held.is_empty() {
            self.open_task_job(task, head, held);
        } else {
            self.run.leases.begin_start(task);
            self.perform(Effect::Stack { purpose: StackFor::Start(task), onto: head, tasks: held });
        }
    }

    fn open_task_job(&mut self, task: TaskIndex, start: ObjectId, beside: Vec<TaskIndex>) {
        let purpose = match self.run.tasks[task].sent_back.as_ref().map(|it| it.remedy) {
            Some(Remedy::Resolve) => Purpose::Resolve(task),
            _ => Purpose::Attempt(task),
        };
        self.open_job(start, purpose, beside, None);
    }

    fn end_task(&mut self, task: TaskIndex, fault: &Fault) {
        // A task's ref should name its own work, and not a merge that it never finished.
        let state = &self.run.tasks[task];
        if let Some(sent_back) = &state.sent_back
            && (sent_back.fault.status == TaskStatus::Conflict
                && state.status == TaskStatus::Running
                || state.work.is_none())
            && fault.status != TaskStatus::OutOfScope
        {
            self.keep_work(task, sent_back.work.clone());
        }
        self.move_task_for(task, fault.status, fault.reason());
        self.run.train.forget(task);
        self.end_job_of(task);
    }

    fn has_room(&self) -> bool {
        let running = self.run.tasks.with_status(TaskStatus::Running);
        let busy = running.filter(|&task| !self.run.inbox.has_request_of(task)).count()
            + self.run.leases.starting().len();
        busy < self.run.spec.plan.settings().parallel
    }

    fn may_go_on(&self, task: TaskIndex) -> bool {
        self.run.budgets.let_go_on(&self.run.tasks, task)
            && !self.run.tasks.waits_for_helpers(task)
            && !self.run.inbox.has_request_of(task)
    }

    fn is_ready(&self, task: TaskIndex) -> bool {
        let tasks = &self.run.tasks;
        // A task's first start waits for the check of the tasks that it comes after.
        let has_begun = tasks[task].sent_back.is_some() || tasks[task].integration.is_some();
        let is_there = |&task: &TaskIndex| {
            let state = &tasks[task];
            state.status.has_succeeded()
                || state.status == TaskStatus::Held
                || has_begun && state.finished_work().is_some()
        };
        tasks[task].after.iter().all(is_there)
            && self.may_go_on(task)
            && !self.run.leases.starting().contains(&task)
            && !self.run.train.is_blocked(task)
            && tasks.start_needs(task).iter().all(is_there)
            && !self.waits_for_its_turn(task)
            && self.run.leases.job_of(task).is_none()
    }

    /// Tasks that conflict in the same files are repaired one at a time. Repaired together, they would conflict again.
    fn waits_for_its_turn(&self, task: TaskIndex) -> bool {
        let tasks = &self.run.tasks;
        let files =
            |task: TaskIndex| tasks[task].sent_back.as_ref().map_or(&[][..], |it| &it.fault.files);
        if files(task).is_empty() {
            return false;
        }
        let queued = tasks.with_status(TaskStatus::Queued);
        let queued = queued.filter(|&other| !files(other).is_empty() && tasks.can_be_tried(other));
        let starting = self.run.leases.starting().iter().copied();
        let mut ahead = tasks.with_status(TaskStatus::Running).chain(starting).chain(queued);
        ahead.any(|other| files(other).iter().any(|file| files(task).contains(file)))
    }
}
