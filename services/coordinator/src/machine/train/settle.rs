//! What happens to held tasks when nothing else can proceed. These steps are tried in order, until one changes something:
//!
//! 1. try them all together, and resolve their conflicts;
//! 2. check that tree again, if there is cause to think that it was a flake;
//! 3. send back, all at once, the agents that the failures or a diagnosis point to;
//! 4. narrow the fault down, and send back every agent that is left;
//! 5. search the rest for a part that passes, check their tree once more, and give them up.
//!
//! Work that fails only as the base does is not at fault. One agent is asked to fix that, and then a person decides.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use withy_run::job::{Checked, Red};
use withy_run::{Cause, Names, Reason, TaskStatus};

use super::blame::Mentions;
use super::rating::Rating;
use super::search::Held;
use super::trial::{Finding, Kind};
use super::{Move, Train};
use crate::machine::graph::Graph;
use crate::machine::ids::TaskIndex;
use crate::machine::work::Fault;

/// The most checks to run side by side. More would add many checks and save little time.
const MAX_WIDTH: usize = 4;

impl Train {
    /// The next moves for the held work, or none if no task is held. At most `parallel` checks run side by side.
    pub(in crate::machine) fn settle(&mut self, tasks: &Graph, parallel: usize) -> Vec<Move> {
        if let Some(moves) = self.try_next_part(tasks) {
            return moves;
        }
        let all = tasks.line_up(tasks.held());
        if all.is_empty() {
            self.reds_in_a_row = 0;
            return Vec::new();
        }
        let Some(finding) = self.finding(&all) else {
            return vec![self.begin_trial(Kind::Whole, all, Vec::new())];
        };
        if let Some((Rating::Known(tests), checked)) =
            self.rating(&all).filter(|_| finding.conflicts.is_empty())
        {
            return vec![self.on_known_failures(tasks, &all, tests, checked)];
        }
        if let Some(moves) = self.mend_conflict(tasks, &all) {
            return moves;
        }
        let red = self.red(&all).unwrap_or_default();
        let tests = self.rating(&all).map(|(_, checked)| checked.tests.clone()).unwrap_or_default();
        let head = self.standard.head.clone();
        let mentions = Mentions::of_check(&red, &tests, &head);
        let held = self.weigh(
            tasks,
            all,
            &mentions,
            (red.room as usize).clamp(1, parallel.min(MAX_WIDTH)),
        );
        let fault = self.red(&held.all).as_ref().map(Fault::red);
        let repair = |asked: Vec<TaskIndex>| {
            let asked = asked.into_iter().filter_map(|task| Some((task, fault.clone()?)));
            Some(Vec::from_iter(asked)).filter(|it| !it.is_empty()).map(|it| vec![Move::Repair(it)])
        };
        let stands_by_it =
            |task: &TaskIndex| tasks[*task].diagnosis.is_none() && tasks[*task].answered.is_some();
        let mut failed = tests.newly_failed(&head).peekable();
        let is_flaky = failed.peek().is_some() && failed.all(|name| self.flaky.contains(name));

        self.recheck(&held, is_flaky || held.is_unexplained() || held.all.iter().any(stands_by_it))
            .or_else(|| repair(held.to_ask_first(fault.as_ref()?, &mentions)))
            .or_else(|| self.narrow(&held))
            .or_else(|| repair(held.to_ask(fault.as_ref()?)))
            .or_else(|| self.search_held(&held))
            .or_else(|| {
                self.recheck(&held, held.suspects.iter().any(|&task| tasks[task].is_agent()))
            })
            .unwrap_or_else(|| vec![self.give_up(&held)])
    }

    /// Ranks the suspects: first those that the failures point to, and then the latest to arrive.
    fn weigh<'a>(
        &self,
        tasks: &'a Graph,
        all: Vec<TaskIndex>,
        mentions: &Mentions<'_>,
        width: usize,
    ) -> Held<'a> {
        let faultless = self.faultless(&all);
        let mut suspects =
            Vec::from_iter(all.iter().copied().filter(|task| !faultless.contains(task)));
        let pointed =
            Vec::from_iter(suspects.iter().copied().filter(|&task| mentions.point_to(tasks, task)));
        suspects.sort_by_cached_key(|task| Reverse((pointed.contains(task), tasks[*task].arrival)));
        Held { tasks, all, suspects, pointed, width }
    }

    fn on_known_failures(
        &self,
        tasks: &Graph,
        all: &[TaskIndex],
        tests: Names,
        checked: &Checked,
    ) -> Move {
        let output = checked.red.as_ref().map_or("", |red| &red.output);
        let red = Red::new("", output.to_owned());
        let mentions = Mentions::of_check(&red, &checked.tests, &checked.tests);
        let menders = all
            .iter()
            .copied()
            .filter(|&task| tasks[task].can_be_repaired() && !self.standard.has_sent_back);
        match menders.max_by_key(|&task| (mentions.point_to(tasks, task), tasks[task].arrival)) {
            Some(task) => {
                let reason =
                    Reason { cause: Cause::KnownFailures { tests }, output: output.to_owned() };
                Move::Repair(vec![(task, Fault::new(TaskStatus::CheckFailed, reason))])
            }
            None => Move::AwaitAcceptance(tests),
        }
    }

    /// Handles the first conflict. Its task is tried alone first, since what it conflicts with may never land.
    fn mend_conflict(&mut self, tasks: &Graph, all: &[TaskIndex]) -> Option<Vec<Move>> {
        let mut conflicts = self.finding(all)?.conflicts.iter();
        let (task, files) =
            conflicts.find(|(task, _)| tasks[*task].can_be_merged_again(&self.head))?.clone();
        let mut rivals = tasks.changing(all, &files);
        rivals.retain(|rival| *rival != task);
        self.try_alone(tasks, &[task]).or(Some(vec![Move::MendConflict { task, files, rivals }]))
    }

    /// Checks the held work's tree again if its red is doubted. A tree gets only one second check.
    fn recheck(&mut self, held: &Held<'_>, is_doubted: bool) -> Option<Vec<Move>> {
        let tree = self.finding(&held.all)?.tree.as_ref()?;
        let is_first = self.checks.get(tree) == Some(&1) && self.red(&held.all).is_some();
        (is_doubted && is_first)
            .then(|| vec![self.begin_trial(Kind::Recheck, held.all.clone(), Vec::new())])
    }

    /// Gives up the suspects, except an agent that has integrated another suspect's work and can try without it.
    fn give_up(&self, Held { tasks, all, suspects, .. }: &Held<'_>) -> Move {
        let stays = |task: TaskIndex| {
            tasks[task].can_lose_a_part()
                && tasks[task].integrated.iter().any(|it| suspects.contains(it))
        };
        let lost = all.iter().copied().filter(|task| suspects.contains(task) && !stays(*task));
        Move::GiveUp(lost.map(|task| (task, self.last_fault(tasks, task, all))).collect())
    }

    /// The fault to report for a task that is held with `all`.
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

    pub(super) fn finding(&self, line: &[TaskIndex]) -> Option<&Finding> {
        self.tried.get(&line.iter().copied().collect())
    }

    /// The tasks in any subset of `all` that could land if the known failures were accepted. It is never all of them.
    fn faultless(&self, all: &[TaskIndex]) -> BTreeSet<TaskIndex> {
        let is_part =
            |set: &BTreeSet<_>| set.len() < all.len() && set.iter().all(|task| all.contains(task));
        let parts =
            self.known_sets().filter(|(set, finding)| finding.conflicts.is_empty() && is_part(set));
        let parts = Vec::from_iter(parts.map(|(set, _)| set));
        let union: BTreeSet<_> = parts.iter().copied().flatten().copied().collect();
        match union.len() < all.len() {
            true => union,
            false => {
                parts.into_iter().max_by_key(|set| (set.len(), *set)).cloned().unwrap_or_default()
            }
        }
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
