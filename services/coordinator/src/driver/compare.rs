//! The jobs that check variants of a commit: the guard's, and that of the new tests on the base's code.

use std::collections::HashMap;
use std::time::SystemTime;

use withy_git::{Changes, GitError, ObjectId};
use withy_proof::guard::{self, Guard};
use withy_proof::new_tests::NewTests;
use withy_proof::{Verdicts, Workbench};
use withy_run::Proving;
use withy_run::job::{Checked, Variant};
use withy_run::proof::Tests;

use crate::machine::{Outcome, Purpose, Run, TaskIndex, Work};
use crate::store::Store;

/// What a comparison job needs from its run.
pub struct Subject {
    start: ObjectId,
    known: HashMap<ObjectId, Checked>,
    kind: Kind,
}

enum Kind {
    Guard(Box<guard::Subject>),
    /// The tests of the base and of the head.
    NewTests([Tests; 2]),
}

pub enum Comparison {
    Guard(Box<Guard>),
    NewTests(NewTests),
}

impl Subject {
    /// Returns `None` for any other kind of job, or for a guard job whose trial is over.
    pub fn of(run: &Run, purpose: &Purpose, start: &ObjectId) -> Option<Self> {
        let train = &run.train;
        let kind = match purpose {
            Purpose::Guard(candidate) => Kind::Guard(to_guard(run, &candidate.tree)?.into()),
            Purpose::Prove => {
                let of_base = train.base_tests().cloned().unwrap_or_default();
                Kind::NewTests([of_base, train.head_tests().clone()])
            }
            Purpose::Attempt(_) | Purpose::Resolve(_) | Purpose::Check(_) => return None,
        };
        let known = train.verdicts().map(|(tree, checked)| (tree.clone(), checked.clone()));
        Some(Self { start: start.clone(), known: known.collect(), kind })
    }

    pub async fn prepare(self, store: &Store) -> Result<(Comparison, Vec<Variant>), GitError> {
        let spec = store.spec();
        let settings = spec.plan.settings();
        let since_epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
        let bench = Workbench {
            bare: store.bare.clone(),
            start: self.start,
            identity: spec.repository.identity.clone(),
            time: since_epoch.unwrap_or_default().as_secs().cast_signed(),
            check: settings.check.clone(),
            known: self.known,
        };
        Ok(match self.kind {
            Kind::Guard(subject) => {
                let (guard, variants) = Guard::prepare(bench, *subject).await?;
                (Comparison::Guard(guard.into()), variants)
            }
            Kind::NewTests(tests) => {
                let is_tried = settings.tests.proving != Proving::Off;
                let (new, variants) =
                    NewTests::prepare(bench, spec.base.clone(), tests, is_tried).await?;
                (Comparison::NewTests(new), variants)
            }
        })
    }
}

impl Comparison {
    pub fn conclude(&self, verdicts: &Verdicts) -> Outcome {
        match self {
            Self::Guard(guard) => {
                let findings = guard.conclude(verdicts).into_iter();
                Outcome::Guarded(
                    findings.map(|(task, changes)| (TaskIndex(task), changes)).collect(),
                )
            }
            Self::NewTests(new) => Outcome::Proved(new.conclude(verdicts)),
        }
    }
}

fn to_guard(run: &Run, tree: &ObjectId) -> Option<guard::Subject> {
    let (stack, verdict) = run.train.passed().filter(|(stack, _)| stack.tree == *tree)?;
    let describe = |task: TaskIndex, work: &Work, has_landed: bool| {
        let state = &run.tasks[task];
        let allowed = run.guard.landed().iter().filter(|leave| leave.task == task);
        guard::Work {
            task: task.0,
            changes: work.into(),
            files: work.files.clone(),
            allowed: has_landed.then(|| allowed.flat_map(|it| it.change.files.clone()).collect()),
            check: state.planned.check.clone(),
            is_late: !has_landed && run.is_late(task),
            reds: state
                .reds
                .iter()
                .filter(|_| !has_landed)
                .map(|it| (it.into(), it.files.clone()))
                .collect(),
        }
    };
    let landed = run.guard.landed_tasks().iter().map(|&task| (task, &run.tasks[task].work, true));
    let all = landed.chain(stack.entries.iter().map(|entry| (entry.task, &entry.work, false)));
    let of_agents = all.filter(|(task, ..)| run.tasks[*task].is_agent());
    let work = of_agents
        .filter_map(|(task, work, has_landed)| Some(describe(task, work.as_ref()?, has_landed)));
    let round = run.spec.round.as_ref();
    let settings = run.spec.plan.settings();
    Some(guard::Subject {
        base: run.spec.base.clone(),
        head: run.train.head().clone(),
        head_tests: run.train.head_tests().clone(),
        checked: verdict.checked.clone(),
        work: work.collect(),
        setup: settings.setup.clone(),
        fix: settings
            .fix
            .clone()
            .zip(verdict.fix.clone().map(|it| Changes { start: it.parent, commit: it.commit })),
        until: round.and_then(|round| Some((round.until.clone()?, round.until_tests.clone()))),
    })
}
