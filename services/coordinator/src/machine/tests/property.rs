//! Random plans, faults, orders of arrival, pauses and crashes, against what the train promises.

use std::collections::HashSet;

use fastrand::Rng;

use super::world::{Tree, World, index, number};
use crate::machine::{Event, Input, RunStatus, TaskStatus};

const SEEDS: u64 = 600;

/// What makes the check red.
#[derive(Clone, Debug)]
pub(super) struct Faults {
    /// For each task, how many of its attempts are bad.
    bad_attempts: Vec<u32>,
    /// Tasks that pass only together.
    groups: Vec<Vec<usize>>,
    /// Tasks that fix a red base: every tree without them is red.
    cures: Vec<usize>,
}

impl Faults {
    pub(super) fn is_green(&self, tree: &Tree) -> bool {
        let present = |tasks: &[usize]| tasks.iter().filter(|task| tree.contains_key(task)).count();
        tree.iter().all(|(&task, change)| change.attempt > self.bad_attempts[task])
            && self.groups.iter().all(|group| [0, group.len()].contains(&present(group)))
            && present(&self.cures) == self.cures.len()
    }
}

pub(super) fn random_world(dice: &mut Rng, max_tasks: usize) -> (World, Faults) {
    let count = dice.usize(1..=max_tasks);
    let tables: Vec<_> = (0..count)
        .map(|task| {
            let after: Vec<_> = (0..task)
                .filter(|_| dice.u8(..7) == 0)
                .map(|earlier| format!("'t{earlier}'"))
                .collect();
            let action = if dice.u8(..4) > 0 { "prompt = 'Go.'" } else { "" };
            (format!("t{task}"), format!("{action}\nafter = [{}]", after.join(", ")))
        })
        .collect();
    let tasks: Vec<_> = tables.iter().map(|(id, table)| (id.as_str(), table.as_str())).collect();
    let settings = format!(
        "check = 'test'\nparallel = {}\nlimits.repairs = {}",
        dice.usize(1..=5),
        dice.u8(..3)
    );
    let mut world = World::new(&settings, &tasks);

    let some = |dice: &mut Rng, one_in: u8| {
        (0..count).filter(|_| dice.u8(..one_in) == 0).collect::<Vec<_>>()
    };
    let faults = Faults {
        bad_attempts: (0..count)
            .map(|_| [0, 0, 0, 0, 0, 0, 0, 1, 2, u32::MAX][dice.usize(..10)])
            .collect(),
        groups: (0..dice.u8(..3)).map(|_| some(dice, 3)).collect(),
        cures: if dice.u8(..6) == 0 { some(dice, 3) } else { Vec::new() },
    };
    let judge = faults.clone();
    world.is_green = Box::new(move |tree| judge.is_green(tree));
    world.rivals = (0..dice.u8(..4))
        .map(|_| [dice.usize(..count), dice.usize(..count)])
        .filter(|[a, b]| a != b)
        .collect();
    world.resolvable = some(dice, 3).into_iter().collect();
    world.room = dice.u32(1..5);
    world.output = ["", "file-0 file-3", "file-1 file-2 file-4 file-5"][dice.usize(..3)];
    (world, faults)
}

/// Plays a run to its end, and checks after every step that the head is the base or is green.
fn play(world: &mut World, faults: &Faults, dice: &mut Rng) {
    for _ in 0..5000 {
        match dice.u8(..100) {
            _ if world.run.status.has_ended() => return,
            _ if world.run.status == RunStatus::Paused => world.step(Input::Go),
            0 => world.crash(),
            1 => world.step(Input::Pause(withy_run::Pause::Asked)),
            _ => {
                assert!(!world.pending.is_empty(), "the run is stuck at {:?}", world.statuses());
                world.answer(dice.usize(..world.pending.len()));
            }
        }
        let head = world.tree(world.run.train.head());
        assert!(
            *world.run.train.head() == world.run.spec.base
                || faults.is_green(head) && world.checked.contains(head)
        );
    }
    panic!("the run does not end");
}

#[test]
fn the_train_keeps_its_promises_whatever_happens() {
    let mut seen = HashSet::new();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut dice = Rng::with_seed(seed);
        let (mut world, faults) = random_world(&mut dice, 9);
        play(&mut world, &faults, &mut dice);
        let run = &world.run;

        // Every task ends, and is merged exactly if its work is in the head, once.
        assert!(world.statuses().iter().all(|status| status.has_ended()));
        let landed = world.recorded_as_landed();
        assert_eq!(landed, world.landed());
        assert_eq!(landed, world.merged());
        assert!(landed.iter().all(|&task| {
            run.tasks[index(task)].after.iter().all(|earlier| landed.contains(&number(*earlier)))
        }));

        // No agent is given up over a red check while it has a repair left.
        assert!(
            run.tasks
                .with_status(TaskStatus::CheckFailed)
                .all(|task| !run.tasks[task].is_agent() || !run.tasks[task].has_repair_left())
        );
        assert!(
            run.tasks.all().all(|task| run.tasks[task].repairs <= run.planned(task).limits.repairs)
        );

        // With nothing bad and no conflict, everything lands, and no agent is sent back.
        if faults.bad_attempts.iter().all(|&bad| bad == 0) && world.rivals.is_empty() {
            assert_eq!(run.status, RunStatus::Succeeded);
            assert!(run.tasks.iter().all(|task| task.attempts == 1));
        }

        let most = world
            .checked
            .iter()
            .map(|tree| world.checked.iter().filter(|it| *it == tree).count())
            .max();
        assert!(most <= Some(2), "a tree was checked {most:?} times");
        assert_bound(&world, world.checked.len());
        seen.extend(world.statuses().iter().map(ToString::to_string));
    }
    assert_eq!(seen, ["merged", "conflict", "check_failed", "skipped"].map(String::from).into());
}

#[test]
fn checks_are_linear_in_tasks_and_repairs_and_faultless_work_waits_for_one() {
    let mut waits = Vec::new();
    for seed in 0..SEEDS / 2 {
        println!("seed {seed}");
        let (mut world, faults) = random_world(&mut Rng::with_seed(seed), 24);
        let wait = world.settle_slowly();
        assert!(world.run.status.has_ended());
        assert_bound(&world, world.checks_begun());
        let is_flat = world.run.tasks.iter().all(|task| task.after.is_empty());
        if faults.bad_attempts.iter().all(|&bad| bad == 0) && world.rivals.is_empty() && is_flat {
            assert_eq!(wait, 1);
        }
        waits.push(wait);
    }
    waits.sort_unstable();
    let at = |percent: usize| waits[(waits.len() - 1) * percent / 100];
    println!("the wait in check times: median {}, 90% {}, most {}", at(50), at(90), at(100));
}

fn assert_bound(world: &World, checks: usize) {
    let tasks = world.statuses().len();
    let repairs = world.events.iter().filter(|it| matches!(it, Event::SentBack { .. })).count();
    assert!(
        checks <= 7 * tasks + 5 * repairs + 13,
        "{checks} checks of {tasks} tasks and {repairs} repairs"
    );
}
