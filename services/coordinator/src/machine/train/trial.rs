//! What follows from a trial's merge, and from its check.

use std::path::PathBuf;

use withy_run::{Cause, Reason, TaskStatus};

use super::rating::Rating;
use super::{Move, Stage, Train, Trial};
use crate::machine::graph::Graph;
use crate::machine::ids::TaskIndex;
use crate::machine::work::{Candidate, Fault, Stack, Verdict};

impl Train {
    /// `has_commands` says whether the plan has anything to run on a candidate. A run that `is_pausing` begins no check.
    pub(in crate::machine) fn on_stacked(
        &mut self,
        tasks: &Graph,
        stack: Stack,
        has_commands: bool,
        is_pausing: bool,
    ) -> Option<Move> {
        let mut trial = self.trial.take()?;
        if !stack.conflicts.is_empty() {
            let is_alone = trial.group.len() == 1;
            let left_out = self.leave_out(tasks, &mut trial, &stack.conflicts);
            if let (true, &[task]) = (is_alone, &left_out[..]) {
                return on_lone_conflict(tasks, task, &stack.conflicts);
            }
            // It may conflict only with a task that will not land, so it gets a trial of its own.
            self.groups.extend(left_out.iter().map(|&task| vec![task]));
            if trial.line.is_empty() || !left_out.is_empty() && trial.group.is_empty() {
                return None;
            }
            // A task that merged without one that it needs must come out too.
            if trial.line.len() != stack.entries.len() {
                return Some(self.merge(trial));
            }
        }
        if let Some(finding) = self.tried.get_mut(&trial.set) {
            finding.tree = Some(stack.tree.clone());
        }
        if stack.tip == self.head {
            return Some(self.land(stack, Verdict::default()));
        }
        if !has_commands {
            self.trial = Some(Trial { stage: Stage::Passed(stack, Verdict::default()), ..trial });
            return None;
        }
        // A fix is a commit on one candidate, and is of no use to another that happens to have the same tree.
        let fits = |known: &&Verdict| known.fix.as_ref().is_none_or(|fix| fix.parent == stack.tip);
        let known = self.verdicts.get(&stack.tree).filter(|known| {
            fits(known) || !matches!(self.standard.rate(&known.checked), Rating::Passed)
        });
        if let Some(verdict) = known.cloned() {
            self.trial = Some(Trial { stage: Stage::Checked(stack, verdict), ..trial });
            return None;
        }
        if is_pausing {
            return None;
        }
        let candidate = Candidate { tree: stack.tree.clone(), tasks: trial.line.clone() };
        let check = Move::Check(stack.tip.clone(), candidate);
        self.trial = Some(Trial { stage: Stage::Checking(stack), ..trial });
        Some(check)
    }

    pub(in crate::machine) fn on_checked(&mut self, verdict: Verdict) {
        if let Some(trial) = &mut self.trial
            && let Stage::Checking(stack) = std::mem::replace(&mut trial.stage, Stage::Merging)
        {
            trial.stage = Stage::Checked(stack, verdict);
        }
    }

    /// Acts on the verdict of the trial that is `checked`.
    pub(in crate::machine) fn judge(&mut self, tasks: &Graph) -> Option<Move> {
        let trial = self.trial.take()?;
        let Stage::Checked(stack, verdict) = trial.stage else { return None };
        let fault = match self.standard.rate(&verdict.checked) {
            Rating::Passed => {
                self.trial = Some(Trial { stage: Stage::Passed(stack, verdict), ..trial });
                return None;
            }
            // No part of the group would do better.
            Rating::Known(tests) => {
                Fault::new(TaskStatus::CheckFailed, Cause::KnownFailures { tests })
            }
            Rating::Red(red) if trial.group.len() == 1 => Fault::red(&red),
            Rating::Red(_) => return self.bisect(trial.group),
        };
        let queued =
            trial.group.into_iter().filter(|&task| tasks[task].status == TaskStatus::Queued);
        Some(Move::Hold(queued.collect(), fault))
    }

    /// Lands the trial that has `passed`.
    pub(in crate::machine) fn release(&mut self) -> Option<Move> {
        let Stage::Passed(stack, verdict) = self.trial.take()?.stage else { return None };
        Some(self.land(stack, verdict))
    }

    /// Deals with a trial that git or the workers could not finish. It is bisected like a red one, since one task's
    /// files may be the cause.
    pub(in crate::machine) fn on_broken(&mut self, reason: Reason) -> Option<Move> {
        let group = self.trial.take()?.group;
        match group[..] {
            [task] => Some(Move::GiveUp(vec![(task, Fault::failed(reason))])),
            _ => self.bisect(group),
        }
    }

    /// Takes the tasks that did not merge out of a trial, and gives those of them that were on trial.
    fn leave_out(
        &mut self,
        tasks: &Graph,
        trial: &mut Trial,
        conflicts: &[(TaskIndex, Vec<PathBuf>)],
    ) -> Vec<TaskIndex> {
        if let Some(finding) = self.tried.get_mut(&trial.set) {
            finding.conflicts.extend_from_slice(conflicts);
        }
        let gone: Vec<_> = conflicts.iter().map(|(task, _)| *task).collect();
        trial.line = tasks.without(&trial.line, &gone);
        trial.group.extract_if(.., |task| !trial.line.contains(task)).collect()
    }

    fn bisect(&mut self, mut group: Vec<TaskIndex>) -> Option<Move> {
        let second = group.split_off(group.len() / 2);
        self.groups.push_front(second);
        self.groups.push_front(group);
        None
    }

    fn land(&mut self, stack: Stack, verdict: Verdict) -> Move {
        self.tried.clear();
        self.blocked.clear();
        Move::Land(stack, verdict)
    }
}

/// A task did not merge in a trial of its own.
fn on_lone_conflict(
    tasks: &Graph,
    task: TaskIndex,
    conflicts: &[(TaskIndex, Vec<PathBuf>)],
) -> Option<Move> {
    if tasks[task].status != TaskStatus::Queued {
        return None;
    }
    let needs = tasks.needs(task);
    if let Some((need, _)) = conflicts.iter().find(|(other, _)| needs.contains(other)) {
        let cause = Cause::AfterConflict { task: tasks.id(*need).to_owned() };
        return Some(Move::Hold(vec![task], Fault::new(TaskStatus::Skipped, cause)));
    }
    let own = conflicts.iter().find(|(other, _)| *other == task);
    let files = own.map(|(_, files)| files.clone()).unwrap_or_default();
    Some(Move::MendConflict { task, files, rivals: Vec::new() })
}
