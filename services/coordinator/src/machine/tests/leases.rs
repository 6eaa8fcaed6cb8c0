use super::world::{World, stopped};
use crate::machine::TaskStatus::*;
use crate::machine::{Input, RunStatus, TaskIndex};

#[test]
fn a_result_under_an_old_epoch_is_refused() {
    let mut world = World::new("", &[("a", "")]);
    let old = world.take_lease(0);
    let outcome = world.outcome(old);
    world.step(Input::LeaseOver { lease: old, outcome: stopped() });
    let records = world.journal.len();

    world.step(Input::LeaseOver { lease: old, outcome });

    assert_eq!((world.journal.len(), world.statuses()), (records, vec![Running]));
    assert_eq!(world.take_lease(0).epoch, old.epoch + 1);
}

#[test]
fn a_job_that_loses_three_workers_fails() {
    let mut world = World::new("", &[("a", "")]);
    for _ in 0..3 {
        let lease = world.take_lease(0);
        world.step(Input::LeaseOver { lease, outcome: stopped() });
    }
    assert_eq!((world.run.status, world.statuses()), (RunStatus::Failed, vec![Failed]));
}

#[test]
fn a_paused_run_starts_nothing_until_it_goes_on() {
    let mut world = World::new("parallel = 1", &[("a", ""), ("b", "")]);
    world.take_lease(0);
    world.step(Input::Pause(withy_run::Pause::Asked));
    world.settle();
    assert_eq!((world.run.status, world.statuses()), (RunStatus::Paused, vec![Paused, Pending]));

    world.step(Input::Go);
    world.settle();
    assert_eq!(
        (world.run.status, world.run.tasks[TaskIndex(0)].attempts),
        (RunStatus::Succeeded, 1)
    );
}

#[test]
fn the_journal_alone_finishes_a_run_that_crashed_at_any_step() {
    let start =
        || World::new("check = 'test'", &[("a", ""), ("b", ""), ("c", "after = ['a', 'b']")]);
    for steps in 0.. {
        let mut world = start();
        for _ in 0..steps {
            world.answer(0);
        }
        if world.pending.is_empty() {
            assert!(steps > 5);
            break;
        }
        world.crash();
        assert_eq!(world.run.status, RunStatus::Paused);
        world.step(Input::Go);
        world.settle();
        assert_eq!((world.statuses(), world.run.train.head_passed()), (vec![Merged; 3], true));
        assert_eq!(world.tree(world.run.train.head()).len(), 3);
    }
}
