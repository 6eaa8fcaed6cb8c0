//! What happens to held tasks when nothing else can go on. In order, until one of these changes something:
//!
//! 1. try them all together, then leaving each out in turn, and then all that can't be repaired;
//! 2. try those that were held on an earlier head alone;
//! 3. send one back;
//! 4. try them leaving out two;
//! 5. give them up.

use std::cmp::Reverse;

use super::Finding;
use crate::machine::step::Step;
use crate::machine::{Fault, Red, Run, TaskStatus, Verdict};

/// How many trials are spent on leaving out one task, and on leaving out two.
const MAX_SINGLES: usize = 32;
const MAX_PAIRS: usize = 8;

impl Step<'_> {
    /// Says whether it moved a task.
    pub(super) fn settle(&mut self) -> bool {
        let run = &*self.run;
        let held: Vec<_> = run.with_status(TaskStatus::Held).collect();
        let all = run.line_up(run.still_held(&held));
        if all.is_empty() {
            return false;
        }
        let suspects = run.suspects(&all);
        let singles = suspects.iter().map(|&task| vec![task]).take(MAX_SINGLES);
        let beyond_repair =
            all.iter().copied().filter(|&task| !run.can_be_repaired(task)).collect();
        if self.try_without(&all, [Vec::new()].into_iter().chain(singles).chain([beyond_repair])) {
            return false;
        }

        let run = &*self.run;
        let untried: Vec<_> = all
            .iter()
            .copied()
            .filter(|&task| run.finding(&run.line_up([task])).is_none())
            .collect();
        if !untried.is_empty() {
            self.try_group(untried);
            return false;
        }
        if self.send_one_back(&all, &suspects) {
            return true;
        }

        let pairs =
            (1..suspects.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        if self.try_without(
            &all,
            pairs.map(|(first, second)| vec![suspects[first], suspects[second]]).take(MAX_PAIRS),
        ) {
            return false;
        }
        let faults: Vec<_> =
            all.iter().map(|&task| (task, self.run.last_fault(task, &all))).collect();
        for (task, fault) in faults {
            // It was skipped if it comes after one of the others.
            if self.run.tasks[task].status == TaskStatus::Held {
                self.give_up(task, &fault);
            }
        }
        true
    }

    /// Begins a trial of `all` less the first choice that has not been tried. Says whether there was one.
    fn try_without(&mut self, all: &[usize], choices: impl Iterator<Item = Vec<usize>>) -> bool {
        let run = &*self.run;
        let mut lines = choices.map(|gone| run.without(all, &gone));
        let line = lines.find(|line| !line.is_empty() && run.finding(line).is_none());
        line.map(|line| self.begin_trial(line, Vec::new())).is_some()
    }

    fn send_one_back(&mut self, all: &[usize], suspects: &[usize]) -> bool {
        let conflicts =
            self.run.finding(all).map(|finding| finding.conflicts.clone()).unwrap_or_default();
        for (task, files) in conflicts {
            let touches = |other: &usize| {
                self.run.tasks[*other].files().iter().any(|file| files.contains(&file.path))
            };
            let rivals =
                all.iter().copied().filter(|other| *other != task && touches(other)).collect();
            if self.mend_conflict(task, files, rivals) {
                return true;
            }
        }
        let run = &*self.run;
        let Some(&task) = suspects.iter().find(|&&task| run.can_be_repaired(task)) else {
            return false;
        };
        // The agent will see all the held work, so it gets the output of that.
        let fault = run.red(all).map_or_else(|| run.last_fault(task, all), Fault::red);
        self.send_back_to_agent(task, fault);
        true
    }
}

impl Run {
    /// The likeliest culprit first: a task whose files the output names, and else the last to arrive.
    fn suspects(&self, all: &[usize]) -> Vec<usize> {
        let output = self.red(all).map_or("", |red| &red.output);
        let is_named = |task: usize| {
            let names =
                self.tasks[task].files().iter().filter_map(|file| file.path.file_name()?.to_str());
            names.take(1000).any(|name| mentions(output, name))
        };
        let mut suspects = all.to_vec();
        suspects.sort_by_cached_key(|&task| Reverse((is_named(task), self.tasks[task].arrival)));
        suspects
    }

    /// What stands against a task that is held with `all`.
    fn last_fault(&self, task: usize, all: &[usize]) -> Fault {
        let alone = self.line_up([task]);
        let mut conflicts = [&alone[..], all]
            .into_iter()
            .filter_map(|line| self.finding(line))
            .flat_map(|finding| &finding.conflicts);
        match (
            conflicts.find(|(other, _)| *other == task),
            self.red(&alone).or_else(|| self.red(all)),
        ) {
            (Some((_, files)), _) => Fault::conflict(files.clone()),
            (None, Some(red)) => Fault::red(red),
            (None, None) => Fault::new(
                TaskStatus::CheckFailed,
                self.tasks[task].reason.clone().unwrap_or_default(),
            ),
        }
    }

    fn finding(&self, line: &[usize]) -> Option<&Finding> {
        self.train.tried.get(&line.iter().copied().collect())
    }

    fn red(&self, line: &[usize]) -> Option<&Red> {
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
        let (before, after) =
            (output.get(..at).unwrap_or(""), output.get(at + name.len()..).unwrap_or(""));
        !before.ends_with(|c| is_in_name(c) || c == '.')
            && !after.trim_start_matches('.').starts_with(is_in_name)
    })
}
