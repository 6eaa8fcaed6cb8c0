//! What happens to held tasks when nothing else can go on. In order, until one of these changes something:
//!
//! 1. try them all together, then leaving each out in turn, and then all that can't be repaired;
//! 2. try those that were held on an earlier head alone;
//! 3. send one back;
//! 4. try them leaving out two;
//! 5. give them up.
//!
//! Work that fails only as the base does is not at fault. One agent is asked to mend that, and then a person decides.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use withy_run::job::{Checked, Red};
use withy_run::{Cause, Reason, TaskStatus};

use super::rating::Rating;
use super::{Finding, Move, Train};
use crate::machine::graph::Graph;
use crate::machine::ids::TaskIndex;
use crate::machine::work::Fault;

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
        let mut suspects = self.suspects(tasks, &all);
        let has_conflicts = self.finding(&all).is_some_and(|it| !it.conflicts.is_empty());
        if let Some((Rating::Known(tests), checked)) = self.rating(&all).filter(|_| !has_conflicts)
        {
            let mender = suspects.iter().find(|&&task| tasks[task].can_be_repaired());
            return Some(match mender.filter(|_| !self.standard.has_sent_back) {
                Some(&task) => {
                    let output = checked.red.iter().map(|red| red.output.as_str()).collect();
                    let reason = Reason { cause: Cause::KnownFailures { tests }, output };
                    Move::Repair(task, Fault::new(TaskStatus::CheckFailed, reason))
                }
                None => Move::AwaitAcceptance(tests),
            });
        }
        let faultless = self.faultless(&all);
        suspects.retain(|task| !faultless.contains(task));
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
        let lost = all.iter().filter(|task| !faultless.contains(task));
        next.or_else(|| Some(Move::GiveUp(lost.map(fault).collect())))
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
        let faultless = BTreeSet::from_iter(self.known_sets().flat_map(|(set, _)| set));
        let is_untried = |task: &TaskIndex| {
            !faultless.contains(task) && self.finding(&tasks.line_up([*task])).is_none()
        };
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
        let fault =
            self.red(all).map_or_else(|| self.last_fault(tasks, task, all), |red| Fault::red(&red));
        Some(Move::Repair(task, fault))
    }

    /// The likeliest culprit first: a task whose files the output names, and else the last to arrive.
    fn suspects(&self, tasks: &Graph, all: &[TaskIndex]) -> Vec<TaskIndex> {
        let output =
            self.rating(all).and_then(|(_, it)| it.red.as_ref()).map_or("", |red| &red.output);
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
        self.red(&alone).or_else(|| self.red(all)).as_ref().map(Fault::red).unwrap_or_else(|| {
            let reason = tasks[task].reason.clone();
            Fault::new(TaskStatus::CheckFailed, reason.unwrap_or(Cause::Said(String::new()).into()))
        })
    }

    fn finding(&self, line: &[TaskIndex]) -> Option<&Finding> {
        self.tried.get(&line.iter().copied().collect())
    }

    /// The most of `all`, short of the whole, that could land together if the known failures were accepted.
    fn faultless(&self, all: &[TaskIndex]) -> Vec<TaskIndex> {
        let is_part =
            |set: &BTreeSet<_>| set.len() < all.len() && set.iter().all(|task| all.contains(task));
        let parts =
            self.known_sets().filter(|(set, finding)| finding.conflicts.is_empty() && is_part(set));
        let most = parts.map(|(set, _)| set).max_by_key(|set| (set.len(), *set));
        most.into_iter().flatten().copied().collect()
    }

    /// The sets that have been found to fail only as the base does.
    fn known_sets(&self) -> impl Iterator<Item = (&BTreeSet<TaskIndex>, &Finding)> {
        self.tried.iter().filter(|(set, _)| {
            matches!(self.rating(&Vec::from_iter(set.iter().copied())), Some((Rating::Known(_), _)))
        })
    }

    fn rating(&self, line: &[TaskIndex]) -> Option<(Rating, &Checked)> {
        let checked = &self.verdicts.get(self.finding(line)?.tree.as_ref()?)?.checked;
        Some((self.standard.rate(checked), checked))
    }

    fn red(&self, line: &[TaskIndex]) -> Option<Red> {
        if let (Rating::Red(red), _) = self.rating(line)? { Some(red) } else { None }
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
