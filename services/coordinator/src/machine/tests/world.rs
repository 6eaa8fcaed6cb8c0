//! Stands in for git and the workers, so that a test can choose what happens next.
//!
//! A tree is the set of changes in it, and a change is a task with the number of the attempt that made it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use withy_git::{Borrowed, ChangeKind, CheckoutSettings, FileChange, Identity, ObjectId, Profile};
use withy_plan::Plan;
use withy_telemetry::{SpanId, TraceId, TraceParent};

use crate::firewall::Report;
use crate::machine::*;
use crate::spec::Spec;
use crate::wire::record::{self, Record};

pub type Tree = BTreeSet<usize>;

pub struct World {
    pub run: Run,
    /// Effects that have been performed and not yet answered.
    pub pending: Vec<Effect>,
    pub is_green: Box<dyn Fn(&Tree) -> bool>,
    pub journal: Vec<Vec<u8>>,
    trees: HashMap<ObjectId, Tree>,
}

impl World {
    /// Starts a run of command tasks, each given as its id and what else its table holds.
    pub fn new(settings: &str, tasks: &[(&str, &str)]) -> Self {
        let tasks =
            tasks.iter().map(|(id, more)| format!("[[task]]\nid = '{id}'\nrun = 'true'\n{more}\n"));
        let base = id(0);
        let spec = Spec {
            id: "test".parse().unwrap(),
            repository: Profile {
                id: "0".repeat(16).parse().unwrap(),
                borrowed: Borrowed {
                    objects: "/objects".into(),
                    shallow: Vec::new(),
                    is_sha256: false,
                },
                checkout: CheckoutSettings::default(),
                identity: Identity::default(),
            },
            plan: Plan::parse(&format!("{settings}\n{}", tasks.collect::<String>())).unwrap(),
            base: base.clone(),
            branch: "result".to_owned(),
            uncommitted: Vec::new(),
            warnings: Vec::new(),
        };
        let trace =
            TraceParent { trace_id: TraceId::random(), span_id: SpanId::random(), sampled: true };
        let start = Start { spec: Arc::new(spec), trace, caller: None };
        let mut world = Self {
            journal: vec![record::encode_start(&start, SystemTime::UNIX_EPOCH)],
            run: Run::new(start, SystemTime::UNIX_EPOCH),
            pending: Vec::new(),
            is_green: Box::new(|_| true),
            trees: HashMap::from([(base, Tree::new())]),
        };
        world.step(Input::Go);
        world
    }

    pub fn step(&mut self, input: Input) {
        let decision = self.run.step(input, SystemTime::UNIX_EPOCH);
        self.journal.extend(
            decision.events.iter().map(|event| record::encode_event(event, SystemTime::UNIX_EPOCH)),
        );
        self.pending.extend(decision.effects);
    }

    /// Loses everything but the journal, as a crash does.
    pub fn crash(&mut self) {
        let mut records = self.journal.iter().map(|bytes| record::decode(bytes).unwrap());
        let Some((Record::Start(start), at)) = records.next() else {
            panic!("a journal begins with its start")
        };
        self.run = Run::new(start, at);
        for (record, at) in records {
            let Record::Event(event) = record else { panic!("a run starts once") };
            self.run.apply(&event, at);
        }
        self.pending.clear();
        self.step(Input::Interrupted);
    }

    /// Takes the lease under which a task is being attempted.
    pub fn take_lease(&mut self, task: usize) -> Lease {
        let is_for_task = |effect: &Effect| matches!(effect, Effect::Launch(lease) if self.run.jobs[&lease.job].purpose == Purpose::Attempt(task));
        let position = self.pending.iter().position(is_for_task).expect("the task is running");
        let Effect::Launch(lease) = self.pending.remove(position) else { unreachable!() };
        lease
    }

    /// Answers every effect, oldest first, until none is left.
    pub fn settle(&mut self) {
        while !self.pending.is_empty() {
            self.answer(0);
        }
    }

    pub fn answer(&mut self, position: usize) {
        let input = match self.pending.remove(position) {
            Effect::Launch(lease) if self.run.jobs.contains_key(&lease.job) => {
                Input::LeaseOver { lease, outcome: self.outcome(lease) }
            }
            Effect::Launch(_) => return,
            Effect::Cancel(lease) => Input::LeaseOver { lease, outcome: stopped() },
            Effect::Stack { onto, tasks } => Input::Stacked(Ok(self.stack(onto, &tasks))),
        };
        self.step(input);
    }

    pub fn outcome(&mut self, lease: Lease) -> Outcome {
        let (start, purpose) =
            (self.run.jobs[&lease.job].start.clone(), self.run.jobs[&lease.job].purpose.clone());
        match purpose {
            Purpose::Attempt(task) => Outcome::Attempted(Attempt {
                report: Report::default(),
                work: Some(self.work(task, start)),
            }),
            Purpose::Check(_) if (self.is_green)(self.tree(&start)) => {
                Outcome::Checked(Verdict::Green)
            }
            Purpose::Check(_) => Outcome::Checked(Verdict::Red {
                failure: "failed".to_owned(),
                output: String::new(),
            }),
        }
    }

    pub fn tree(&self, commit: &ObjectId) -> &Tree {
        &self.trees[commit]
    }

    pub fn statuses(&self) -> Vec<TaskStatus> {
        self.run.tasks.iter().map(|task| task.status).collect()
    }

    fn stack(&mut self, mut tip: ObjectId, tasks: &[usize]) -> Stack {
        let mut cars = Vec::new();
        for &task in tasks {
            let work = self.work(task, tip);
            tip = work.commit.clone();
            cars.push(Car { task, work: Some(work) });
        }
        Stack { tree: tip.clone(), tip, cars, conflicts: Vec::new() }
    }

    fn work(&mut self, task: usize, start: ObjectId) -> Work {
        let (commit, mut tree) = (id(self.trees.len()), self.tree(&start).clone());
        tree.insert(task);
        self.trees.insert(commit.clone(), tree);
        let file = FileChange {
            path: format!("file-{task}").into(),
            kind: ChangeKind::Added,
            added: 1,
            removed: 0,
        };
        Work { start, commit, files: vec![file] }
    }
}

pub fn stopped() -> Outcome {
    Outcome::Stopped { cause: "it went away".to_owned(), work: None }
}

fn id(number: usize) -> ObjectId {
    format!("{number:040x}").parse().unwrap()
}
