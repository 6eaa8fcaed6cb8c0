//! Which unlanded work a task is built on.

use std::collections::BTreeSet;

use super::{Run, TaskStatus};

impl Run {
    /// The tasks that `task` comes after, however far back, and that have not landed. It can land only with them.
    pub(super) fn needs(&self, task: usize) -> BTreeSet<usize> {
        let (mut seen, mut unvisited) = (BTreeSet::new(), vec![task]);
        while let Some(task) = unvisited.pop() {
            for &earlier in self.after(task) {
                let state = &self.tasks[earlier];
                // A task that changed nothing may still have started from held work.
                let is_settled = state.status == TaskStatus::Merged
                    || state.status.has_succeeded() && state.beside.is_empty();
                if !is_settled && seen.insert(earlier) {
                    unvisited.push(earlier);
                }
            }
        }
        seen.retain(|&earlier| !self.tasks[earlier].status.has_succeeded());
        seen
    }

    /// Whether a task's work and all that it needs are waiting to land, and so can be tried.
    pub(super) fn can_be_tried(&self, task: usize) -> bool {
        self.needs(task).iter().chain([&task]).all(|&task| self.tasks[task].status.is_waiting())
    }

    /// Those of `tasks` that are still held, and can be tried.
    pub(super) fn still_held<'a>(&self, tasks: impl IntoIterator<Item = &'a usize>) -> Vec<usize> {
        let is_held =
            |&task: &usize| self.tasks[task].status == TaskStatus::Held && self.can_be_tried(task);
        tasks.into_iter().copied().filter(is_held).collect()
    }

    /// `tasks` and what they need, in the order of arrival, except that each stands after what it needs.
    pub(super) fn line_up(&self, tasks: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut tasks: Vec<_> = tasks.into_iter().collect();
        tasks.sort_by_key(|&task| self.tasks[task].arrival);
        let (mut line, mut placed) = (Vec::new(), BTreeSet::new());
        for task in tasks {
            let mut needs: Vec<_> =
                self.needs(task).into_iter().filter(|need| !placed.contains(need)).collect();
            // A task needs more than any that it needs.
            needs.sort_by_cached_key(|&need| (self.needs(need).len(), self.tasks[need].arrival));
            line.extend(needs.into_iter().chain([task]).filter(|&task| placed.insert(task)));
        }
        line
    }

    /// The held tasks that come after one that is being repaired on a new start, and did not merge into that start.
    pub fn later_work(&self, task: usize) -> Vec<usize> {
        let state = &self.tasks[task];
        let meant = state.sent_back.iter().flat_map(|sent_back| &sent_back.beside).copied();
        let is_later = |other: &usize| {
            self.tasks[*other].status == TaskStatus::Held
                && !state.beside.contains(other)
                && self.needs(*other).contains(&task)
        };
        let mut later = self.line_up(meant.filter(is_later));
        later.retain(is_later);
        later
    }

    /// `line` without `gone` and whatever needs them.
    pub(super) fn without(&self, line: &[usize], gone: &[usize]) -> Vec<usize> {
        let stays = |task: &usize| {
            !gone.contains(task) && !self.needs(*task).iter().any(|need| gone.contains(need))
        };
        line.iter().copied().filter(stays).collect()
    }
}
