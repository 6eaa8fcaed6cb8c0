//! What a task that the supervisor adds inherits from the tasks that did not land, so that replacing a task can't bypass what the
//! user required of it.

use std::collections::BTreeMap;

use withy_run::{Action, Budget, Proposal, Task, TaskId};

use super::Planner;
use crate::machine::ids::TaskIndex;

impl Planner<'_> {
    /// Whether the user's plan file has this task.
    pub fn is_users(&self, task: TaskIndex) -> bool {
        (task.0 as usize) < self.plan.tasks().len()
    }

    /// The error is for the supervisor.
    pub(super) fn inherit(
        &self,
        task: &mut Task,
        proposal: &Proposal,
        replaced: &[TaskIndex],
    ) -> Result<(), String> {
        for planned in replaced.iter().map(|&old| self.planned(old)) {
            task.after
                .extend(planned.after.iter().filter(|id| !proposal.replaces.contains(id)).cloned());
            let checks = [task.check.take(), planned.check.clone()].into_iter().flatten();
            task.check = checks.reduce(|one, other| format!("(\n{one}\n) && (\n{other}\n)"));
            task.worker = planned.worker.clone();
        }
        let mut originals: Vec<_> = replaced.iter().filter_map(|&old| self.original(old)).collect();
        originals.dedup();
        match originals[..] {
            [] => {}
            [original] => take_terms(task, proposal, self.planned(original))?,
            _ => return Err("it can stand in for only one of the user's tasks".to_owned()),
        }
        let lost = self.tasks.iter().filter(|it| it.status.is_failure()).map(|it| &it.planned);
        let mut reviews = replaced.iter().map(|&old| &self.tasks[old].planned).chain(lost);
        task.review = reviews.find_map(|planned| planned.review.clone()).or(task.review.take());
        let raised = self.raised.iter().filter(|_| replaced.is_empty());
        task.budget = raised.fold(task.budget, |budget, &old| budget.min(self.tasks[old].budget));
        Ok(())
    }

    /// Applies the rules that involve all of a task's replacements: they share what it had left to spend, and what came after it
    /// comes after them.
    pub(super) fn fit_among_parts(
        &self,
        task: &mut Task,
        replaced: &BTreeMap<TaskIndex, Vec<TaskId>>,
    ) {
        for (&old, parts) in replaced {
            let state = &self.tasks[old];
            let count = parts.len();
            if parts.contains(&task.id) {
                let Budget { max_tokens, max_usd } = state.budget;
                let spent = state.spent;
                let share = Budget {
                    max_tokens: max_tokens
                        .map(|limit| (limit.saturating_sub(spent.total()) / count as u64).max(1)),
                    max_usd: max_usd
                        .map(|limit| ((limit - spent.known()) / count as f64).max(f64::EPSILON)),
                };
                task.budget = task.budget.min(share);
            } else {
                follow_parts(task, &state.planned.id, parts);
            }
        }
    }

    /// The user's task that `task` is, or replaces.
    fn original(&self, task: TaskIndex) -> Option<TaskIndex> {
        if self.is_users(task) {
            return Some(task);
        }
        self.tasks.replaced_with(task).find_map(|old| self.original(old))
    }
}

/// Makes a task that came after `old` come after the `parts` that replace it.
pub(super) fn follow_parts(task: &mut Task, old: &TaskId, parts: &[TaskId]) {
    if task.after.contains(old) {
        task.after.retain(|id| id != old);
        task.after.extend(parts.iter().cloned());
    }
}

/// Gives a task the role, the model, the limits and the bounds of the user's `original` task.
fn take_terms(task: &mut Task, proposal: &Proposal, original: &Task) -> Result<(), String> {
    if let Some(role) = &original.agent {
        if proposal.agent.as_ref().is_some_and(|other| other != role) {
            return Err(format!(
                "the user has given `{}` the role `{role}`: leave `agent` out",
                original.id
            ));
        }
        task.agent = Some(role.clone());
    }
    if let (Action::Prompt { model, .. }, Some(own)) = (&mut task.action, original.model()) {
        *model = own.clone();
    }
    if let Some(writes) = &original.writes {
        task.bounds = vec![writes.clone()];
    }
    task.limits = original.limits;
    task.plan_first |= original.plan_first;
    task.plan_first &= task.model().is_some_and(|model| model.agent().is_none());
    Ok(())
}
