//! Admits model calls, and charges them.

use std::collections::BTreeSet;

use withy_run::{Budget, Pause, Reason, TaskStatus, Usage, Warning};

use super::Step;
use crate::machine::budgets::Fit;
use crate::machine::{Admission, Call, CallId, Effect, Event, Lease, TaskIndex};

impl Step<'_> {
    pub(super) fn on_call(&mut self, mut call: Call) {
        let Some(task) = self.run.leases.attempted(call.lease) else {
            return self.perform(Effect::Answer(call.id, Admission::lease_ended()));
        };
        call.estimate = self.priced(call.estimate, &call.model);
        let budgets = &self.run.budgets;
        let of_run = budgets.needing_prices(&self.run.spec.plan, budgets.budget());
        let own = self.run.tasks[self.run.tasks.root(task)].budget;
        if call.estimate.usd.is_none() && of_run.or(own).max_usd.is_some() {
            let why = format!(
                "{} has no price, so a limit in dollars can't be enforced: add it to `[prices]`",
                call.model
            );
            return self.perform(Effect::Answer(call.id, Admission::Forbidden(why)));
        }
        let stronger = self.run.stronger_model(task);
        let model = stronger
            .as_ref()
            .or(self.run.planned(task).model())
            .filter(|model| model.agent().is_none());
        if let Some(model) = model.map(ToString::to_string).filter(|model| *model != call.model) {
            self.warn(Some(task), Warning::Fallback { model, fallback: call.model.clone() });
        }
        self.run.budgets.queue(task, call);
        self.answer_waiting_calls();
    }

    /// `usage` is `None` if the provider refused the call. A call counts even if its lease has ended.
    pub(super) fn on_settled(&mut self, id: CallId, usage: Option<Usage>) {
        let Some((task, call)) = self.run.budgets.settle(id) else { return };
        if let Some(usage) = usage {
            self.charge(task, call.model, usage);
        }
        self.answer_waiting_calls();
    }

    /// Charges an outside agent's own spending. Nothing was reserved, so a budget can only keep more from being started.
    pub(super) fn on_spent(&mut self, lease: Lease, model: String, usage: Usage) {
        if let Some(task) = self.run.leases.attempted(lease) {
            self.charge(task, model, usage);
            self.run.budgets.halt_if_spent(usage);
        }
    }

    /// Charges the estimate for a call that the gateway never settled, since it may well have been paid for.
    pub(super) fn on_unsettled(&mut self, id: CallId) {
        let call = self.run.budgets.in_flight().find(|call| call.id == id);
        self.on_settled(id, call.map(|call| call.estimate));
    }

    /// Gives the gateway a last chance to settle the calls of a lease that has ended.
    pub(super) fn expire_calls(&mut self, lease: Lease) {
        let calls = self.run.budgets.in_flight().filter(|call| call.lease == lease);
        self.decision.effects.extend(calls.map(|call| Effect::Expire(call.id)));
        self.answer_waiting_calls();
    }

    /// Sets the limits in `new`. If tasks are paused at their own limits, it raises those instead, and can then only raise the
    /// limits that the run already has.
    pub(super) fn rebudget(&mut self, new: Budget) {
        let raise = |old: Budget| Budget {
            max_tokens: old.max_tokens.map(|old| old.max(new.max_tokens.unwrap_or(0))),
            max_usd: old.max_usd.map(|old| old.max(new.max_usd.unwrap_or(0.0))),
        };
        let tasks = &self.run.tasks;
        let is_at_own_limit = |&task: &TaskIndex| {
            let pause = tasks[task].reason.as_ref().and_then(Reason::pause);
            matches!(pause, Some(Pause::OverBudget { is_own: true, .. }))
        };
        let at_own_limit = tasks.with_status(TaskStatus::Paused).filter(is_at_own_limit);
        let at_own_limit = BTreeSet::from_iter(at_own_limit.map(|task| tasks.root(task)));
        let old = self.run.budgets.budget();
        let budget = if at_own_limit.is_empty() { new.or(old) } else { raise(old) };
        if budget != old {
            self.emit(Event::Budgeted { task: None, budget });
        }
        for task in at_own_limit {
            let budget = raise(self.run.tasks[task].budget);
            self.emit(Event::Budgeted { task: Some(task), budget });
        }
    }

    fn answer_waiting_calls(&mut self) {
        for (task, call) in self.run.budgets.take_waiting() {
            let id = call.id;
            if let Some(admission) = self.admit(task, call) {
                self.perform(Effect::Answer(id, admission));
            }
        }
    }

    /// Returns `None` if the call must wait for those in flight.
    fn admit(&mut self, task: TaskIndex, call: Call) -> Option<Admission> {
        if self.run.leases.attempted(call.lease).is_none() {
            return Some(Admission::lease_ended());
        }
        let fit = match self.run.stopping.pause.clone() {
            Some(pause) => Fit::Never(pause),
            None => self.run.budgets.reserve(&self.run.tasks, task, call),
        };
        match fit {
            Fit::Reserved => Some(Admission::Granted),
            Fit::Later => None,
            Fit::Never(pause) => {
                if matches!(pause, Pause::OverBudget { is_own: true, .. }) {
                    self.move_task_for(task, TaskStatus::Running, pause.clone());
                }
                Some(Admission::Paused(pause.to_string()))
            }
        }
    }

    fn charge(&mut self, task: TaskIndex, model: String, usage: Usage) {
        self.emit(Event::Charged { task, usage: self.priced(usage, &model), model });
        for (task, warning) in self.run.budgets.warnings(&self.run.tasks, self.run.tasks.root(task))
        {
            self.warn(task, warning);
        }
    }

    fn priced(&self, usage: Usage, model: &str) -> Usage {
        let price = self.run.spec.plan.settings().price(model);
        usage.costing(price.map(|it| it.of(usage)))
    }
}
