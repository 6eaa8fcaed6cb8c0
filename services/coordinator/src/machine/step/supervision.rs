//! When the supervisor works, and what becomes of its plans.

use std::sync::Arc;

use withy_run::{Approver, Cause, Duty, Pause, Reason, RunStatus, TaskStatus, Warning, words};

use super::Step;
use crate::machine::supervision::Amendment;
use crate::machine::{Draft, Effect, Event, Lease, Run, TaskIndex};

const NAME: &str = "supervisor";

impl Step<'_> {
    pub(super) fn begin_planning(&mut self) {
        if self.run.spec.plan.planning().is_some() && self.run.supervision.supervisor().is_none() {
            self.call_supervisor();
        }
    }

    /// The tasks that the supervisor should be woken to deal with.
    pub(super) fn news(&self) -> Vec<TaskIndex> {
        match self.run.cancelling {
            Some(_) => Vec::new(),
            None => {
                let Run { supervision, tasks, spec, head_proof, .. } = &*self.run;
                supervision.news(tasks, &spec.plan, head_proof.objector(tasks))
            }
        }
    }

    /// Wakes the supervisor if there is news for it, and says whether there was.
    pub(super) fn wake_supervisor(&mut self) -> bool {
        let tasks = self.news();
        if tasks.is_empty() {
            return false;
        }
        self.emit(Event::Woken(tasks));
        self.call_supervisor();
        true
    }

    /// A draft takes effect only when the supervisor has ended, so one that is submitted again after a crash counts once.
    pub(super) fn on_drafted(&mut self, lease: Lease, draft: Draft) {
        if self
            .run
            .leases
            .attempted(lease)
            .is_some_and(|task| self.run.tasks[task].duty == Duty::Supervisor)
        {
            self.emit(Event::Drafted(Some(draft)));
        }
    }

    pub(super) fn on_supervised(
        &mut self,
        supervisor: TaskIndex,
        is_refusal: bool,
        failure: Option<&str>,
    ) {
        let is_first = self.run.supervision.replans() == 0;
        let draft = self.run.supervision.draft().filter(|_| !is_refusal && failure.is_none());
        let Some(draft) = draft.cloned() else {
            self.emit(Event::Drafted(None));
            let said = failure.unwrap_or(self.run.tasks[supervisor].report.summary());
            let said = words::one_line(said, 1000);
            if is_first {
                return self.end_helper(supervisor, Some(Cause::Said(said).into()));
            }
            let warning = match failure {
                Some(_) => Warning::SupervisorFailed(said),
                None => Warning::SupervisorGaveUp(said),
            };
            self.warn(None, warning);
            return self.end_helper(supervisor, failure.map(|it| Reason::said(it, Cause::Said)));
        };
        match self.run.spec.plan.planning().filter(|_| is_first).map(|planning| planning.approver) {
            Some(Approver::Person) => {
                self.move_task_for(supervisor, TaskStatus::Paused, Pause::AwaitsApproval);
                // Wait for the base's check, so that the plan is shown with the tests that fail on the base.
                if !self.run.leases.held().is_empty() {
                    self.perform(Effect::AwaitBase);
                }
            }
            Some(Approver::Nobody) => self.end_helper(supervisor, None),
            Some(Approver::Advance) | None => self.adopt(supervisor, &draft),
        }
    }

    /// Leaves the run paused, so that it is resumed like any other paused run.
    pub(super) fn accept(&mut self, draft: &Draft) {
        if let (Ok(()), Some(supervisor)) =
            (self.run.may_accept(draft), self.run.supervision.supervisor())
        {
            self.adopt(supervisor, draft);
            let reason = Some(Pause::Accepted.into());
            self.emit(Event::RunMoved { status: RunStatus::Paused, reason });
        }
    }

    /// The user has replied to the plan with feedback. A paused run stays paused, to be resumed like any other.
    pub(super) fn plan_again(&mut self) {
        self.emit(Event::Drafted(None));
        self.call_supervisor();
        if self.run.status == RunStatus::Paused {
            self.emit(Event::RunMoved {
                status: RunStatus::Paused,
                reason: Some(Pause::PlanAnswered.into()),
            });
        } else if self.run.stopping.pause == Some(Pause::AwaitsApproval) {
            self.run.stopping.pause = Some(Pause::PlanAnswered);
        }
    }

    fn adopt(&mut self, supervisor: TaskIndex, draft: &Draft) {
        self.emit(Event::Drafted(None));
        match self.run.planner().amendment(draft) {
            Ok(amendment) => {
                self.end_helper(supervisor, None);
                self.amend(amendment);
                if !draft.must_pass.is_empty() {
                    self.emit(Event::Demanded(draft.must_pass.clone()));
                    self.warn_of_unknown_tests();
                }
            }
            // The user has had a task tried again since the draft was checked.
            Err(error) => {
                let reason = Reason::said(&error, |error| Cause::PlanOutdated { error });
                self.end_helper(supervisor, Some(reason));
            }
        }
    }

    fn amend(&mut self, Amendment { added, retried, redefined, replaced }: Amendment) {
        let first_new = self.run.tasks.next_index();
        let tasks = added.into_iter().chain(redefined.into_values()).map(Arc::new).collect();
        self.emit(Event::Enlisted { tasks, duty: Duty::Work, parent: None });
        // The supervisor planned these tasks from every report so far, so they share any exposure to outside content.
        if self.run.tasks.has_exposure() {
            let added = self.run.tasks.all().filter(|&task| task >= first_new);
            added.chain(retried.keys().copied()).for_each(|task| self.expose(task));
        }
        for (task, by) in replaced {
            let by = Vec::from_iter(by.iter().filter_map(|id| self.run.tasks.find(id.as_str())));
            let names = self.run.tasks.names(&by);
            self.emit(Event::Replaced { task, by });
            if self.run.planner().is_users(task) {
                let task = self.run.tasks.id(task).to_owned();
                self.warn(None, Warning::Replaced { task, by: names });
            }
        }
        for (task, text) in retried {
            self.emit(Event::Reinstructed { task, text });
        }
        self.revive_skipped();
        // A task that was put after one that stays skipped would wait for ever.
        let pending: Vec<_> = self.run.tasks.with_status(TaskStatus::Pending).collect();
        for task in pending {
            if let Some(need) =
                self.run.tasks.lost_need(task).filter(|_| !self.run.tasks[task].status.has_ended())
            {
                self.give_up(task, &self.skipped_for(need));
            }
        }
    }

    fn call_supervisor(&mut self) {
        let supervisor = match self.run.supervision.supervisor() {
            Some(supervisor) => {
                self.move_task(supervisor, TaskStatus::Pending);
                supervisor
            }
            None => {
                let plain = NAME.parse().ok().filter(|_| self.run.tasks.find(NAME).is_none());
                let id = plain.unwrap_or_else(|| self.run.tasks.free_id("withy", NAME));
                let Some(supervisor) = self.run.spec.plan.supervisor(id) else { return };
                self.enlist_helper(supervisor, Duty::Supervisor, None)
            }
        };
        self.queue_helper(supervisor, self.run.train.head().clone(), None);
    }
}
