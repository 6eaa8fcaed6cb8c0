//! A run's tasks, which the supervisor can add to, the helpers that serve them, and the order between them.

mod apply;
mod evidence;
mod needs;
mod task;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Index;

pub use task::{Integration, SentBack, TaskState};
use withy_run::{Duty, ModelName, Names, TaskId, TaskStatus};

use super::ids::TaskIndex;

/// How much of a task's id is kept in a helper's id, leaving room for the suffix.
const STEM_CHARS: usize = 44;

#[derive(Debug, Default)]
pub struct Graph {
    tasks: Vec<TaskState>,
    /// By id in lower case, as ids are unique whatever their case.
    positions: HashMap<String, TaskIndex>,
    by_status: BTreeMap<TaskStatus, BTreeSet<TaskIndex>>,
    /// Whether any task has read outside content. This lets most runs skip the search.
    has_exposure: bool,
    /// The run's current revision, which a task is marked with when it changes.
    revision: u64,
}

impl Index<TaskIndex> for Graph {
    type Output = TaskState;

    fn index(&self, task: TaskIndex) -> &TaskState {
        &self.tasks[task.0 as usize]
    }
}

impl Graph {
    pub fn iter(&self) -> impl Iterator<Item = &TaskState> {
        self.tasks.iter()
    }

    pub fn all(&self) -> impl Iterator<Item = TaskIndex> + use<> {
        (0..self.next_index().0).map(TaskIndex)
    }

    /// The position that the next task or helper gets.
    pub fn next_index(&self) -> TaskIndex {
        TaskIndex(self.tasks.len() as u32)
    }

    pub fn find(&self, id: &str) -> Option<TaskIndex> {
        self.positions.get(&id.to_ascii_lowercase()).copied()
    }

    pub fn id(&self, task: TaskIndex) -> &str {
        self[task].planned.id.as_str()
    }

    pub fn names<'a>(&self, tasks: impl IntoIterator<Item = &'a TaskIndex>) -> Names {
        Names::of(tasks.into_iter().map(|&task| self.id(task)))
    }

    /// The tasks that the result is judged by: not helpers, and not those that others have replaced.
    pub fn counted(&self) -> impl Iterator<Item = TaskIndex> {
        self.all().filter(|&task| !self[task].is_helper() && self[task].replaced_by.is_empty())
    }

    /// The tasks with a status, in the plan's order.
    pub fn with_status(&self, status: TaskStatus) -> impl Iterator<Item = TaskIndex> {
        self.by_status.get(&status).into_iter().flatten().copied()
    }

    pub fn count(&self, status: TaskStatus) -> usize {
        self.by_status.get(&status).map_or(0, BTreeSet::len)
    }

    /// The tasks, other than helpers, that were tried and did not land.
    pub fn failed(&self) -> impl Iterator<Item = TaskIndex> {
        let failed = self.by_status.iter().filter(|(status, _)| status.is_failure());
        failed.flat_map(|(_, tasks)| tasks).copied().filter(|&task| !self[task].is_helper())
    }

    /// The first cancelled task that is not a helper.
    pub fn cancelled(&self) -> Option<TaskIndex> {
        self.with_status(TaskStatus::Cancelled).find(|&task| !self[task].is_helper())
    }

    pub fn have_all_ended(&self) -> bool {
        self.by_status.iter().all(|(status, tasks)| status.has_ended() || tasks.is_empty())
    }

    /// `task`, the one that it serves, and so on up.
    pub fn lineage(&self, task: TaskIndex) -> impl Iterator<Item = TaskIndex> {
        std::iter::successors(Some(task), |&task| self[task].parent)
    }

    /// The task whose budget and limits cover `task`.
    pub fn root(&self, task: TaskIndex) -> TaskIndex {
        self.lineage(task).last().unwrap_or(task)
    }

    pub fn waits_for_helpers(&self, task: TaskIndex) -> bool {
        self[task].helpers.iter().any(|&helper| !self[helper].status.has_ended())
    }

    /// Whether the agent of a task that has landed can be called back to repair it.
    pub fn can_be_recalled(&self, task: TaskIndex) -> bool {
        let state = &self[task];
        let is_scripted = state.planned.model().is_some_and(ModelName::is_script);
        state.can_be_repaired()
            && !is_scripted
            && state.helpers.iter().all(|&it| !self[it].is_recall())
    }

    /// How many landed tasks' agents have been called back.
    pub fn recalled(&self) -> usize {
        self.iter().filter(|task| task.is_recall()).count()
    }

    /// How many more sub-agents the whole tree that `task` is in may have.
    pub fn subagents_left(&self, task: TaskIndex) -> u32 {
        let root = self.root(task);
        let mut used = 0;
        let mut unvisited = vec![root];
        while let Some(task) = unvisited.pop() {
            used += u32::from(self[task].duty == Duty::Subagent);
            unvisited.extend(&self[task].helpers);
        }
        self[root].planned.limits.max_subagents.saturating_sub(used)
    }

    /// The tasks that `task` replaces.
    pub fn replaced_with(&self, task: TaskIndex) -> impl Iterator<Item = TaskIndex> {
        (0..task.0).map(TaskIndex).filter(move |&old| self[old].replaced_by.contains(&task))
    }

    pub fn has_exposure(&self) -> bool {
        self.has_exposure
    }

    /// Whether one of `tasks`, or one that they come after, has read outside content.
    pub fn has_read_outside(&self, tasks: impl IntoIterator<Item = TaskIndex>) -> bool {
        let mut seen = BTreeSet::new();
        let mut unvisited = Vec::from_iter(tasks.into_iter().filter(|_| self.has_exposure));
        while let Some(task) = unvisited.pop() {
            if self[task].has_read_outside {
                return true;
            }
            unvisited.extend(self[task].after.iter().filter(|&&earlier| seen.insert(earlier)));
        }
        false
    }

    /// An id that no task has: `STEM-WORD-1`, or the next number that is free.
    pub fn free_id(&self, stem: &str, word: &str) -> TaskId {
        let mut ids = (1..).map(|number| format!("{stem:.STEM_CHARS$}-{word}-{number}"));
        let id =
            ids.find(|id| self.find(id).is_none()).expect("there are fewer tasks than numbers");
        id.parse().expect("it is made of a short id, a word and a number")
    }
}
