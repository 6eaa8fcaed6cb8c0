//! Which tasks start, from what, and which never will.

use std::collections::BTreeSet;

use withy_git::ObjectId;

use super::step::Step;
use super::{Effect, Event, Fault, Lease, Purpose, Remedy, Run, Stack, StackFor, TaskStatus};

impl Step<'_> {
    pub(super) fn start_ready_tasks(&mut self) {
        for job in self
            .run
            .jobs
            .iter()
            .filter(|(_, job)| job.leased.is_none())
            .map(|(&id, _)| id)
            .collect::<Vec<_>>()
        {
            if self.run.has_room()
                && self.run.jobs[&job].purpose.task().is_none_or(|task| self.run.may_go_on(task))
            {
                self.lease(job);
            }
        }
        let mut next = 0;
        while self.run.has_room() {
            let mut pending =
                self.run.with_status(TaskStatus::Pending).skip_while(|&task| task < next);
            let Some(task) = pending.find(|&task| self.run.is_ready(task)) else { return };
            drop(pending);
            next = task + 1;
            self.start(task);
        }
    }

    pub(super) fn on_start_stacked(&mut self, task: usize, stack: Result<Stack, String>) {
        self.run.starting.remove(&task);
        if self.run.tasks[task].status != TaskStatus::Pending || self.run.pausing.is_some() {
            return;
        }
        match stack {
            Err(cause) => self.give_up(
                task,
                &Fault::new(TaskStatus::Failed, format!("its start could not be merged: {cause}")),
            ),
            // The train sorts out held work that does not merge, once nothing else can go on.
            Ok(stack)
                if stack.conflicts.iter().any(|(held, _)| self.run.needs(task).contains(held)) =>
            {
                self.run.train.block(task);
            }
            Ok(stack) => {
                self.open_task_job(task, stack.tip, stack.cars.iter().map(|car| car.task).collect())
            }
        }
    }

    /// Ends a task that will not land, and skips everything that comes after it.
    pub(super) fn give_up(&mut self, task: usize, fault: &Fault) {
        self.end_task(task, fault);
        let mut lost = vec![(task, task)];
        let mut passed = BTreeSet::new();
        while let Some((earlier, cause)) = lost.pop() {
            let skipped = self.run.skipped_for(cause);
            for later in self.run.before(earlier).to_vec() {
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

    fn start(&mut self, task: usize) {
        let run = &self.run;
        let beside = run.tasks[task].sent_back.iter().flat_map(|sent_back| &sent_back.beside);
        let mut held =
            run.line_up(run.needs(task).into_iter().chain(run.held_beside(task, beside)));
        held.retain(|&held| held != task);
        if held.is_empty() {
            self.open_task_job(task, self.run.head.clone(), held);
        } else {
            self.run.starting.insert(task);
            self.perform(Effect::Stack {
                purpose: StackFor::Start(task),
                onto: self.run.head.clone(),
                tasks: held,
            });
        }
    }

    fn open_task_job(&mut self, task: usize, start: ObjectId, beside: Vec<usize>) {
        let is_free = self.run.tasks[task]
            .sent_back
            .as_ref()
            .is_some_and(|sent_back| sent_back.remedy == Remedy::Resolve);
        self.open_job(
            start,
            if is_free { Purpose::Resolve(task) } else { Purpose::Attempt(task) },
            beside,
            None,
        );
    }

    fn end_task(&mut self, task: usize, fault: &Fault) {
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
        self.emit(Event::TaskMoved { task, status: fault.status, reason: Some(fault.reason()) });
        self.run.train.forget(task);
        self.end_job_of(task);
    }

    /// Stops the job and the helpers of a task that has ended.
    pub(super) fn end_job_of(&mut self, task: usize) {
        self.dismiss_helpers(task);
        self.run.ledger.stalled.remove(&task);
        match self.run.jobs.iter().find(|(_, job)| job.purpose.task() == Some(task)) {
            Some((&id, job)) if job.leased.is_some() => {
                self.perform(Effect::Cancel(Lease { job: id, epoch: job.epoch }))
            }
            Some((&id, _)) => self.emit(Event::JobClosed(id)),
            None => {}
        }
    }
}

impl Run {
    /// Whether some agent can't go on until the user has seen to it.
    pub(super) fn waits_for_resume(&self) -> bool {
        self.ledger.halt.is_some()
            || !self.ledger.stalled.is_empty()
            || !self.ledger.unreachable.is_empty()
    }

    /// The fault of a task that comes after `lost`.
    pub(super) fn skipped_for(&self, lost: usize) -> Fault {
        Fault::new(
            TaskStatus::Skipped,
            format!("it comes after `{}`, which did not land", self.planned(lost).id),
        )
    }

    pub(super) fn has_open_job(&self, task: usize) -> bool {
        self.jobs.values().any(|job| job.purpose.task() == Some(task))
    }

    fn has_room(&self) -> bool {
        self.count(TaskStatus::Running) + self.starting.len() < self.spec.plan.settings().parallel
    }

    fn may_go_on(&self, task: usize) -> bool {
        let can_call =
            |provider| self.ledger.halt.is_none() && !self.ledger.unreachable.contains(provider);
        !self.ledger.stalled.contains(&task)
            && self.provider(task).is_none_or(can_call)
            && !self.waits_for_helpers(task)
    }

    fn is_ready(&self, task: usize) -> bool {
        let is_there = |&task: &usize| {
            self.tasks[task].status.has_succeeded() || self.tasks[task].status == TaskStatus::Held
        };
        self.after(task).iter().all(is_there)
            && self.may_go_on(task)
            && !self.starting.contains(&task)
            && !self.train.is_blocked(task)
            && self.needs(task).iter().all(is_there)
            && !self.waits_for_its_turn(task)
            && !self.has_open_job(task)
    }

    /// Tasks that conflict in the same files are mended one after another. Mended together, they would conflict again.
    fn waits_for_its_turn(&self, task: usize) -> bool {
        let files = |task: usize| {
            self.tasks[task].sent_back.as_ref().map_or(&[][..], |sent_back| &sent_back.fault.files)
        };
        if files(task).is_empty() {
            return false;
        }
        let queued = self
            .with_status(TaskStatus::Queued)
            .filter(|&other| !files(other).is_empty() && self.can_be_tried(other));
        let mut ahead = self
            .with_status(TaskStatus::Running)
            .chain(self.starting.iter().copied())
            .chain(queued);
        ahead.any(|other| files(other).iter().any(|file| files(task).contains(file)))
    }

    /// Those of `beside` that are held, and need nothing but held work and `task` itself.
    fn held_beside<'a>(&self, task: usize, beside: impl Iterator<Item = &'a usize>) -> Vec<usize> {
        let is_held = |&other: &usize| self.tasks[other].status == TaskStatus::Held;
        beside
            .copied()
            .filter(|other| {
                is_held(other)
                    && self.needs(*other).iter().all(|need| *need == task || is_held(need))
            })
            .collect()
    }
}
