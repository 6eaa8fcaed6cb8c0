//! What happens to held tasks when nothing else can go on. In order, until one of these changes something:
//!
//! 1. try them all together, then leaving each out in turn, and then all that can't be repaired;
//! 2. try those that were held on an earlier head alone;
//! 3. send one back;
//! 4. try them leaving out two;
//! 5. give them up.

use std::cmp::Reverse;

use withy_run::job::Red;
use withy_run::{Cause, TaskStatus};

use super::{Finding, Move, Train};
use crate::machine::graph::Graph;
use crate::machine::ids::TaskIndex;
use crate::machine::work::{Fault, Verdict};

/// How many trials are spent on leaving out one task, and on leaving out two.
const MAX_SINGLES: usize = 32;
const MAX_PAIRS: usize = 8;

impl Train {
    /// Gives nothing if no task is held.
    pub(in crate::machine) fn settle(&mut self, tasks: &Graph) -> Option<Move> {
        let held: Vec<_> = tasks.with_status(TaskStatus::Held).collect();
        let all = tasks.line_up(tasks.still_held(&held));
        if all.is_empty() {
            return None;
        }
        let suspects = self.suspects(tasks, &all);
        let singles = suspects.iter().map(|&task| vec![task]).take(MAX_SINGLES);
        let beyond_repair =
            all.iter().copied().filter(|&it| !tasks[it].can_be_repaired()).collect();
        let choices = [Vec::new()].into_iter().chain(singles).chain([beyond_repair]);
        let pairs = (1..suspects.len())
            .flat_map(|second| (0..second).map(move |first| (first, second)))
            .map(|(first, second)| vec![suspects[first], suspects[second]]);
        let next = self
            .try_without(tasks, &all, choices)
            .or_else(|| self.try_alone(tasks, &all))
            .or_else(|| self.send_one_back(tasks, &all, &suspects))
            .or_else(|| self.try_without(tasks, &all, pairs.take(MAX_PAIRS)));
        let fault = |&task: &TaskIndex| (task, self.last_fault(tasks, task, &all));
        next.or_else(|| Some(Move::GiveUp(all.iter().map(fault).collect())))
    }

    /// Begins a trial of `all` less the first choice that has not been tried.
    fn try_without(
        &mut self,
        tasks: &Graph,
        all: &[TaskIndex],
        choices: impl Iterator<Item = Vec<TaskIndex>>,
    ) -> Option<Move> {
        let mut lines = choices.map(|gone| tasks.without(all, &gone));
        let line = lines.find(|line| !line.is_empty() && self.finding(line).is_none())?;
        Some(self.begin_trial(line, Vec::new()))
    }

    fn try_alone(&mut self, tasks: &Graph, all: &[TaskIndex]) -> Option<Move> {
        let is_untried = |&task: &TaskIndex| self.finding(&tasks.line_up([task])).is_none();
        let untried: Vec<_> = all.iter().copied().filter(is_untried).collect();
        (!untried.is_empty()).then(|| self.try_group(tasks, untried))
    }

    fn send_one_back(
        &self,
        tasks: &Graph,
        all: &[TaskIndex],
        suspects: &[TaskIndex],
    ) -> Option<Move> {
        let mut conflicts = self.finding(all).into_iter().flat_map(|finding| &finding.conflicts);
        if let Some((task, files)) =
            conflicts.find(|(task, _)| tasks[*task].can_be_merged_again(&self.head))
        {
            let is_rival = |other: &TaskIndex| {
                other != task && tasks[*other].files().iter().any(|file| files.contains(&file.path))
            };
            let rivals = all.iter().copied().filter(is_rival).collect();
            return Some(Move::MendConflict { task: *task, files: files.clone(), rivals });
        }
        let &task = suspects.iter().find(|&&task| tasks[task].can_be_repaired())?;
        // The agent will see all the held work, so it gets the output of that.
        let fault = self.red(all).map_or_else(|| self.last_fault(tasks, task, all), Fault::red);
        Some(Move::Repair(task, fault))
    }

    /// The likeliest culprit first: a task whose files the output names, and else the last to arrive.
    fn suspects(&self, tasks: &Graph, all: &[TaskIndex]) -> Vec<TaskIndex> {
        let output = self.red(all).map_or("", |red| &red.output);
        let is_named = |task: TaskIndex| {
            let names =
                tasks[task].files().iter().filter_map(|file| file.path.file_name()?.to_str());
            names.take(1000).any(|name| mentions(output, name))
        };
        let mut suspects = all.to_vec();
        suspects.sort_by_cached_key(|&task| Reverse((is_named(task), tasks[task].arrival)));
        suspects
    }

    /// What stands against a task that is held with `all`.
    fn last_fault(&self, tasks: &Graph, task: TaskIndex, all: &[TaskIndex]) -> Fault {
        let alone = tasks.line_up([task]);
        let findings = [&alone[..], all].into_iter().filter_map(|line| self.finding(line));
        let mut conflicts = findings.flat_map(|finding| &finding.conflicts);
        if let Some((_, files)) = conflicts.find(|(other, _)| *other == task) {
            return Fault::conflict(files.clone());
        }
        self.red(&alone).or_else(|| self.red(all)).map(Fault::red).unwrap_or_else(|| {
            let reason = tasks[task].reason.clone();
            Fault::new(TaskStatus::CheckFailed, reason.unwrap_or(Cause::Said(String::new()).into()))
        })
    }

    fn finding(&self, line: &[TaskIndex]) -> Option<&Finding> {
        self.tried.get(&line.iter().copied().collect())
    }

    fn red(&self, line: &[TaskIndex]) -> Option<&Red> {
        match self.verdicts.get(self.finding(line)?.tree.as_ref()?)? {
            Verdict::Red(red) => Some(red),
            Verdict::Green { .. } => None,
        }
    }
}

/// Whether `name` stands in `output` as a whole file name.
fn mentions(output: &str, name: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    output.match_indices(name).any(|(at, _)| {
        let before = output.get(..at).unwrap_or("");
        let after = output.get(at + name.len()..).unwrap_or("");
        !before.ends_with(|c| is_in_name(c) || c == '.')
            && !after.trim_start_matches('.').starts_with(is_in_name)
    })
}
