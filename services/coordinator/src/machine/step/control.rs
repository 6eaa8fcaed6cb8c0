//! Beginning, pausing and ending a run.

use serde_json::json;
use withy_run::{Cause, Pause, Reason, RunStatus, TaskStatus, Warning};

use super::Step;
use crate::machine::{Cancellation, Effect, Event, Outcome, ToolCall, Verdict};

impl Step<'_> {
    pub(super) fn go(&mut self) {
        if self.run.status.has_ended()
            || self.run.status == RunStatus::Paused && self.run.awaits_approval()
        {
            return;
        }
        if self.run.spec.plan.settings().check.is_none()
            && !self.run.is_only_planning()
            && !self.run.spec.is_trial
        {
            self.warn(None, Warning::Unchecked);
        }
        if self.run.status == RunStatus::Paused {
            self.emit(Event::RunMoved { status: RunStatus::Running, reason: None });
        }
        self.begin_planning();
        self.check_base();
        self.await_answers();
    }

    pub(super) fn pause(&mut self, pause: Pause) {
        // The plan may have been answered while it waited for the base's check.
        let is_stale = pause == Pause::AwaitsApproval && !self.run.awaits_approval();
        if self.run.status == RunStatus::Running && !self.is_pausing() && !is_stale {
            self.run.stopping.pause = Some(pause);
            self.cancel_leases();
        }
    }

    pub(super) fn interrupted(&mut self) {
        if self.run.status != RunStatus::Running {
            return;
        }
        self.run.stopping.pause = Some(Pause::CoordinatorDied);
        for lease in self.run.leases.held() {
            self.on_lease_over(lease, Outcome::HandedBack { work: None });
        }
    }

    /// A kill may follow a cancellation whose workers are slow to stop.
    pub(super) fn cancel(&mut self, Cancellation { by, is_kill }: Cancellation) {
        let is_cancelling = self.run.cancelling.is_some();
        if self.run.status.has_ended() || self.run.stopping.is_killed || is_cancelling && !is_kill {
            return;
        }
        let (cause, tool, command) = match is_kill {
            true => (Cause::Killed { by: by.clone() }, "Kill", "withy kill"),
            false => (Cause::Cancelled { by: by.clone() }, "Cancel", "withy cancel"),
        };
        if is_cancelling || !self.have_all_tasks_ended() || self.is_concluding() {
            self.emit(Event::Cancelling(cause.clone().into()));
        }
        self.abort(&cause.into());
        if is_kill {
            self.run.stopping.is_killed = true;
            self.run.leases.held().into_iter().for_each(|lease| self.perform(Effect::Kill(lease)));
        }
        let call = ToolCall::order(tool, json!({ "command": command }), by);
        self.perform(Effect::Audit { task: None, call });
        if self.run.status == RunStatus::Paused {
            self.stop_if_idle();
        }
    }

    /// Ends a run that can't succeed. What its agents have done is kept.
    pub(super) fn abort(&mut self, reason: &Reason) {
        for task in self.run.tasks.all() {
            if !self.run.tasks[task].status.has_ended() {
                self.move_task_for(task, TaskStatus::Cancelled, reason.clone());
                self.end_job_of(task);
            }
        }
        self.run.train.abandon();
        self.cancel_leases();
    }

    pub(super) fn stop_if_idle(&mut self) {
        if !self.is_pausing() && self.awaits_base_verdict() {
            self.check_base();
        }
        if self.run.awaits_approval() && self.run.leases.held().is_empty() {
            self.pause(Pause::AwaitsApproval);
        }
        let has_ended = self.is_over();
        let request = self.open_request().filter(|_| !self.run.guard.is_waiting());
        if !has_ended
            && !self.is_pausing()
            && !self.run.budgets.wait_for_resume()
            && request.is_none()
        {
            return;
        }
        // The base's check is still worth waiting for, unless no task got as far as the train.
        let tasks = &self.run.tasks;
        let fell_early =
            |task| matches!(tasks[task].status, TaskStatus::Failed | TaskStatus::Skipped);
        if has_ended && tasks.counted().all(fell_early) {
            self.cancel_leases();
        }
        if self.run.train.is_merging()
            || !self.run.leases.starting().is_empty()
            || !self.run.leases.held().is_empty()
            || self.run.budgets.in_flight().next().is_some()
        {
            return;
        }
        let stopping = std::mem::take(&mut self.run.stopping);
        let stall = self.run.budgets.stop(&self.run.tasks);
        self.run.train.abandon();
        let (status, reason) = match has_ended {
            true => self.ending(stopping.unchecked),
            false => (RunStatus::Paused, stopping.pause.or(stall).or(request).map(Reason::from)),
        };
        self.emit(Event::RunMoved { status, reason });
    }

    /// Whether nothing is left to wait for.
    pub(super) fn is_over(&self) -> bool {
        self.have_all_tasks_ended() && !self.awaits_base_verdict() && !self.is_concluding()
    }

    /// Not while the supervisor has yet to hear of a failed task, since it may retry that task.
    pub(super) fn have_all_tasks_ended(&self) -> bool {
        self.run.tasks.have_all_ended() && self.news().is_empty()
    }

    fn cancel_leases(&mut self) {
        self.run.leases.held().into_iter().for_each(|lease| self.perform(Effect::Cancel(lease)));
    }

    /// `unchecked` is why the base's check gave no verdict, if it gave none.
    fn ending(&self, unchecked: Option<Reason>) -> (RunStatus, Option<Reason>) {
        let tasks = &self.run.tasks;
        if self.run.cancelling.is_some() {
            return (RunStatus::Cancelled, self.run.cancelling.clone());
        }
        if let (None, Some(supervisor)) =
            (tasks.counted().next(), self.run.supervision.supervisor())
            && let Some(Reason { cause, output }) = tasks[supervisor].reason.clone()
        {
            return (
                RunStatus::Failed,
                Some(Reason { cause: Cause::NoPlan(cause.into()), output }),
            );
        }
        let status = if tasks.count(TaskStatus::Merged) > 0 {
            RunStatus::Partial
        } else {
            RunStatus::Failed
        };
        let missing =
            Vec::from_iter(tasks.counted().filter(|&it| !tasks[it].status.has_succeeded()));
        if missing.is_empty() {
            let reason = match self.run.train.base_verdict().and_then(Verdict::red) {
                Some(red) => {
                    let run = self.run.spec.id.to_string();
                    Some(Cause::BaseRed { failure: red.failure.clone(), run }.into())
                }
                None => unchecked.or(self.shortfall().map(Reason::from)),
            };
            return (if reason.is_some() { status } else { RunStatus::Succeeded }, reason);
        }

        if let Some(cancelled) = tasks.cancelled() {
            return (status, tasks[cancelled].reason.clone());
        }
        let total = tasks.counted().count();
        let cause = Cause::NotLanded { count: missing.len(), total, tasks: tasks.names(&missing) };
        (status, Some(cause.into()))
    }
}
