//! One trial, and what follows from its merge and from its check.

use std::collections::BTreeSet;
use std::path::PathBuf;

use withy_git::ObjectId;
use withy_run::{Cause, Reason, TaskStatus};

use super::rating::Rating;
use super::{Move, Train};
use crate::machine::graph::Graph;
use crate::machine::ids::TaskIndex;
use crate::machine::work::{Candidate, Fault, Stack, Verdict};

#[derive(Debug)]
pub(super) struct Trial {
    number: u32,
    kind: Kind,
    /// The tasks that the trial is for. Empty for a trial of the held work together.
    group: Vec<TaskIndex>,
    /// The tasks that it began with: the group, and the work that the group is tried with.
    pub set: BTreeSet<TaskIndex>,
    /// The tasks being merged, in order. Those that conflict are taken out.
    pub line: Vec<TaskIndex>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A trial of all the work that waits.
    Whole,
    /// The same, repeated even though its tree has a verdict.
    Recheck,
    /// A trial of work that could not be merged, or checked, with the rest.
    Apart,
    /// A trial of new work, without the held work that keeps every trial red.
    Overtaking,
    /// A trial of one half in a bisection.
    Half,
    /// Any other trial that uses the search's allowance.
    Guess,
    /// A held task's first trial by itself in the search.
    Alone,
}

#[derive(Debug)]
pub(super) enum Stage {
    Merging,
    Checking(Stack),
    /// Its verdict may have to wait for the base's tests.
    Checked(Stack, Verdict),
    /// It lands once the guard has no open findings.
    Passed(Stack, Verdict),
}

/// What a trial found.
#[derive(Debug, Default)]
pub(super) struct Finding {
    pub conflicts: Vec<(TaskIndex, Vec<PathBuf>)>,
    /// The tree of the tasks that did merge.
    pub tree: Option<ObjectId>,
}

impl Trial {
    pub fn awaits(&self, commit: &ObjectId) -> bool {
        matches!(&self.stage, Stage::Checking(stack) if stack.tip == *commit)
    }
}

impl Train {
    pub(super) fn begin_trial(
        &mut self,
        kind: Kind,
        line: Vec<TaskIndex>,
        group: Vec<TaskIndex>,
    ) -> Move {
        let set: BTreeSet<_> = line.iter().copied().collect();
        self.tried.insert(set.clone(), Finding::default());
        self.trials_begun += 1;
        self.merge(Trial {
            number: self.trials_begun,
            kind,
            group,
            set,
            line,
            stage: Stage::Merging,
        })
    }

    /// Drops the matching trials, which then count as never tried.
    pub(super) fn drop_trials(&mut self, is_dropped: impl Fn(&Trial) -> bool) {
        for trial in self.trials.extract_if(.., |trial| is_dropped(trial)) {
            self.tried.remove(&trial.set);
            if let Stage::Checking(stack) = trial.stage {
                self.outdated.push(stack.tip);
            }
        }
    }

    /// `has_commands` says whether the plan has anything to run on a candidate. A run that `is_pausing` begins no check.
    pub(in crate::machine) fn on_stacked(
        &mut self,
        tasks: &Graph,
        (number, stack): (u32, Stack),
        has_commands: bool,
        is_pausing: bool,
    ) -> Option<Move> {
        let mut trial = self.take(|trial| trial.number == number)?;
        if !stack.conflicts.is_empty() {
            let is_alone =
                matches!(trial.group[..], [task] if trial.set.len() == tasks.line_up([task]).len());
            let left_out = self.leave_out(tasks, &mut trial, &stack.conflicts);
            if let (true, &[task]) = (is_alone, &left_out[..]) {
                return on_lone_conflict(tasks, task, &stack.conflicts);
            }
            for &task in left_out.iter().filter(|&&task| tasks[task].status == TaskStatus::Queued) {
                // Let the work that came first try to land first. If it does not, this task gets its own trial.
                let files =
                    stack.conflicts.iter().filter(|(other, _)| *other == task).flat_map(|it| &it.1);
                let rivals = tasks.changing(&trial.line, &Vec::from_iter(files.cloned()));
                self.asides.extend([rivals, vec![task]].map(|group| (Kind::Apart, group)));
            }
            if trial.line.is_empty() || !left_out.is_empty() && trial.group.is_empty() {
                return None;
            }
            // A task that merged without one that it needs must be taken out too, so merge again.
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
        // A fix is a commit on one candidate, and is of no use to another that happens to have the same tree.
        let fits = |known: &&Verdict| known.fix.as_ref().is_none_or(|fix| fix.parent == stack.tip);
        let known = self.verdicts.get(&stack.tree).filter(|known| {
            trial.kind != Kind::Recheck
                && (fits(known) || !matches!(self.standard.rate(&known.checked), Rating::Passed))
        });
        let mut next = None;
        trial.stage = match known.cloned() {
            _ if !has_commands => Stage::Passed(stack, Verdict::default()),
            Some(verdict) => Stage::Checked(stack, verdict),
            None if is_pausing => {
                self.tried.remove(&trial.set);
                return None;
            }
            None => {
                self.search.spend(trial.kind);
                let candidate = Candidate { tree: stack.tree.clone(), tasks: trial.line.clone() };
                next = Some(Move::Check(stack.tip.clone(), candidate));
                Stage::Checking(stack)
            }
        };
        self.trials.push(trial);
        next
    }

    pub(in crate::machine) fn on_checked(&mut self, commit: &ObjectId, verdict: Verdict) {
        if let Some(trial) = self.trials.iter_mut().find(|trial| trial.awaits(commit))
            && let Stage::Checking(stack) = std::mem::replace(&mut trial.stage, Stage::Merging)
        {
            trial.stage = Stage::Checked(stack, verdict);
        }
    }

    /// Acts on the verdict of the trial that is `checked`.
    pub(in crate::machine) fn judge(&mut self, tasks: &Graph) -> Option<Move> {
        let trial = self.take(|trial| matches!(trial.stage, Stage::Checked(..)))?;
        let Stage::Checked(stack, verdict) = trial.stage else { return None };
        let rating = self.standard.rate(&verdict.checked);
        let is_red = matches!(rating, Rating::Red(_));
        match trial.kind {
            Kind::Half => self.search.on_half(&trial.group, is_red),
            Kind::Whole if is_red => self.let_overtake(tasks, &trial.group, &trial.line),
            Kind::Whole => self.reds_in_a_row = 0,
            _ => {}
        }
        let fault = match rating {
            Rating::Passed => {
                self.drop_trials(|_| true);
                self.trials.push(Trial { stage: Stage::Passed(stack, verdict), ..trial });
                return None;
            }
            Rating::Known(tests) => {
                Fault::new(TaskStatus::CheckFailed, Cause::KnownFailures { tests })
            }
            Rating::Red(red) => Fault::red(&red),
        };
        let queued =
            trial.group.into_iter().filter(|&task| tasks[task].status == TaskStatus::Queued);
        Some(Move::Hold(queued.collect(), fault))
    }

    /// Lands the trial that has `passed`.
    pub(in crate::machine) fn release(&mut self) -> Option<Move> {
        let trial = self.take(|trial| matches!(trial.stage, Stage::Passed(..)))?;
        let Stage::Passed(stack, verdict) = trial.stage else { return None };
        Some(self.land(stack, verdict))
    }

    pub(in crate::machine) fn on_unmerged(&mut self, number: u32, reason: Reason) -> Option<Move> {
        let trial = self.take(|trial| trial.number == number)?;
        self.on_broken(trial, reason)
    }

    pub(in crate::machine) fn on_unchecked(
        &mut self,
        tree: &ObjectId,
        reason: Reason,
    ) -> Option<Move> {
        let trial = self.take(|it| matches!(&it.stage, Stage::Checking(stack) | Stage::Passed(stack, _) if stack.tree == *tree))?;
        self.on_broken(trial, reason)
    }

    /// Handles a trial that git or the workers could not finish. It is bisected, since one task's files may be the cause.
    fn on_broken(&mut self, Trial { mut group, .. }: Trial, reason: Reason) -> Option<Move> {
        if let [task] = group[..] {
            return Some(Move::GiveUp(vec![(task, Fault::failed(reason))]));
        }
        let second = group.split_off(group.len() / 2);
        self.asides.push_front((Kind::Apart, second));
        self.asides.push_front((Kind::Apart, group));
        None
    }

    /// After a few reds in a row, tries new work without the held work, so that one bad task can't block all later ones.
    fn let_overtake(&mut self, tasks: &Graph, group: &[TaskIndex], line: &[TaskIndex]) {
        self.reds_in_a_row += 1;
        let patience = if tasks.count(TaskStatus::Pending) > 0 { 2 } else { 3 };
        let is_new = group.iter().all(|&task| !tasks[task].is_mending());
        if self.reds_in_a_row >= patience && is_new && group.len() < line.len() {
            self.asides.push_back((Kind::Overtaking, group.to_vec()));
        }
    }

    /// Takes the tasks that did not merge out of a trial, and returns those of them that were in its `group`.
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

    fn merge(&mut self, trial: Trial) -> Move {
        let next = Move::Merge(trial.number, trial.line.clone());
        self.trials.push(trial);
        next
    }

    fn take(&mut self, is_sought: impl Fn(&Trial) -> bool) -> Option<Trial> {
        self.trials.extract_if(.., |trial| is_sought(trial)).next()
    }

    fn land(&mut self, stack: Stack, verdict: Verdict) -> Move {
        self.drop_trials(|_| true);
        self.tried.clear();
        self.blocked.clear();
        Move::Land(stack, verdict)
    }
}

/// Handles a task that did not merge in a trial of its own.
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
