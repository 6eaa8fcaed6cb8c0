//! Which unlanded work a task is built on.

use std::collections::BTreeSet;

use withy_run::TaskStatus;

use super::Graph;
use crate::machine::ids::TaskIndex;

impl Graph {
    /// The tasks that `task` comes after, however far back, and that have not landed. It can land only with them.
    pub fn needs(&self, task: TaskIndex) -> BTreeSet<TaskIndex> {
        let mut seen = BTreeSet::new();
        let mut unvisited = vec![task];
        while let Some(task) = unvisited.pop() {
            for &earlier in &self[task].after {
                let state = &self[earlier];
                // A task that changed nothing may still have started from held work.
                let is_settled = state.status == TaskStatus::Merged
                    || state.status.has_succeeded() && state.beside.is_empty();
                if !is_settled && seen.insert(earlier) {
                    unvisited.push(earlier);
                }
            }
        }
        seen.retain(|&earlier| !self[earlier].status.has_succeeded());
        seen
    }

    /// Whether a task's work and all that it needs are waiting to land, and so can be tried.
    pub fn can_be_tried(&self, task: TaskIndex) -> bool {
        self.needs(task).iter().chain([&task]).all(|&task| self[task].status.is_waiting())
    }

    /// Those of `tasks` that are still held, and can be tried.
    pub fn still_held<'a>(&self, tasks: impl IntoIterator<Item = &'a TaskIndex>) -> Vec<TaskIndex> {
        let is_held =
            |&task: &TaskIndex| self[task].status == TaskStatus::Held && self.can_be_tried(task);
        tasks.into_iter().copied().filter(is_held).collect()
    }

    /// `tasks` and what they need, in the order of arrival, except that each stands after what it needs.
    pub fn line_up(&self, tasks: impl IntoIterator<Item = TaskIndex>) -> Vec<TaskIndex> {
        let mut tasks: Vec<_> = tasks.into_iter().collect();
        tasks.sort_by_key(|&task| self[task].arrival);
        let mut line = Vec::new();
        let mut placed = BTreeSet::new();
        for task in tasks {
            let mut needs: Vec<_> =
                self.needs(task).into_iter().filter(|need| !placed.contains(need)).collect();
            // Sorting by the number of needs puts each task after those that it needs.
            needs.sort_by_cached_key(|&need| (self.needs(need).len(), self[need].arrival));
            line.extend(needs.into_iter().chain([task]).filter(|&task| placed.insert(task)));
        }
        line
    }

    /// The held tasks that come after one that is being repaired on a new start, and did not merge into that start.
    pub fn later_work(&self, task: TaskIndex) -> Vec<TaskIndex> {
        let state = &self[task];
        let meant = state.sent_back.iter().flat_map(|sent_back| &sent_back.beside).copied();
        let is_later = |other: &TaskIndex| {
            self[*other].status == TaskStatus::Held
                && !state.beside.contains(other)
                && self.needs(*other).contains(&task)
        };
        let mut later = self.line_up(meant.filter(is_later));
        later.retain(is_later);
        later
    }

    /// `line` without `gone` and whatever needs them.
    pub fn without(&self, line: &[TaskIndex], gone: &[TaskIndex]) -> Vec<TaskIndex> {
        let stays = |task: &TaskIndex| {
            !gone.contains(task) && !self.needs(*task).iter().any(|need| gone.contains(need))
        };
        line.iter().copied().filter(stays).collect()
    }

    /// The earliest task that `task` can't land without, and that has ended without landing.
    pub fn lost_need(&self, task: TaskIndex) -> Option<TaskIndex> {
        let lost = self.needs(task).into_iter().filter(|&need| self[need].status.has_ended());
        lost.min_by_key(|&need| self.needs(need).len())
    }

    /// The held work that a task starts from: what it needs, and what it is to be mended beside if that needs nothing
    /// but held work and the task itself.
    pub fn held_below(&self, task: TaskIndex) -> Vec<TaskIndex> {
        let is_held = |&other: &TaskIndex| self[other].status == TaskStatus::Held;
        let beside = self[task].sent_back.iter().flat_map(|sent_back| &sent_back.beside);
        let beside = beside.copied().filter(|other| {
            is_held(other) && self.needs(*other).iter().all(|need| *need == task || is_held(need))
        });
        let mut held = self.line_up(self.needs(task).into_iter().chain(beside));
        held.retain(|&held| held != task);
        held
    }
}
