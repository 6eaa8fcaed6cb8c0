//! What follows from a trial's merge, and from its check.

use std::path::PathBuf;

use super::Trial;
use crate::machine::attempts::ALREADY_MADE;
use crate::machine::step::Step;
use crate::machine::{Candidate, Event, Fault, Fix, Red, Stack, TaskStatus, Verdict};

impl Step<'_> {
    pub(in crate::machine) fn on_trial_stacked(&mut self, stack: Result<Stack, String>) {
        let stack = match stack {
            Ok(stack) => stack,
            // A resumed run makes its candidates anew.
            Err(_) if self.run.pausing.is_some() => return self.run.train.trial = None,
            Err(cause) => return self.abandon_trial(format!("it could not be merged: {cause}")),
        };
        let Some(mut trial) = self.run.train.trial.take() else { return };
        if !stack.conflicts.is_empty() {
            if !self.leave_out(&mut trial, &stack.conflicts) {
                return;
            }
            // A task that merged without one that it needs must come out too.
            if trial.line.len() != stack.cars.len() {
                return self.merge(trial);
            }
        }
        if let Some(finding) = self.run.train.tried.get_mut(&trial.set) {
            finding.tree = Some(stack.tree.clone());
        }

        let settings = self.run.spec.plan.settings();
        let known = self.run.verdicts.get(&stack.tree).cloned();
        // A fix is a commit on one candidate, and is of no use to another that happens to have the same tree.
        let known = known.filter(
            |known| !matches!(known, Verdict::Green { fix: Some(fix) } if fix.parent != stack.tip),
        );
        if stack.tip == self.run.head
            || [&settings.setup, &settings.fix, &settings.check]
                .iter()
                .all(|command| command.is_none())
        {
            self.land(stack, None);
        } else if let Some(verdict) = known {
            self.judge(trial, stack, &verdict);
        } else if self.run.pausing.is_none() {
            self.check(
                stack.tip.clone(),
                Candidate { tree: stack.tree.clone(), tasks: trial.line.clone() },
            );
            self.run.train.trial = Some(Trial { stack: Some(stack), ..trial });
        }
    }

    pub(in crate::machine) fn on_trial_checked(&mut self, verdict: &Verdict) {
        if let Some(mut trial) = self.run.train.trial.take()
            && let Some(stack) = trial.stack.take()
        {
            self.judge(trial, stack, verdict);
        }
    }

    /// Deals with a trial that git or the workers could not finish. It is bisected like a red one, since one task's
    /// files may be the cause.
    pub(in crate::machine) fn abandon_trial(&mut self, cause: String) {
        let Some(trial) = self.run.train.trial.take() else { return };
        match trial.group[..] {
            [task] => self.give_up(task, &Fault::new(TaskStatus::Failed, cause)),
            _ => self.bisect(trial.group),
        }
    }

    /// Takes the tasks that did not merge out of a trial. Says whether what is left is worth checking.
    fn leave_out(&mut self, trial: &mut Trial, conflicts: &[(usize, Vec<PathBuf>)]) -> bool {
        if let Some(finding) = self.run.train.tried.get_mut(&trial.set) {
            finding.conflicts.extend_from_slice(conflicts);
        }
        let gone: Vec<_> = conflicts.iter().map(|(task, _)| *task).collect();
        trial.line = self.run.without(&trial.line, &gone);
        let (stay, leave): (Vec<_>, Vec<_>) =
            trial.group.iter().partition(|task| trial.line.contains(task));
        match (trial.group.len(), &leave[..]) {
            (1, &[task]) => self.on_lone_conflict(task, conflicts),
            // It may conflict only with a task that will not land, so it gets a trial of its own.
            _ => self.run.train.groups.extend(leave.iter().map(|&task| vec![task])),
        }
        trial.group = stay;
        !trial.line.is_empty() && (leave.is_empty() || !trial.group.is_empty())
    }

    /// A task did not merge in a trial of its own.
    fn on_lone_conflict(&mut self, task: usize, conflicts: &[(usize, Vec<PathBuf>)]) {
        if self.run.tasks[task].status != TaskStatus::Queued {
            return;
        }
        let needs = self.run.needs(task);
        if let Some((need, _)) = conflicts.iter().find(|(other, _)| needs.contains(other)) {
            let cause = format!(
                "it comes after `{}`, which conflicts with other work",
                self.run.planned(*need).id
            );
            return self.move_task_for(
                task,
                TaskStatus::Held,
                &Fault::new(TaskStatus::Skipped, cause),
            );
        }
        let files = conflicts
            .iter()
            .find(|(other, _)| *other == task)
            .map(|(_, files)| files.clone())
            .unwrap_or_default();
        if !self.mend_conflict(task, files.clone(), Vec::new()) {
            self.give_up(task, &Fault::conflict(files));
        }
    }

    fn judge(&mut self, trial: Trial, stack: Stack, verdict: &Verdict) {
        match (verdict, &trial.group[..]) {
            (Verdict::Green { fix }, _) => self.land(stack, fix.as_ref()),
            (Verdict::Red(red), &[task]) => self.hold(task, red),
            (Verdict::Red(_), _) => self.bisect(trial.group),
        }
    }

    fn hold(&mut self, task: usize, red: &Red) {
        if self.run.tasks[task].status == TaskStatus::Queued {
            self.move_task_for(task, TaskStatus::Held, &Fault::red(red));
        }
    }

    fn bisect(&mut self, mut group: Vec<usize>) {
        let second = group.split_off(group.len() / 2);
        self.run.train.groups.push_front(second);
        self.run.train.groups.push_front(group);
    }

    fn land(&mut self, stack: Stack, fix: Option<&Fix>) {
        if stack.tip != self.run.head {
            let head = fix.map_or(stack.tip, |fix| fix.commit.clone());
            let work =
                stack.cars.iter().filter_map(|car| Some((car.task, car.work.clone()?))).collect();
            self.emit(Event::Landed {
                head,
                passed: self.run.spec.plan.settings().check.is_some(),
                work,
            });
        }
        for car in stack.cars {
            if car.work.is_some() {
                self.move_task(car.task, TaskStatus::Merged);
            } else {
                self.warn(Some(car.task), ALREADY_MADE.to_owned());
                self.move_task(car.task, TaskStatus::Unchanged);
            }
        }
        self.run.train.tried.clear();
        self.run.train.blocked.clear();
    }
}
