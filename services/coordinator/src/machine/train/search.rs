//! Looks for a part of the held work that passes, by leaving tasks out.
//!
//! A run's searches share one allowance of checks, which keeps their number linear in its tasks.

use std::collections::{BTreeSet, VecDeque};

use super::trial::Kind;
use super::{Move, Train};
use crate::machine::graph::Graph;
use crate::machine::ids::TaskIndex;

/// The allowance is this many checks, plus one for each task.
const SPARE_CHECKS: usize = 12;
/// A bisection ends after this many reds in a row, which covers both halves and all quarters. The work then passes only together,
/// or most of it is bad.
const MAX_MISSES: u32 = 6;
const MAX_SINGLES: usize = 32;
/// Leaving out pairs is tried only with at most this many suspects.
const MAX_FOR_PAIRS: usize = 6;

#[derive(Debug, Default)]
pub(super) struct Search {
    spent: usize,
    /// The groups that are still to be tried, whatever lands meanwhile.
    parts: VecDeque<(Kind, Vec<TaskIndex>)>,
    misses: u32,
    bisected: BTreeSet<TaskIndex>,
    /// The tasks whose current work has had a trial alone.
    tried_alone: BTreeSet<TaskIndex>,
}

/// The held work, which fails the check when tried together.
pub(super) struct Held<'a> {
    pub tasks: &'a Graph,
    pub all: Vec<TaskIndex>,
    /// The tasks that may have broken the check, most likely first.
    pub suspects: Vec<TaskIndex>,
    /// The suspects that the failures point to.
    pub pointed: Vec<TaskIndex>,
    /// How many checks may run side by side.
    pub width: usize,
}

impl Search {
    pub fn spend(&mut self, kind: Kind) {
        self.spent += usize::from(matches!(kind, Kind::Half | Kind::Guess));
    }

    pub fn on_half(&mut self, group: &[TaskIndex], is_red: bool) {
        self.misses = if is_red { self.misses + 1 } else { 0 };
        if self.misses >= MAX_MISSES {
            self.parts.clear();
        } else if is_red {
            self.split(group);
        }
    }

    pub fn forget(&mut self, task: TaskIndex) {
        self.tried_alone.remove(&task);
    }

    pub fn abandon(&mut self) {
        self.parts.clear();
    }

    fn split(&mut self, group: &[TaskIndex]) {
        if group.len() > 1 {
            let (first, second) = group.split_at(group.len() / 2);
            self.parts.extend([first, second].map(|half| (Kind::Half, half.to_vec())));
        }
    }

    fn left(&self, tasks: &Graph) -> usize {
        (tasks.counted().count() + SPARE_CHECKS).saturating_sub(self.spent)
    }
}

impl Train {
    /// Continues a bisection, or the trials of single tasks.
    pub(super) fn try_next_part(&mut self, tasks: &Graph) -> Option<Vec<Move>> {
        while let Some((kind, group)) = self.search.parts.pop_front() {
            let group = tasks.still_held(&group);
            if !group.is_empty() && (kind == Kind::Alone || self.search.left(tasks) > 0) {
                return Some(vec![self.begin_trial(kind, tasks.line_up(group.clone()), group)]);
            }
        }
        None
    }

    /// Finds a few bad tasks among many in few checks. A task takes part in one bisection at most.
    pub(super) fn narrow(&mut self, held: &Held<'_>) -> Option<Vec<Move>> {
        if let Some(moves) = self.try_without(held, [held.pointed.clone()]) {
            return Some(moves);
        }
        let suspects =
            Vec::from_iter(held.all.iter().copied().filter(|it| held.suspects.contains(it)));
        if suspects.iter().all(|task| self.search.bisected.contains(task)) {
            return None;
        }
        let shares = suspects.chunks(suspects.len().div_ceil(held.width)).map(<[_]>::to_vec);
        self.try_without(held, shares.filter(|_| held.width > 1)).or_else(|| {
            self.search.bisected.extend(&suspects);
            self.search.misses = 0;
            self.search.split(&suspects);
            self.try_next_part(held.tasks)
        })
    }

    /// Finds the bad tasks among some that pass only together, and then any task that passes alone.
    pub(super) fn search_held(&mut self, held: &Held<'_>) -> Option<Vec<Move>> {
        let Held { tasks, suspects, .. } = held;
        let singles = suspects.iter().map(|&task| vec![task]).take(MAX_SINGLES);
        let pairs = (1..suspects.len()).flat_map(|second| {
            (0..second).map(move |first| vec![suspects[first], suspects[second]])
        });
        self.try_without(held, singles).or_else(|| self.try_alone(tasks, suspects)).or_else(|| {
            self.try_without(held, pairs.take_while(|_| suspects.len() <= MAX_FOR_PAIRS))
        })
    }

    /// Tries each task alone. A work's first such trial is free; another, on a later head, uses the allowance.
    pub(super) fn try_alone(&mut self, tasks: &Graph, among: &[TaskIndex]) -> Option<Vec<Move>> {
        for &task in among {
            let is_first = self.search.tried_alone.insert(task);
            if self.finding(&tasks.line_up([task])).is_none() {
                self.search
                    .parts
                    .push_back((if is_first { Kind::Alone } else { Kind::Guess }, vec![task]));
            }
        }
        self.try_next_part(tasks)
    }

    /// Begins trials of the held work, each leaving out one of the first `choices` that have not been tried.
    fn try_without(
        &mut self,
        held: &Held<'_>,
        choices: impl IntoIterator<Item = Vec<TaskIndex>>,
    ) -> Option<Vec<Move>> {
        let room = held.width.min(self.search.left(held.tasks));
        let mut moves = Vec::new();
        for gone in choices {
            let line = held.tasks.without(&held.all, &gone);
            if moves.len() == room {
                break;
            } else if !line.is_empty() && self.finding(&line).is_none() {
                moves.push(self.begin_trial(Kind::Guess, line, Vec::new()));
            }
        }
        (!moves.is_empty()).then_some(moves)
    }
}
