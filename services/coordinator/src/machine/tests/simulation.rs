//! Seeded schedules of crashes, pauses and retries, with workers whose messages are lost, doubled and late.
//!
//! A crash may follow any step, and drops the effects that the step had stored events for. Messages that are under way
//! outlive it. The answers to merges never leave the coordinator, so only a crash loses them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use fastrand::Rng;
use withy_git::ObjectId;

use super::property::{Faults, random_world};
use super::world::{World, index};
use crate::machine::*;

const SCHEDULES: u64 = 2000;
const MAX_TASKS: usize = 4;
const MAX_STEPS: usize = 2000;

/// A message from a worker, or the news that it is gone.
#[derive(Clone)]
enum Message {
    Snapshot(Work),
    Done(Option<Work>, Vec<PathBuf>),
    Checked(Verdict),
    Guarded(Findings),
    Gone,
}

struct Simulation {
    world: World,
    faults: Faults,
    dice: Rng,
    /// The messages that are under way, in no order.
    network: Vec<(Lease, Message)>,
    /// Each job's last stored snapshot.
    stored: BTreeMap<JobId, Work>,
    /// The tasks that have had work, and the agents that have stored a snapshot.
    reported: BTreeSet<TaskIndex>,
    snapshotted: BTreeSet<TaskIndex>,
    /// How many messages each agent has been sent.
    steers: BTreeMap<TaskIndex, usize>,
    retries_left: u8,
    seen: BTreeSet<&'static str>,
}

#[test]
fn the_promises_hold_through_crashes_and_lost_doubled_and_late_messages() {
    let mut seen = BTreeSet::new();
    for seed in 0..SCHEDULES {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        simulation.play();
        simulation.assert_ending();
        seen.extend(simulation.seen);
    }
    assert_eq!(seen, ["crash", "doubled", "late", "lost", "retry"].into());
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed);
        let (world, faults) = random_world(&mut dice, MAX_TASKS);
        Self {
            world,
            faults,
            retries_left: dice.u8(..3),
            dice,
            network: Vec::new(),
            stored: BTreeMap::new(),
            reported: BTreeSet::new(),
            snapshotted: BTreeSet::new(),
            steers: BTreeMap::new(),
            seen: BTreeSet::new(),
        }
    }

    fn play(&mut self) {
        for _ in 0..MAX_STEPS {
            let status = self.world.run.status;
            if status != RunStatus::Running {
                if self.world.retry_any(&mut self.dice, &mut self.retries_left) {
                    self.seen.insert("retry");
                } else if status.has_ended() {
                    return;
                }
                self.world.step(Input::Go);
            } else {
                match self.dice.u8(..100) {
                    0..3 => self.crash(),
                    3 => self.world.step(Input::Pause(withy_run::Pause::Asked)),
                    4 => self.steer(),
                    _ => self.go_on(),
                }
            }
            self.assert_promises();
        }
        panic!("the run does not end");
    }

    fn crash(&mut self) {
        self.seen.insert("crash");
        let (head, landed) = (self.world.run.train.head().clone(), self.world.merged());
        let work = |run: &Run| run.tasks.iter().map(|task| task.work.clone()).collect::<Vec<_>>();
        let before = work(&self.world.run);
        self.world.crash();
        let run = &self.world.run;
        assert_eq!((run.train.head(), &self.world.merged(), work(run)), (&head, &landed, before));
        assert_ne!(run.status, RunStatus::Running);
    }

    fn steer(&mut self) {
        let task = index(self.dice.usize(..self.world.statuses().len()));
        let is_allowed = self.world.run.may_steer(task, "Hurry.").is_ok();
        *self.steers.entry(task).or_default() += usize::from(is_allowed);
        self.world.step(Input::Steer { task, text: "Hurry.".to_owned() });
    }

    /// Performs one effect, or delivers one message.
    fn go_on(&mut self) {
        let effects = self.world.pending.len();
        let choices = effects + self.network.len();
        assert!(choices > 0, "the run is stuck at {:?}", self.world.statuses());
        let choice = self.dice.usize(..choices);
        match self.world.pending.get(choice) {
            None => self.deliver(choice - effects),
            Some(&Effect::Launch(lease)) => {
                self.world.pending.remove(choice);
                self.work(lease);
            }
            Some(&Effect::Cancel(lease)) => {
                self.world.pending.remove(choice);
                self.network.push((lease, Message::Gone));
            }
            Some(_) => self.world.answer(choice),
        }
    }

    fn work(&mut self, lease: Lease) {
        if !self.world.is_held(lease) {
            return;
        }
        let result = match self.world.outcome(lease) {
            Outcome::Attempted(Attempt { work, unresolved, .. }) => {
                self.network.extend(work.clone().map(|work| (lease, Message::Snapshot(work))));
                Message::Done(work, unresolved)
            }
            Outcome::Checked(verdict) => Message::Checked(verdict),
            Outcome::Guarded(findings) => Message::Guarded(findings),
            outcome => panic!("no worker of the world ends with {outcome:?}"),
        };
        match self.dice.u8(..10) {
            0 => {
                self.seen.insert("lost");
                self.network.push((lease, Message::Gone));
            }
            // The worker is given up on while its result is under way.
            1 => self.network.extend([(lease, Message::Gone), (lease, result)]),
            _ => self.network.push((lease, result)),
        }
    }

    fn deliver(&mut self, position: usize) {
        let (lease, message) = self.network.swap_remove(position);
        if self.dice.u8(..6) == 0 {
            self.seen.insert("doubled");
            self.network.push((lease, message.clone()));
        }
        let (is_held, records) = (self.world.is_held(lease), self.world.journal.len());
        let over = |outcome| Input::LeaseOver { lease, outcome };
        let input = match message {
            Message::Snapshot(work) => {
                let commit = work.commit.clone();
                if is_held {
                    self.remember(lease.job, work);
                }
                Input::Snapshotted { lease, commit, entries: 0, paths: Vec::new() }
            }
            Message::Done(work, unresolved) => {
                over(Outcome::Attempted(Attempt { work, unresolved, ..Attempt::default() }))
            }
            Message::Checked(verdict) => over(Outcome::Checked(verdict)),
            Message::Guarded(findings) => over(Outcome::Guarded(findings)),
            Message::Gone => {
                let work = self.stored.get(&lease.job).cloned();
                match self.dice.u8(..4) {
                    0 => over(Outcome::HandedBack { work }),
                    _ => over(Outcome::Stopped { cause: "it went away".to_owned(), work }),
                }
            }
        };
        self.world.step(input);
        if !is_held {
            self.seen.insert("late");
            assert_eq!(self.world.journal.len(), records, "a late message counted");
        }
    }

    fn remember(&mut self, job: JobId, work: Work) {
        let run = &self.world.run;
        self.snapshotted.extend(
            run.leases.job(job).unwrap().purpose.task().filter(|&task| run.tasks[task].is_agent()),
        );
        self.stored.insert(job, work);
    }

    fn is_green(&self, commit: &ObjectId) -> bool {
        let tree = self.world.tree(commit);
        self.faults.is_green(tree) && self.world.checked.contains(tree)
    }

    fn assert_promises(&mut self) {
        let run = &self.world.run;
        assert!(
            *run.train.head() == run.spec.base || self.is_green(run.train.head()),
            "the head is not green"
        );

        let landed = self.world.recorded_as_landed();
        assert_eq!(landed, self.world.landed(), "a task landed twice, or not at all");
        assert_eq!(self.world.merged(), landed);

        for job in run.leases.jobs() {
            let stored = self.stored.get(&job.lease.job).map(|work| &work.commit);
            assert!(stored.is_none() || stored == job.snapshot.as_ref(), "a snapshot was lost");
        }
        for (task, state) in run.tasks.all().zip(run.tasks.iter()) {
            if state.work.is_some() {
                self.reported.insert(task);
            }
            assert_eq!(state.work.is_some(), self.reported.contains(&task), "work was lost");
            assert_eq!(state.user_messages.len(), self.steers.get(&task).copied().unwrap_or(0));
        }
    }

    fn assert_ending(&self) {
        let run = &self.world.run;
        assert!(run.tasks.iter().all(|task| task.status.has_ended()));
        assert!(run.leases.jobs().next().is_none(), "a job outlived its run");
        assert!(self.snapshotted.is_subset(&self.reported), "a task's ref names none of its work");
    }
}
