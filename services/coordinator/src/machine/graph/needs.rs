//! Which unlanded work a task is built on.

use std::collections::BTreeSet;
use std::path::PathBuf;

use withy_run::TaskStatus;

use super::{Graph, TaskState};
use crate::machine::ids::TaskIndex;

impl Graph {
    /// The unlanded tasks that `task` comes after or has integrated, however indirectly. It can land only with them.
    pub fn needs(&self, task: TaskIndex) -> BTreeSet<TaskIndex> {
        self.unlanded_below(task, |state| &state.integrated)
    }

    /// The part of `needs` that `task` can't start without: the tasks that it comes after.
    pub fn start_needs(&self, task: TaskIndex) -> BTreeSet<TaskIndex> {
        self.unlanded_below(task, |_| &[])
    }

    fn unlanded_below(
        &self,
        task: TaskIndex,
        more: fn(&TaskState) -> &[TaskIndex],
    ) -> BTreeSet<TaskIndex> {
        let mut seen = BTreeSet::new();
        let mut unvisited = vec![task];
        while let Some(task) = unvisited.pop() {
            for &earlier in self[task].after.iter().chain(more(&self[task])) {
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
        self.needs(task)
            .iter()
            .chain([&task])
            .all(|&task| self[task].status.is_waiting() && self[task].lost_part.is_none())
    }

    /// The work that has arrived and can be tried.
    pub fn queued(&self) -> impl Iterator<Item = TaskIndex> {
        self.with_status(TaskStatus::Queued).filter(|&task| self.can_be_tried(task))
    }

    /// The work that is held and can be tried.
    pub fn held(&self) -> impl Iterator<Item = TaskIndex> {
        self.with_status(TaskStatus::Held).filter(|&task| self.can_be_tried(task))
    }

    /// The other tasks whose finished work `task` neither has nor has been offered.
    pub fn news_for(&self, task: TaskIndex) -> Vec<TaskIndex> {
        let own = &self[task];
        let is_known = |other: &TaskIndex| {
            let mut offered =
                own.beside.iter().chain(own.integration.iter().flat_map(|it| &it.with));
            self[*other].arrival < own.start_revision && offered.any(|it| it == other)
        };
        let landed = self
            .with_status(TaskStatus::Merged)
            .filter(|&it| self[it].landing_revision > own.start_revision);
        let waiting =
            self.queued().chain(self.held()).filter(|&it| !self.needs(it).contains(&task));
        landed.chain(waiting).filter(|other| !is_known(other)).collect()
    }

    /// Those of `tasks` that are still held, and can be tried.
    pub fn still_held<'a>(&self, tasks: impl IntoIterator<Item = &'a TaskIndex>) -> Vec<TaskIndex> {
        let is_held =
            |&task: &TaskIndex| self[task].status == TaskStatus::Held && self.can_be_tried(task);
        tasks.into_iter().copied().filter(is_held).collect()
    }

    /// `tasks` and what they need, in order of arrival, except that each comes after what it needs.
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

    /// The held tasks that depend on `task`, and did not merge into the new start on which it is being repaired.
    pub fn later_work(&self, task: TaskIndex) -> Vec<TaskIndex> {
        let state = &self[task];
        let meant = state.sent_back.iter().flat_map(|sent_back| &sent_back.beside).copied();
        let is_later = |other: &TaskIndex| {
            self[*other].finished_work().is_some()
                && !state.beside.contains(other)
                && self.needs(*other).contains(&task)
        };
        let mut later = self.line_up(meant.filter(is_later));
        later.retain(is_later);
        later
    }

    /// Those of `tasks` whose work changes one of `files`.
    pub fn changing(&self, tasks: &[TaskIndex], files: &[PathBuf]) -> Vec<TaskIndex> {
        let changes =
            |task: &TaskIndex| self[*task].files().iter().any(|file| files.contains(&file.path));
        tasks.iter().copied().filter(changes).collect()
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
        let lost = self.start_needs(task).into_iter().filter(|&need| self[need].status.has_ended());
        lost.min_by_key(|&need| self.needs(need).len())
    }

    /// The unlanded work that a task starts from: what it needs, plus what it is to be repaired beside or has asked for, if that
    /// in turn needs only finished work and the task itself.
    pub fn held_below(&self, task: TaskIndex) -> Vec<TaskIndex> {
        let state = &self[task];
        let is_shown = |other: &TaskIndex| *other != task && self[*other].finished_work().is_some();
        let asked = state.integration.iter().flat_map(|it| it.with.iter().chain(&state.beside));
        let beside = state.sent_back.iter().flat_map(|sent_back| &sent_back.beside).chain(asked);
        let beside = beside.copied().filter(|other| {
            is_shown(other) && self.needs(*other).iter().all(|need| *need == task || is_shown(need))
        });
        let mut held = self.line_up(self.needs(task).into_iter().chain(beside));
        held.retain(is_shown);
        held
    }
}
