use super::world::World;
use crate::machine::TaskStatus::*;
use crate::machine::{RunStatus, TaskIndex};

#[test]
fn no_more_than_parallel_tasks_run_at_once() {
    let mut world =
        World::new("parallel = 2", &[("a", ""), ("b", "after = ['a']"), ("c", ""), ("d", "")]);
    assert_eq!(world.statuses(), [Running, Pending, Running, Pending]);
    while !world.pending.is_empty() {
        world.answer(0);
        assert!(world.run.tasks.count(Running) <= 2);
    }
    assert_eq!((world.run.status, world.run.train.head_passed()), (RunStatus::Succeeded, false));
}

#[test]
fn what_comes_after_a_red_task_is_skipped() {
    let tasks = [
        ("good", ""),
        ("bad", ""),
        ("next", "after = ['bad', 'good']"),
        ("last", "after = ['next']"),
    ];
    let mut world = World::new("check = 'test'\nlimits.repairs = 0", &tasks);
    world.is_green = Box::new(|tree| !tree.contains_key(&1));
    world.settle();
    assert_eq!(world.statuses(), [Merged, CheckFailed, Skipped, Skipped]);
    assert_eq!((world.run.status, world.landed()), (RunStatus::Partial, vec![0]));
}

#[test]
fn work_outside_a_tasks_scope_never_reaches_the_train() {
    let mut world = World::new(
        "limits.repairs = 0",
        &[("in", "writes = ['file-0']"), ("out", "writes = ['docs/']")],
    );
    world.settle();
    assert_eq!(world.statuses(), [Merged, OutOfScope]);
    assert!(world.run.tasks[TaskIndex(1)].reason.as_ref().unwrap().to_string().contains("file-1"));
}
