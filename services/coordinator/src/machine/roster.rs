//! Who is in a run: its tasks, which the supervisor can add to, and the helpers that serve them.
//!
//! A helper is a task to everything that keeps a run safe: it has leases, a transcript, a bill and an audit. But it has
//! no work, and does not count towards the result.

use std::collections::HashMap;
use std::sync::Arc;

use withy_run::{Task, TaskId};

use super::{Run, TaskState, TaskStatus};

/// How much of an id is left for a helper's own part.
const STEM_CHARS: usize = 44;

/// What a task is for. A reviewer and a sub-agent name the task that they serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duty {
    Work,
    Supervisor,
    Reviewer(usize),
    Subagent(usize),
}

#[derive(Debug, Default)]
pub(super) struct Roster {
    /// By id in lower case, as ids are unique whatever their case.
    positions: HashMap<String, usize>,
    after: Vec<Vec<usize>>,
    before: Vec<Vec<usize>>,
}

impl Duty {
    pub fn parent(self) -> Option<usize> {
        match self {
            Self::Reviewer(parent) | Self::Subagent(parent) => Some(parent),
            Self::Work | Self::Supervisor => None,
        }
    }
}

impl Run {
    pub fn position(&self, id: &str) -> Option<usize> {
        self.roster.positions.get(&id.to_ascii_lowercase()).copied()
    }

    pub fn is_helper(&self, task: usize) -> bool {
        self.tasks[task].duty != Duty::Work
    }

    /// The tasks that the result is judged by: not helpers, and not those that others have replaced.
    pub fn counted(&self) -> impl Iterator<Item = usize> {
        (0..self.tasks.len())
            .filter(|&task| !self.is_helper(task) && self.tasks[task].replaced_by.is_empty())
    }

    /// The tasks that `task` comes directly after.
    pub fn after(&self, task: usize) -> &[usize] {
        &self.roster.after[task]
    }

    /// The tasks that come directly after `task`.
    pub(super) fn before(&self, task: usize) -> &[usize] {
        &self.roster.before[task]
    }

    /// `task`, the one that it serves, and so on up.
    pub(super) fn lineage(&self, task: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(task), |&task| self.tasks[task].duty.parent())
    }

    /// The task whose budget and limits cover `task`.
    pub(super) fn root(&self, task: usize) -> usize {
        self.lineage(task).last().unwrap_or(task)
    }

    /// An id that no task has: `STEM-WORD-1`, or the next number that is free.
    pub(super) fn free_id(&self, stem: &str, word: &str) -> TaskId {
        let mut ids = (1..).map(|number| format!("{stem:.STEM_CHARS$}-{word}-{number}"));
        let id =
            ids.find(|id| self.position(id).is_none()).expect("there are fewer tasks than numbers");
        id.parse().expect("it is made of a short id, a word and a number")
    }

    /// Adds tasks, or gives those that are there a new definition.
    pub(super) fn enlist(&mut self, tasks: &[Arc<Task>], duty: Duty) {
        let positions: Vec<_> =
            tasks.iter().map(|planned| self.place(planned.clone(), duty)).collect();
        for (task, planned) in positions.into_iter().zip(tasks) {
            let after: Vec<_> =
                planned.after.iter().filter_map(|id| self.position(id.as_str())).collect();
            let Roster { after: edges, before, .. } = &mut self.roster;
            edges[task].iter().for_each(|&earlier| before[earlier].retain(|later| *later != task));
            after.iter().for_each(|&earlier| before[earlier].push(task));
            edges[task] = after;
        }
    }

    fn place(&mut self, planned: Arc<Task>, duty: Duty) -> usize {
        if let Some(task) = self.position(planned.id.as_str()) {
            self.change(task).planned = planned;
            return task;
        }
        let task = self.tasks.len();
        self.roster.positions.insert(planned.id.as_str().to_ascii_lowercase(), task);
        self.roster.after.push(Vec::new());
        self.roster.before.push(Vec::new());
        self.by_status.entry(TaskStatus::Pending).or_default().insert(task);
        self.tasks.push(TaskState { revision: self.revision, ..TaskState::new(planned, duty) });
        if let Duty::Reviewer(maker) = duty {
            self.tasks[maker].heard = self.tasks[maker].user_messages.len();
        }
        match duty {
            Duty::Work => {}
            Duty::Supervisor => self.supervision.supervisor = Some(task),
            Duty::Reviewer(parent) | Duty::Subagent(parent) => {
                self.tasks[parent].helpers.push(task)
            }
        }
        task
    }
}
