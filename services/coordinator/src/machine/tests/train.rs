use super::world::{Tree, World};
use crate::machine::TaskStatus::*;
use crate::machine::{Effect, Event, Remedy, TaskIndex};

const AGENT: &str = "prompt = 'Go.'";

fn together(tree: &Tree, group: &[usize]) -> bool {
    group.iter().all(|task| tree.contains_key(task))
        || !group.iter().any(|task| tree.contains_key(task))
}

fn sent_back(world: &World) -> Vec<(usize, Remedy)> {
    let pick = |event: &Event| match event {
        Event::SentBack { task, remedy, .. } => Some((task.0 as usize, *remedy)),
        _ => None,
    };
    world.events.iter().filter_map(pick).collect()
}

#[test]
fn one_bad_task_among_many_costs_a_logarithm_of_checks() {
    let ids: Vec<_> = (0..64).map(|n| format!("t{n}")).collect();
    let tasks: Vec<_> = ids.iter().map(|id| (id.as_str(), "")).collect();
    for bad in [0, 1, 37, 63] {
        let mut world = World::new("check = 'test'\nparallel = 64", &tasks);
        world.is_green = Box::new(move |tree| !tree.contains_key(&bad));
        world.settle();
        assert_eq!((world.run.tasks.count(Merged), world.statuses()[bad]), (63, CheckFailed));
        assert!(world.checked.len() <= 2 * 6 + 3, "{} checks", world.checked.len());
    }
}

#[test]
fn a_red_base_turns_green_with_several_tasks_one_at_a_time() {
    let mut world = World::new(
        "check = 'test'\nparallel = 1",
        &[("a", AGENT), ("b", AGENT), ("c", "after = ['a']")],
    );
    world.is_green = Box::new(|tree| tree.len() == 3);
    world.settle();
    assert_eq!((world.statuses(), sent_back(&world)), (vec![Merged; 3], vec![]));
    assert!(world.run.warnings[0].to_string().starts_with("the base is red"));
}

#[test]
fn two_bad_tasks_do_not_sink_a_pair_that_passes_together() {
    let mut world =
        World::new("check = 'test'", &[("api", ""), ("bad", ""), ("worse", ""), ("web", "")]);
    world.is_green = Box::new(|tree| {
        together(tree, &[0, 3]) && !tree.contains_key(&1) && !tree.contains_key(&2)
    });
    world.settle();
    assert_eq!(world.statuses(), [Merged, CheckFailed, CheckFailed, Merged]);
}

#[test]
fn the_task_that_the_output_names_is_sent_back_and_else_all_of_them_at_once() {
    for (output, asked) in [("error in src/file-0.", vec![0]), ("error in file-01", vec![2, 1, 0])]
    {
        let mut world = World::new("check = 'test'", &[("a", AGENT), ("b", AGENT), ("c", AGENT)]);
        world.is_green = Box::new(|tree| {
            together(tree, &[0, 1, 2]) && tree.get(&0).is_none_or(|change| change.attempt > 1)
        });
        world.output = output;
        world.settle();
        assert_eq!(world.statuses(), [Merged; 3]);
        assert_eq!(sent_back(&world).iter().map(|(task, _)| *task).collect::<Vec<_>>(), asked);
    }
}

fn crowd(count: usize, table: &str, settings: &str) -> World {
    let ids: Vec<_> = (0..count).map(|n| format!("t{n}")).collect();
    let tasks: Vec<_> = ids.iter().map(|id| (id.as_str(), table)).collect();
    World::new(&format!("check = 'test'\n{settings}"), &tasks)
}

#[test]
fn work_that_passes_only_together_waits_for_one_check() {
    for count in [3, 12] {
        let mut world = crowd(count, AGENT, "");
        world.is_green = Box::new(move |tree| together(tree, &Vec::from_iter(0..count)));
        assert_eq!((world.settle_slowly(), world.run.tasks.count(Merged)), (1, count));
    }
}

#[test]
fn slips_that_the_output_names_are_mended_in_one_round() {
    let mut world = crowd(8, AGENT, "");
    world.is_green = Box::new(|tree| tree.values().all(|change| change.attempt > 1));
    world.output = "file-0 file-1 file-2 file-3 file-4 file-5 file-6 file-7";
    assert_eq!((world.settle_slowly(), world.run.tasks.count(Merged)), (2, 8));
}

#[test]
fn hopeless_agents_cost_four_checks_each_at_most_whether_or_not_the_output_names_them() {
    for (output, room) in [("", 1), ("", 4), ("file-0 file-1 file-2 file-3", 4)] {
        let mut world = crowd(12, AGENT, "parallel = 12");
        (world.is_green, world.output, world.room) = (Box::new(Tree::is_empty), output, room);
        world.settle_slowly();
        assert_eq!(world.statuses(), [CheckFailed; 12]);
        assert!(world.checks_begun() <= 48, "{} checks", world.checks_begun());
    }
}

#[test]
fn four_checks_side_by_side_find_one_bad_task_of_sixteen_in_three_check_times() {
    for bad in [0, 6, 15] {
        let mut world = crowd(16, "", "");
        (world.is_green, world.room) = (Box::new(move |tree: &Tree| !tree.contains_key(&bad)), 4);
        assert_eq!((world.settle_slowly(), world.run.tasks.count(Merged)), (3, 15));
    }
}

#[test]
fn a_bad_task_does_not_keep_those_that_arrive_later_from_landing() {
    let mut world = crowd(20, "", "parallel = 1");
    world.is_green = Box::new(|tree| !tree.contains_key(&0));
    while world.statuses()[19] == Pending {
        // Checks are quick here, and tasks slow.
        let is_task = |effect: &Effect| matches!(effect, Effect::Launch(lease) if world.run.leases.attempted(*lease).is_some());
        world.answer(world.pending.iter().position(|effect| !is_task(effect)).unwrap_or(0));
    }
    assert!(world.run.tasks.count(Merged) >= 16, "{:?}", world.statuses());
}

#[test]
fn a_conflict_that_a_driver_resolves_costs_no_repair() {
    let mut world = World::new("limits.repairs = 0", &[("a", AGENT), ("b", AGENT)]);
    (world.rivals, world.resolvable) = (vec![[0, 1]], [1].into());
    world.settle();
    assert_eq!(
        (world.statuses(), sent_back(&world)),
        (vec![Merged; 2], vec![(1, Remedy::Resolve)])
    );
    assert_eq!(world.run.tasks[TaskIndex(1)].attempts, 1);
}

#[test]
fn held_tasks_that_conflict_with_each_other_are_mended_together() {
    let mut world = World::new("check = 'test'", &[("a", AGENT), ("b", AGENT)]);
    world.rivals = vec![[0, 1]];
    world.is_green = Box::new(|tree| together(tree, &[0, 1]));
    world.settle();
    assert_eq!(
        (world.statuses(), sent_back(&world)),
        (vec![Merged; 2], vec![(1, Remedy::Resolve), (1, Remedy::Rebase)])
    );
}

#[test]
fn a_flake_is_retried_and_reported() {
    let mut world = World::new("check = 'test'\ncheck_retries = 2", &[("a", "")]);
    let runs = std::cell::Cell::new(0);
    world.is_green = Box::new(move |_| runs.replace(runs.get() + 1) > 0);
    world.settle();
    assert_eq!((world.statuses(), world.checked.len()), (vec![Merged], 2));
    assert!(world.run.warnings[0].to_string().contains("flaky"));
}
