//! Stands in for git and the workers, so that a test can choose what happens next.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use fastrand::Rng;
use withy_git::{Borrowed, ChangeKind, CheckoutSettings, FileChange, Identity, ObjectId, Profile};
use withy_run::job::{Checked, Red};
use withy_run::proof::Tests;
use withy_run::{Pause, Plan, Spec};
use withy_telemetry::{SpanId, TraceId, TraceParent};

use crate::machine::*;
use crate::wire::record::{self, Record};

/// Each task's change that is in a tree.
pub type Tree = BTreeMap<usize, Change>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Change {
    /// The attempt that made it, from 1.
    pub attempt: u32,
    /// The rivals whose changes it was made on top of. It merges only with those, and not without them.
    built_on: BTreeSet<usize>,
}

pub struct World {
    pub run: Run,
    /// Effects that have been performed and not yet answered.
    pub pending: Vec<Effect>,
    pub is_green: Box<dyn Fn(&Tree) -> bool>,
    pub tests: Box<dyn Fn(&Tree) -> Tests>,
    /// What the guard finds in a tree.
    pub finds: Box<dyn Fn(&Tree) -> Findings>,
    /// What a red check prints.
    pub output: &'static str,
    /// How many checks fit side by side.
    pub room: u32,
    /// Pairs of tasks that change the same lines.
    pub rivals: Vec<[usize; 2]>,
    /// The tasks whose conflicts a merge driver resolves.
    pub resolvable: BTreeSet<usize>,
    /// Every tree that a check has given a verdict on, in order.
    pub checked: Vec<Tree>,
    pub events: Vec<Event>,
    pub journal: Vec<Vec<u8>>,
    commits: Vec<Tree>,
    trees: HashMap<Tree, usize>,
}

impl World {
    /// Starts a run. Each task is its id and what else its table holds; it is a command unless that has a prompt.
    pub fn new(settings: &str, tasks: &[(&str, &str)]) -> Self {
        let tasks = tasks.iter().map(|(id, more)| {
            let action =
                if more.contains("prompt") { "model = 'openai/m'" } else { "run = 'true'" };
            format!("[[task]]\nid = '{id}'\n{action}\n{more}\n")
        });
        Self::of(
            withy_config::parse_plan(&format!("{settings}\n{}", tasks.collect::<String>()))
                .unwrap(),
        )
    }

    pub fn of(plan: Plan) -> Self {
        let spec = Spec {
            round: None,
            contest: None,
            change: Default::default(),
            is_trial: false,
            id: "test".parse().unwrap(),
            hosting: None,
            repository: Profile {
                id: "0".repeat(16).parse().unwrap(),
                borrowed: Borrowed {
                    objects: Some("/objects".into()),
                    shallow: Vec::new(),
                    is_sha256: false,
                },
                checkout: CheckoutSettings::default(),
                identity: Identity::default(),
                root: "/".into(),
                submodules: Vec::new(),
                folder_name: "repo".into(),
                uses_lfs: false,
                refs: Default::default(),
            },
            plan,
            base: id(0),
            is_base_dirty: false,
            branch: "result".to_owned(),
            uncommitted: Vec::new(),
            included: Vec::new(),
            is_exposed: false,
            warnings: Vec::new(),
        };
        let trace =
            TraceParent { trace_id: TraceId::random(), span_id: SpanId::random(), sampled: true };
        let start = Start { spec: Arc::new(spec), trace, caller: None, base_tree: id(0) };
        let mut world = Self {
            journal: vec![record::encode_start(&start, SystemTime::UNIX_EPOCH)],
            run: Run::new(start, SystemTime::UNIX_EPOCH),
            pending: Vec::new(),
            is_green: Box::new(|_| true),
            tests: Box::new(|_| Tests::default()),
            finds: Box::new(|_| Findings::new()),
            output: "",
            room: 1,
            rivals: Vec::new(),
            resolvable: BTreeSet::new(),
            checked: Vec::new(),
            events: Vec::new(),
            commits: vec![Tree::new()],
            trees: HashMap::from([(Tree::new(), 0)]),
        };
        world.step(Input::Go);
        world
    }

    pub fn step(&mut self, input: Input) {
        let decision = self.run.step(input, SystemTime::UNIX_EPOCH);
        self.journal.extend(
            decision.events.iter().map(|event| record::encode_event(event, SystemTime::UNIX_EPOCH)),
        );
        self.events.extend(decision.events);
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

    pub fn is_held(&self, lease: Lease) -> bool {
        self.run.leases.held_job(lease).is_some()
    }

    /// Retries a random task, if any can be retried and there are retries `left`. Returns whether it did.
    pub fn retry_any(&mut self, dice: &mut Rng, left: &mut u8) -> bool {
        let run = &self.run;
        let open: Vec<_> = run.tasks.all().filter(|&it| run.may_retry(it).is_ok()).collect();
        let Some(task) = dice.choice(open).filter(|_| *left > 0) else { return false };
        *left -= 1;
        self.step(Input::Retry(task));
        true
    }

    /// Takes the lease under which a task is being attempted.
    pub fn take_lease(&mut self, task: usize) -> Lease {
        let is_for_task = |effect: &Effect| matches!(effect, Effect::Launch(lease) if self.run.leases.attempted(*lease) == Some(index(task)));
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

    /// As `settle`, but checks take one unit of time and everything else none. Returns the total time.
    pub fn settle_slowly(&mut self) -> usize {
        let mut wait = 0;
        while !self.pending.is_empty() {
            match self.pending.iter().position(|effect| !self.is_check(effect)) {
                Some(position) => self.answer(position),
                None => {
                    wait += 1;
                    (0..self.pending.len()).for_each(|_| self.answer(0));
                }
            }
        }
        wait
    }

    pub fn checks_begun(&self) -> usize {
        self.events
            .iter()
            .filter(|it| matches!(it, Event::JobOpened { purpose: Purpose::Check(_), .. }))
            .count()
    }

    fn is_check(&self, effect: &Effect) -> bool {
        let Effect::Launch(lease) = effect else { return false };
        self.run.leases.held_job(*lease).is_some_and(|job| matches!(job.purpose, Purpose::Check(_)))
    }

    pub fn answer(&mut self, position: usize) {
        let input = match self.pending.remove(position) {
            Effect::Launch(lease) if self.is_held(lease) => {
                Input::LeaseOver { lease, outcome: self.outcome(lease) }
            }
            Effect::Cancel(lease) | Effect::Kill(lease) => {
                Input::LeaseOver { lease, outcome: stopped() }
            }
            Effect::Stack { purpose, onto, tasks } => Input::Stacked(
                purpose,
                Ok(self.stack(onto, tasks.into_iter().map(number).collect())),
            ),
            Effect::Expire(call) => Input::Expired(call),
            Effect::AwaitAnswer { id, .. } => Input::Unanswered(id),
            Effect::AwaitBase => Input::Pause(Pause::AwaitsApproval),
            Effect::Launch(_)
            | Effect::TellOfBase(_)
            | Effect::TellOfWork(_)
            | Effect::TellOfClash { .. }
            | Effect::TryMerge(_)
            | Effect::Answer(..)
            | Effect::Decide(..)
            | Effect::ShareRules
            | Effect::ShareMessages(_)
            | Effect::Audit { .. } => {
                return;
            }
        };
        self.step(input);
    }

    pub fn outcome(&mut self, lease: Lease) -> Outcome {
        let job = self.run.leases.job(lease.job).unwrap();
        let start = job.start.clone();
        let is_merge = matches!(job.purpose, Purpose::Resolve(_));
        match job.purpose.task().map(number) {
            None if job.purpose == Purpose::Prove => Outcome::Proved(Vec::new()),
            None if matches!(job.purpose, Purpose::Guard(_)) => {
                let mut findings = (self.finds)(self.tree(&start));
                findings.retain(|task, _| job.purpose.tasks().contains(task));
                Outcome::Guarded(findings)
            }
            Some(task) if self.run.tasks[index(task)].is_helper() => {
                Outcome::Attempted(Attempt::default())
            }
            Some(task)
                if is_merge && !self.merges(task, &start) && !self.resolvable.contains(&task) =>
            {
                Outcome::Attempted(Attempt { unresolved: vec![file(task)], ..Attempt::default() })
            }
            Some(task) => {
                let built_on = self
                    .tree(&start)
                    .keys()
                    .copied()
                    .filter(|&other| self.are_rivals(task, other))
                    .collect();
                let change = Change { attempt: self.run.tasks[index(task)].attempts, built_on };
                Outcome::Attempted(Attempt {
                    work: Some(self.work(task, change, start)),
                    ..Attempt::default()
                })
            }
            None => {
                self.checked.push(self.tree(&start).clone());
                let red = Red { room: self.room, ..Red::new("it failed", self.output.to_owned()) };
                let tree = self.tree(&start);
                Outcome::Checked(
                    Checked {
                        red: (!(self.is_green)(tree)).then_some(red),
                        tests: (self.tests)(tree),
                    }
                    .into(),
                )
            }
        }
    }

    pub fn tree(&self, commit: &ObjectId) -> &Tree {
        &self.commits[usize::from_str_radix(commit.as_str(), 16).unwrap()]
    }

    pub fn landed(&self) -> Vec<usize> {
        self.tree(self.run.train.head()).keys().copied().collect()
    }

    /// The tasks that the journal records as landed, once for each landing.
    pub fn recorded_as_landed(&self) -> Vec<usize> {
        let landed = self.events.iter().flat_map(|event| match event {
            Event::Landed { work, .. } => Vec::from_iter(work.keys().copied().map(number)),
            _ => Vec::new(),
        });
        let mut landed = Vec::from_iter(landed);
        landed.sort_unstable();
        landed
    }

    pub fn merged(&self) -> Vec<usize> {
        self.run.tasks.with_status(TaskStatus::Merged).map(number).collect()
    }

    pub fn statuses(&self) -> Vec<TaskStatus> {
        self.run.tasks.iter().map(|task| task.status).collect()
    }

    fn are_rivals(&self, task: usize, other: usize) -> bool {
        self.rivals.contains(&[task, other]) || self.rivals.contains(&[other, task])
    }

    fn change(&self, task: usize) -> &Change {
        let state = &self.run.tasks[index(task)];
        &self.tree(&state.finished_work().or(state.work.as_ref()).unwrap().commit)[&task]
    }

    fn merges(&self, task: usize, onto: &ObjectId) -> bool {
        self.tree(onto).keys().copied().filter(|&other| self.are_rivals(task, other)).eq(self
            .change(task)
            .built_on
            .iter()
            .copied())
    }

    fn stack(&mut self, mut tip: ObjectId, mut tasks: Vec<usize>) -> Stack {
        let mut entries = Vec::new();
        while let Some(position) = tasks.iter().position(|&task| self.merges(task, &tip)) {
            let task = tasks.remove(position);
            let work = self.work(task, self.change(task).clone(), tip);
            tip = work.commit.clone();
            entries.push(StackEntry { task: index(task), work: Some(work) });
        }
        let (tree, next) = (self.tree(&tip).clone(), self.trees.len());
        let conflicts = tasks.into_iter().map(|task| (index(task), vec![file(task)])).collect();
        Stack { tree: id(*self.trees.entry(tree).or_insert(next)), tip, entries, conflicts }
    }

    fn work(&mut self, task: usize, change: Change, start: ObjectId) -> Work {
        let mut tree = self.tree(&start).clone();
        assert!(tree.insert(task, change).is_none(), "task {task} is merged onto itself");
        self.commits.push(tree);
        let touched = self
            .run
            .tasks
            .all()
            .map(number)
            .filter(|&other| other == task || self.are_rivals(task, other));
        let files = touched.map(|task| FileChange {
            path: file(task),
            kind: ChangeKind::Added,
            added: 1,
            removed: 0,
            bytes: 1,
        });
        Work {
            start,
            commit: id(self.commits.len() - 1),
            files: files.collect(),
            is_withheld: false,
        }
    }
}

pub fn index(task: usize) -> TaskIndex {
    TaskIndex(task as u32)
}

pub fn number(task: TaskIndex) -> usize {
    task.0 as usize
}

pub fn stopped() -> Outcome {
    Outcome::Stopped { cause: "it went away".to_owned(), work: None }
}

fn file(task: usize) -> PathBuf {
    format!("file-{task}").into()
}

fn id(number: usize) -> ObjectId {
    format!("{number:040x}").parse().unwrap()
}
