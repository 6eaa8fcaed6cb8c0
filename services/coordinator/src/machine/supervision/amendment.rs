//! Checks the supervisor's draft, and works out what it would change in a run. A draft can add agents' tasks, and nothing that
//! the user did not allow.

use std::collections::BTreeMap;

use withy_run::{Plan, Proposal, Task, TaskId, TaskStatus, check_graph};

use super::inheritance::follow_parts;
use crate::machine::event::Draft;
use crate::machine::graph::Graph;
use crate::machine::ids::TaskIndex;

#[derive(Default)]
pub struct Amendment {
    pub added: Vec<Task>,
    /// The tasks that get new instructions.
    pub retried: BTreeMap<TaskIndex, String>,
    /// The new definitions of existing tasks.
    pub redefined: BTreeMap<TaskIndex, Task>,
    pub replaced: BTreeMap<TaskIndex, Vec<TaskId>>,
}

/// What a draft is judged against.
pub struct Planner<'a> {
    pub plan: &'a Plan,
    pub tasks: &'a Graph,
    /// The tasks that the supervisor was last woken to deal with.
    pub raised: &'a [TaskIndex],
}

impl Planner<'_> {
    /// The error is for whoever wrote the draft.
    pub fn amendment(&self, draft: &Draft) -> Result<Amendment, String> {
        let mut amendment = Amendment::default();
        for proposal in draft.tasks.as_ref()? {
            let placed = match self.tasks.find(proposal.id.as_str()) {
                Some(task) => self.propose_retry(task, proposal, &mut amendment),
                None => self.propose_task(proposal, &mut amendment),
            };
            placed.map_err(|cause| format!("task `{}`: {cause}", proposal.id))?;
        }
        for (&old, by) in &amendment.replaced {
            self.check_replacement(old, by, &amendment)?;
            for &later in self.tasks[old]
                .before
                .iter()
                .filter(|later| !amendment.replaced.contains_key(later))
            {
                let later =
                    amendment.redefined.entry(later).or_insert_with(|| self.planned(later).clone());
                follow_parts(later, &self.planned(old).id, by);
            }
        }
        for task in &mut amendment.added {
            self.fit_among_parts(task, &amendment.replaced);
        }
        self.check_order(&mut amendment)?;
        Ok(amendment)
    }

    fn propose_retry(
        &self,
        task: TaskIndex,
        proposal: &Proposal,
        amendment: &mut Amendment,
    ) -> Result<(), String> {
        self.check_lost(task)?;
        let mut planned = self.planned(task).clone();
        if proposal.agent.is_some() && proposal.agent != planned.agent
            || !proposal.replaces.is_empty()
        {
            return Err(
                "a retry keeps its `agent` and replaces nothing: use a new id, with `replaces`"
                    .to_owned(),
            );
        }
        if proposal.writes.is_some() && proposal.writes != planned.writes {
            if self.is_users(task) {
                return Err(
                    "the user has set its `writes`: leave that out, and add a task for the rest"
                        .to_owned(),
                );
            }
            planned.writes = proposal.writes.clone();
        }
        planned.after.extend(proposal.after.iter().cloned());
        let done =
            proposal.acceptance.iter().map(|acceptance| format!("It is done when: {acceptance}"));
        let instructions =
            [proposal.prompt.clone()].into_iter().chain(done).collect::<Vec<_>>().join("\n\n");
        amendment.redefined.insert(task, planned);
        match amendment.retried.insert(task, instructions) {
            Some(_) => Err("it is in the plan twice".to_owned()),
            None => Ok(()),
        }
    }

    fn propose_task(&self, proposal: &Proposal, amendment: &mut Amendment) -> Result<(), String> {
        let mut task = self.plan.task_of(proposal).map_err(|error| error.to_string())?;
        let find = |id: &TaskId| {
            let old = self
                .tasks
                .find(id.as_str())
                .ok_or_else(|| format!("it replaces `{id}`, but no task has that id"))?;
            self.check_lost(old)
                .map(|()| old)
                .map_err(|cause| format!("it can't replace `{id}`: {cause}"))
        };
        let replaced: Vec<_> = proposal.replaces.iter().map(find).collect::<Result<_, _>>()?;
        self.inherit(&mut task, proposal, &replaced)?;
        for old in replaced {
            amendment.replaced.entry(old).or_default().push(task.id.clone());
        }
        amendment.added.push(task);
        Ok(())
    }

    /// Only a task that has ended without landing can be tried again or replaced.
    fn check_lost(&self, task: TaskIndex) -> Result<(), String> {
        let state = &self.tasks[task];
        Err(match state.status {
            _ if self.tasks[task].is_helper() || !state.replaced_by.is_empty() => {
                "that id is taken: choose another".to_owned()
            }
            status if status.has_succeeded() => {
                "it has landed: leave it out, and give further work a new id".to_owned()
            }
            status if !status.has_ended() => {
                format!("it is {status}, and goes on by itself: leave it out")
            }
            _ => return Ok(()),
        })
    }

    fn check_replacement(
        &self,
        old: TaskIndex,
        by: &[TaskId],
        amendment: &Amendment,
    ) -> Result<(), String> {
        let cause = match self.planned(old) {
            _ if amendment.retried.contains_key(&old) => {
                "is both tried again and replaced: choose one"
            }
            _ if !self.tasks[old].is_agent() => {
                "is the user's own command: add what it lacks, and try it again `after` that"
            }
            _ if self.is_users(old) && self.tasks[old].status == TaskStatus::Skipped => {
                "is the user's own, and has not had its turn: leave it out, and it follows by itself"
            }
            Task { check: Some(_), .. } if by.len() > 1 => {
                "has a check of its own, so only one task can replace it: have that one come `after` the other parts"
            }
            _ => return Ok(()),
        };
        Err(format!("task `{}` {cause}", self.planned(old).id))
    }

    fn check_order(&self, amendment: &mut Amendment) -> Result<(), String> {
        for task in amendment.added.iter_mut().chain(amendment.redefined.values_mut()) {
            let mut seen = std::collections::HashSet::new();
            task.after.retain(|id| seen.insert(id.clone()));
        }
        let stays = self.tasks.counted().filter(|task| !amendment.replaced.contains_key(task));
        let stays = stays.map(|task| amendment.redefined.get(&task).unwrap_or(self.planned(task)));
        check_graph(&Vec::from_iter(amendment.added.iter().chain(stays).cloned()))
            .map_err(|error| error.to_string())?;
        let retried = amendment.retried.keys().map(|task| &amendment.redefined[task]);
        for task in amendment.added.iter().chain(retried) {
            let mut earlier = task.after.iter().filter_map(|id| self.tasks.find(id.as_str()));
            if let Some(lost) = earlier.find(|it| {
                self.tasks[*it].status.is_failure() && !amendment.retried.contains_key(it)
            }) {
                let lost = &self.planned(lost).id;
                return Err(format!(
                    "task `{}` comes after `{lost}`, which did not land: try that again too",
                    task.id
                ));
            }
        }
        Ok(())
    }

    pub(super) fn planned(&self, task: TaskIndex) -> &Task {
        &self.tasks[task].planned
    }
}
