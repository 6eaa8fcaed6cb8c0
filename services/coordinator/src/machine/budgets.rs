//! The bill, and the budgets that bound it.
//!
//! A model call reserves its estimate before it is made, and settles with what it cost. So agents in parallel
//! overshoot a budget only by what the replies in flight exceed their estimates.

use std::collections::{BTreeMap, BTreeSet};

use withy_run::{Amount, Budget, ModelName, Pause, Plan, Usage, Warning};

use super::event::Event;
use super::graph::Graph;
use super::ids::{CallId, Lease, TaskIndex};

/// How much of a budget is spent when the user is warned.
const WARNING_PERCENT: u8 = 80;

#[derive(Debug)]
pub struct Budgets {
    budget: Budget,
    /// The limits that apply where `budget` sets none.
    default: Budget,
    usage: Usage,
    by_model: BTreeMap<String, Usage>,
    calls: Calls,
}

/// The state of model calls. It is not stored, and starts empty whenever the run resumes.
#[derive(Debug, Default)]
struct Calls {
    in_flight: BTreeMap<CallId, (TaskIndex, Call)>,
    /// The calls that would fit the budget if it were not for those in flight.
    waiting: Vec<(TaskIndex, Call)>,
    /// Why no more calls are made, once the run's budget is spent. Work that needs no model goes on.
    halt: Option<Pause>,
    /// The tasks that have been refused a call, and wait for the run to be resumed.
    stalled: BTreeMap<TaskIndex, Pause>,
    /// The unreachable providers. No more tasks that use them start until the run is resumed.
    unreachable: BTreeSet<String>,
}

/// A model call that a job asks to make.
#[derive(Clone, Debug)]
pub struct Call {
    pub id: CallId,
    pub lease: Lease,
    /// As `PROVIDER/ID`.
    pub model: String,
    pub estimate: Usage,
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    Granted,
    /// Not now: a budget is spent, or the run is pausing.
    Paused(String),
    Forbidden(String),
}

/// Whether a call fits the budgets.
pub(super) enum Fit {
    Reserved,
    /// It waits for the calls in flight.
    Later,
    Never(Pause),
}

impl Admission {
    pub fn lease_ended() -> Self {
        Self::Paused("the job's lease has ended".to_owned())
    }
}

impl Budgets {
    pub(super) fn new(plan: &Plan) -> Self {
        Self {
            budget: plan.settings().budget,
            default: plan.settings().default_budget,
            usage: Usage::default(),
            by_model: BTreeMap::new(),
            calls: Calls::default(),
        }
    }

    pub fn budget(&self) -> Budget {
        self.budget
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn by_model(&self) -> &BTreeMap<String, Usage> {
        &self.by_model
    }

    /// The limits to show. The default dollar limit is included once any priced call counts against it.
    pub fn shown(&self) -> Budget {
        let default = self.default.max_usd.filter(|_| self.usage.known() > 0.0);
        Budget { max_usd: self.budget.max_usd.or(default), ..self.budget }
    }

    /// `budget` without its dollar limit if that only raises the default one. Such a limit does not require every model to have a
    /// price, or a run with both priced and unpriced models could never be resumed past its default.
    pub fn needing_prices(&self, plan: &Plan, budget: Budget) -> Budget {
        let is_priced = |model: ModelName| plan.settings().price(&model.to_string()).is_some();
        let is_raised_default = |usd: &f64| {
            plan.settings().budget.max_usd.is_none()
                && self.default.max_usd.is_some_and(|default| *usd >= default)
                && (self.usage.known() > 0.0
                    || plan.needed_models().filter_map(|model| model.served()).any(is_priced))
        };
        Budget { max_usd: budget.max_usd.filter(|usd| !is_raised_default(usd)), ..budget }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Charged { model, usage, .. } => {
                self.usage += *usage;
                *self.by_model.entry(model.clone()).or_default() += *usage;
            }
            Event::Budgeted { task: None, budget } => self.budget = *budget,
            _ => {}
        }
    }

    pub(super) fn queue(&mut self, task: TaskIndex, call: Call) {
        self.calls.waiting.push((task, call));
    }

    pub(super) fn take_waiting(&mut self) -> Vec<(TaskIndex, Call)> {
        std::mem::take(&mut self.calls.waiting)
    }

    pub(super) fn reserve(&mut self, tasks: &Graph, task: TaskIndex, call: Call) -> Fit {
        let root = tasks.root(task);
        let own = &tasks[root];
        if self.calls.halt.is_none() {
            self.calls.halt = refusal(self.limits(), self.usage, call.estimate, false);
        }
        if let Some(pause) = &self.calls.halt {
            return Fit::Never(pause.clone());
        }
        if let Some(pause) = refusal(limits_of(own.budget), own.spent, call.estimate, true) {
            self.calls.stalled.insert(task, pause.clone());
            return Fit::Never(pause);
        }
        let in_flight = || self.calls.in_flight.values();
        let of_run = in_flight().map(|(_, call)| call.estimate).sum();
        let of_task = in_flight().filter(|(other, _)| tasks.root(*other) == root);
        let of_task = of_task.map(|(_, call)| call.estimate).sum();
        if refusal(self.limits(), self.usage.plus(of_run), call.estimate, false).is_some()
            || refusal(limits_of(own.budget), own.spent.plus(of_task), call.estimate, true)
                .is_some()
        {
            self.queue(task, call);
            return Fit::Later;
        }
        self.calls.in_flight.insert(call.id, (task, call));
        Fit::Reserved
    }

    pub(super) fn in_flight(&self) -> impl Iterator<Item = &Call> {
        self.calls.in_flight.values().map(|(_, call)| call)
    }

    pub(super) fn settle(&mut self, id: CallId) -> Option<(TaskIndex, Call)> {
        self.calls.in_flight.remove(&id)
    }

    /// Stops further calls if the run's budget is spent. `last` is the usage just charged, which had no reservation.
    pub(super) fn halt_if_spent(&mut self, last: Usage) {
        if let Some(limit) = self.limits().find(|limit| share(*limit, self.usage) > 1.0) {
            self.calls.halt = Some(over(limit, self.usage, last, false));
        }
    }

    /// Records that an agent has stopped because it can't call its model. Returns why, unless the whole run is halted.
    pub(super) fn stall(&mut self, tasks: &Graph, task: TaskIndex, error: String) -> Option<Pause> {
        if !self.calls.stalled.contains_key(&task) && self.calls.halt.is_none() {
            // No budget refused it, so its provider is unreachable, as it would be for any task that started now.
            self.calls.stalled.insert(task, Pause::NoModel { error });
            self.calls.unreachable.extend(tasks[task].provider().map(str::to_owned));
        }
        self.calls.stalled.get(&task).cloned()
    }

    pub(super) fn clear_stall(&mut self, task: TaskIndex) {
        self.calls.stalled.remove(&task);
    }

    pub(super) fn let_go_on(&self, tasks: &Graph, task: TaskIndex) -> bool {
        let Calls { halt, stalled, unreachable, .. } = &self.calls;
        let can_call = |provider| halt.is_none() && !unreachable.contains(provider);
        !stalled.contains_key(&task) && tasks[task].provider().is_none_or(can_call)
    }

    /// Whether some agent can't continue until the user resumes the run.
    pub(super) fn wait_for_resume(&self) -> bool {
        let Calls { halt, stalled, unreachable, .. } = &self.calls;
        halt.is_some() || !stalled.is_empty() || !unreachable.is_empty()
    }

    /// Clears the calls of a run that is stopping, and returns why its agents could not continue.
    pub(super) fn stop(&mut self, tasks: &Graph) -> Option<Pause> {
        let Calls { halt, mut stalled, .. } = std::mem::take(&mut self.calls);
        halt.or_else(|| {
            let (task, pause) = stalled.pop_first()?;
            Some(Pause::Task { task: tasks.id(task).to_owned(), pause: Box::new(pause) })
        })
    }

    /// Warnings for the run's and `task`'s limits that are nearly reached. Each has its task, or `None` for the run.
    pub(super) fn warnings(
        &self,
        tasks: &Graph,
        task: TaskIndex,
    ) -> Vec<(Option<TaskIndex>, Warning)> {
        let own = &tasks[task];
        let of_run = self.limits().map(|limit| (None, limit, self.usage));
        let of_task = limits_of(own.budget).map(|limit| (Some(task), limit, own.spent));
        let percent = WARNING_PERCENT;
        of_run
            .chain(of_task)
            .filter(|(_, limit, spent)| share(*limit, *spent) >= f64::from(percent) / 100.0)
            .map(|(task, limit, _)| {
                (task, Warning::NearLimit { is_own: task.is_some(), percent, limit })
            })
            .collect()
    }

    /// The run's own limits, and the default one of each kind that it lacks.
    fn limits(&self) -> impl Iterator<Item = Amount> + use<> {
        let unpriced = self.default.max_tokens.filter(|_| self.budget.max_tokens.is_none());
        limits_of(Budget { max_usd: self.budget.max_usd.or(self.default.max_usd), ..self.budget })
            .chain(unpriced.map(Amount::UnpricedTokens))
    }
}

fn limits_of(budget: Budget) -> impl Iterator<Item = Amount> {
    budget.max_tokens.map(Amount::Tokens).into_iter().chain(budget.max_usd.map(Amount::Usd))
}

/// Why there is no room for `next`, if one of the limits has none.
fn refusal(
    mut limits: impl Iterator<Item = Amount>,
    spent: Usage,
    next: Usage,
    is_own: bool,
) -> Option<Pause> {
    let limit = limits.find(|limit| share(*limit, spent.plus(next)) > 1.0)?;
    Some(over(limit, spent, next, is_own))
}

fn over(limit: Amount, spent: Usage, next: Usage, is_own: bool) -> Pause {
    let counted = |usage: Usage| match limit {
        Amount::Tokens(_) => Amount::Tokens(usage.total()),
        Amount::Usd(_) => Amount::Usd(usage.known()),
        Amount::UnpricedTokens(_) => Amount::Tokens(usage.unpriced_tokens),
    };
    Pause::OverBudget { is_own, limit, spent: counted(spent), next: counted(next) }
}

fn share(limit: Amount, usage: Usage) -> f64 {
    match limit {
        Amount::Tokens(limit) => usage.total() as f64 / limit as f64,
        Amount::Usd(limit) => usage.known() / limit,
        Amount::UnpricedTokens(limit) => usage.unpriced_tokens as f64 / limit as f64,
    }
}
