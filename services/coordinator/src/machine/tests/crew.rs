//! Seeded schedules in which supervisors, reviewers and sub-agents decide at random, among crashes and pauses.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use withy_proto::v1;

use super::world::{World, index, stopped};
use crate::machine::*;
use crate::report::Report;
use crate::wire::record::read_draft;

const SCHEDULES: u64 = 600;
const MAX_STEPS: usize = 5000;
const REPLANS: u32 = 3;
const SUBAGENTS: usize = 3;

struct Simulation {
    world: World,
    dice: Rng,
    /// For each task, whether a reviewer has accepted its agent's latest work.
    is_accepted: BTreeMap<TaskIndex, bool>,
    retries_left: u8,
    seen: BTreeSet<&'static str>,
}

#[test]
fn a_run_with_helpers_ends_within_its_limits_and_lands_only_reviewed_work() {
    let mut seen = BTreeSet::new();
    for seed in 0..SCHEDULES {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        simulation.play();
        seen.extend(simulation.seen);
    }
    assert_eq!(
        seen,
        ["added", "asked", "cancelled", "merged", "refused", "replaced", "retried"].into()
    );
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed);
        let tasks = (0..dice.usize(1..4)).map(|task| {
            let after = if task > 0 && dice.bool() {
                format!("'t{}'", dice.usize(..task))
            } else {
                String::new()
            };
            format!("[[task]]\nid = 't{task}'\nprompt = 'x'\nafter = [{after}]\n")
        });
        let tasks: String = tasks.collect();
        let text = format!(
            "model = 'openai/m'\ncheck = 'x'\nreview = true\nagent = 'backend'\nparallel = {}\n\
             limits = {{ replans = {REPLANS}, repairs = {}, max_subagents = {SUBAGENTS} }}\n{tasks}",
            dice.u8(1..4),
            dice.u8(..3),
        );
        let mut plan = v1::Plan::from(&withy_config::parse_plan(&text).unwrap());
        plan.roles.values_mut().for_each(|role| role.tools.push("Agent".to_owned()));
        let mut world = World::of(plan.try_into().unwrap());
        let (bad, mended_at) = (dice.usize(..6), dice.u32(1..5));
        world.is_green =
            Box::new(move |tree| tree.get(&bad).is_none_or(|it| it.attempt >= mended_at));
        world.rivals = Vec::from_iter((tasks.contains("t1") && dice.bool()).then_some([0, 1]));
        Self {
            world,
            retries_left: dice.u8(..3),
            dice,
            is_accepted: BTreeMap::new(),
            seen: BTreeSet::new(),
        }
    }

    fn play(&mut self) {
        for _ in 0..MAX_STEPS {
            let status = self.world.run.status;
            if status != RunStatus::Running {
                let is_retried = self.world.retry_any(&mut self.dice, &mut self.retries_left);
                if !is_retried && status.has_ended() {
                    return self.assert_ending();
                }
                self.world.step(Input::Go);
                continue;
            }
            match self.dice.u16(..400) {
                0..10 => self.world.crash(),
                10..14 => self.world.step(Input::Pause(withy_run::Pause::Asked)),
                14 => {
                    self.seen.insert("cancelled");
                    self.world.step(Input::Cancel(Cancellation::graceful("")));
                }
                _ => self.go_on(),
            }
            self.assert_limits();
        }
        panic!("the run does not end");
    }

    fn go_on(&mut self) {
        let World { run, pending, .. } = &self.world;
        assert!(!pending.is_empty(), "the run is stuck at {:?}", self.world.statuses());
        let position = self.dice.usize(..pending.len());
        let Effect::Launch(lease) = pending[position] else { return self.world.answer(position) };
        let job = run.leases.job(lease.job).filter(|_| self.world.is_held(lease));
        let Some(&Purpose::Attempt(task)) = job.map(|job| &job.purpose) else {
            return self.world.answer(position);
        };
        self.world.pending.remove(position);
        let outcome = self.attempt(lease, task);
        self.world.step(Input::LeaseOver { lease, outcome });
    }

    fn attempt(&mut self, lease: Lease, task: TaskIndex) -> Outcome {
        let no = |is_refusal| {
            Outcome::Attempted(Attempt {
                report: Report::of_failure("no".to_owned()),
                is_refusal,
                ..Attempt::default()
            })
        };
        let duty = self.world.run.tasks[task].duty;
        match (self.dice.u8(..12), duty) {
            (0, _) => return stopped(),
            (1, _) => return no(false),
            (2 | 3, _) => {
                self.seen.extend(matches!(duty, Duty::Reviewer).then_some("refused"));
                return no(true);
            }
            (4 | 5, _) if duty != Duty::Supervisor => {
                self.seen.insert("asked");
                let question = || Question { role: "explorer".to_owned(), prompt: "?".to_owned() };
                return Outcome::Waiting {
                    turn: 1,
                    questions: vec![question(), question()],
                    work: None,
                };
            }
            (_, Duty::Work) => {
                self.is_accepted.insert(task, false);
                return self.world.outcome(lease);
            }
            (_, Duty::Reviewer) => {
                _ = self.is_accepted.insert(self.world.run.tasks[task].parent.unwrap(), true);
            }
            (_, Duty::Supervisor) => self.replan(lease),
            (_, Duty::Subagent | Duty::TestReviewer | Duty::LastReviewer | Duty::ScopeReviewer) => {
            }
        }
        Outcome::Attempted(Attempt::default())
    }

    /// Submits the first of some random plans that is valid.
    fn replan(&mut self, lease: Lease) {
        let (run, dice) = (&self.world.run, &mut self.dice);
        let ids: Vec<_> = run.tasks.counted().map(|task| run.planned(task).id.as_str()).collect();
        for _ in 0..20 {
            let tasks = (0..dice.usize(1..4)).map(|number| {
                let (old, new) = (
                    ids[dice.usize(..ids.len())],
                    format!("n{}", run.tasks.iter().count() + number),
                );
                let first = format!("n{}", run.tasks.iter().count());
                let earlier = [ids[dice.usize(..ids.len())], &first];
                let after = dice.choice(earlier).filter(|_| dice.bool());
                let (kind, keys) = match dice.u8(..3) {
                    0 => ("retried", format!("id = '{old}'")),
                    1 => ("replaced", format!("id = '{new}'\nreplaces = ['{old}']")),
                    _ => ("added", format!("id = '{new}'")),
                };
                (
                    kind,
                    format!(
                        "[[task]]\n{keys}\nprompt = 'y'\nafter = {:?}\n",
                        Vec::from_iter(after)
                    ),
                )
            });
            let (kinds, draft): (Vec<_>, String) = tasks.unzip();
            let draft = read_draft(draft);
            if run.planner().amendment(&draft).is_ok() {
                self.seen.extend(kinds);
                return self.world.step(Input::Drafted { lease, draft });
            }
        }
    }

    fn assert_limits(&mut self) {
        let run = &self.world.run;
        assert!(run.tasks.count(TaskStatus::Running) <= run.spec.plan.settings().parallel);
        assert!(run.supervision.replans() <= REPLANS);
        assert!((self.world.is_green)(self.world.tree(run.train.head())), "the head is red");
        for task in self.world.landed() {
            self.seen.insert("merged");
            assert_eq!(
                self.is_accepted.get(&index(task)),
                Some(&true),
                "task {task} landed unreviewed"
            );
        }
        let is_subagent = |task: &TaskIndex| matches!(run.tasks[*task].duty, Duty::Subagent);
        let roots: Vec<_> =
            run.tasks.all().filter(is_subagent).map(|task| run.tasks.root(task)).collect();
        assert!(
            roots.iter().all(|root| roots.iter().filter(|it| *it == root).count() <= SUBAGENTS)
        );
    }

    fn assert_ending(&self) {
        let run = &self.world.run;
        assert!(
            run.tasks.iter().all(|task| task.status.has_ended()),
            "{:?}",
            self.world.statuses()
        );
        assert!(run.leases.jobs().next().is_none(), "a job outlived its run");
        let has_all = run.tasks.counted().all(|task| run.tasks[task].status.has_succeeded());
        assert!(has_all || run.status != RunStatus::Succeeded);
    }
}
