//! Random runs in which tasks change tests on a base that may be red, with reviewers, people and crashes.

use fastrand::Rng;
use withy_run::Pause;
use withy_run::proof::{Allowance, TestChange, TestChangeKind, TestOutcome};

use super::world::{Change, Tree, World, index};
use crate::machine::*;

const TASKS: [&str; 4] = ["a", "b", "c", "d"];

/// What a task's first few attempts do.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    Breaks,
    Edits,
    Silences,
}

#[test]
fn no_change_to_a_test_and_no_new_failure_lands_without_the_word_that_it_needs() {
    let mut seen = [0; 3];
    for seed in 0..400 {
        let mut dice = Rng::with_seed(seed);
        let flaws = TASKS.map(|_| {
            (
                dice.choice([Flaw::None, Flaw::Breaks, Flaw::Edits, Flaw::Silences]).unwrap(),
                dice.u32(1..5),
            )
        });
        let having = move |tree: &Tree, flaw| {
            let has = |(task, change): &(&usize, &Change)| {
                flaws[**task].0 == flaw && change.attempt <= flaws[**task].1
            };
            Vec::from_iter(tree.iter().filter(has).map(|(task, _)| *task))
        };
        let is_base_red = dice.bool();
        let mut world = World::new("check = 'c'", &TASKS.map(|id| (id, "prompt = 'p'")));
        world.is_green =
            Box::new(move |tree| !is_base_red && having(tree, Flaw::Breaks).is_empty());
        world.tests = Box::new(move |tree| {
            let outcome = |fails| if fails { TestOutcome::Failed } else { TestOutcome::Passed };
            let is_broken = !having(tree, Flaw::Breaks).is_empty();
            [("old".to_owned(), outcome(is_base_red)), ("other".to_owned(), outcome(is_broken))]
                .into_iter()
                .collect()
        });
        world.finds = Box::new(move |tree| {
            let found = |flaw| {
                having(tree, flaw)
                    .into_iter()
                    .map(move |task| (index(task), vec![change(task, flaw)]))
            };
            found(Flaw::Edits).chain(found(Flaw::Silences)).collect()
        });

        let was_accepted = drive(&mut world, &mut dice);

        let head = world.tree(world.run.train.head()).clone();
        assert_eq!(having(&head, Flaw::Breaks), [0; 0], "seed {seed}");
        assert!(head.is_empty() || !is_base_red || was_accepted, "seed {seed}");
        assert_eq!(world.run.train.head_passed(), !is_base_red, "seed {seed}");
        for (task, _) in flaws.iter().enumerate().filter(|(_, it)| it.0 == Flaw::None) {
            assert!(head.contains_key(&task), "seed {seed}: {:?}", world.statuses());
        }
        let leave = |task| {
            world
                .run
                .guard
                .landed()
                .iter()
                .find(|it| it.task == index(task))
                .map(|it| &it.allowance)
        };
        for task in having(&head, Flaw::Edits) {
            assert!(matches!(leave(task), Some(Allowance::Reviewer { .. })), "seed {seed}");
            seen[0] += 1;
        }
        for task in having(&head, Flaw::Silences) {
            assert!(matches!(leave(task), Some(Allowance::Person { .. })), "seed {seed}");
            seen[1] += 1;
        }
        seen[2] += u32::from(was_accepted);
    }
    assert!(seen.iter().all(|count| *count > 10), "{seen:?}");
}

/// Takes a run to its end, and says whether known failures were accepted on the way.
fn drive(world: &mut World, dice: &mut Rng) -> bool {
    let (mut was_accepted, mut crashes) = (false, 2);
    for _ in 0..5000 {
        let request = world.run.guard.requests().next().map(|(_, id, _)| id.clone());
        let pause = world.run.reason.as_ref().and_then(|reason| reason.pause()).cloned();
        world.run.is_attended = dice.bool();
        if world.run.status.has_ended() {
            return was_accepted;
        } else if let Some(id) = request.filter(|_| dice.u8(..4) == 0) {
            let answer =
                Answer { is_approved: dice.bool(), by: "ada".to_owned(), reason: String::new() };
            world.step(Input::Answered { id, answer, for_run: false });
        } else if world.run.status == RunStatus::Paused {
            if matches!(pause, Some(Pause::KnownFailures { .. })) {
                was_accepted = true;
                world.step(Input::AcceptKnownFailures);
            }
            world.pending.clear();
            world.step(Input::Go);
        } else if crashes > 0 && dice.u8(..40) == 0 {
            crashes -= 1;
            world.crash();
        } else {
            assert!(!world.pending.is_empty(), "the run is stuck at {:?}", world.statuses());
            let position = dice.usize(..world.pending.len());
            match world.pending[position] {
                Effect::Launch(lease) if is_review(world, lease) && dice.bool() => {
                    world.pending.remove(position);
                    let outcome =
                        Outcome::Attempted(Attempt { is_refusal: true, ..Attempt::default() });
                    world.step(Input::LeaseOver { lease, outcome });
                }
                _ => world.answer(position),
            }
        }
    }
    panic!("the run does not end: {:?}", world.statuses());
}

fn is_review(world: &World, lease: Lease) -> bool {
    world.run.leases.attempted(lease).is_some_and(|task| world.run.tasks[task].is_helper())
}

fn change(task: usize, flaw: Flaw) -> TestChange {
    let needs_person = flaw == Flaw::Silences;
    TestChange {
        kind: if needs_person { TestChangeKind::Skipped } else { TestChangeKind::Edited },
        name: format!("test of {task}"),
        files: Vec::new(),
        needs_person,
        digest: String::new(),
    }
}
