//! Checks that tasks form a graph that can run. Nothing here recurses or is quadratic, as a chain may be long.

use std::collections::{BTreeMap, HashMap};

use crate::error::{PlanError, nearest};
use crate::{Task, TaskId};

/// How many tasks of a cycle its message names.
const NAMED_IN_CYCLE: usize = 20;

/// A mistake in the graph, with the entry to point at.
pub struct GraphError {
    pub error: PlanError,
    /// The position of the task.
    pub task: usize,
    /// The position in the task's `after`. `None` if the mistake is in the task's id.
    pub after: Option<usize>,
}

/// Checks that ids are unique, that each `after` names one of `tasks`, and that there is no cycle.
pub fn check_graph(tasks: &[Task]) -> Result<(), PlanError> {
    check(tasks).map(drop).map_err(|fault| fault.error)
}

/// Returns the position of each id.
pub(crate) fn check(tasks: &[Task]) -> Result<BTreeMap<TaskId, usize>, GraphError> {
    check_unique(tasks)?;
    let positions = positions(tasks);
    match find_cycle(&edges(tasks, &positions)?) {
        Some(cycle) => Err(cycle_fault(&cycle, tasks)),
        None => Ok(positions),
    }
}

pub(super) fn positions(tasks: &[Task]) -> BTreeMap<TaskId, usize> {
    tasks.iter().enumerate().map(|(position, task)| (task.id.clone(), position)).collect()
}

/// The positions of the tasks that each one comes after.
pub(super) fn edges(
    tasks: &[Task],
    positions: &BTreeMap<TaskId, usize>,
) -> Result<Vec<Vec<usize>>, GraphError> {
    (0..tasks.len()).map(|task| edges_of(task, tasks, positions)).collect()
}

/// Ids must differ by more than case: they name files and refs, and some file systems ignore case.
fn check_unique(tasks: &[Task]) -> Result<(), GraphError> {
    let mut seen = HashMap::new();
    for (task, Task { id, .. }) in tasks.iter().enumerate() {
        let cause = match seen.insert(id.as_str().to_ascii_lowercase(), id) {
            None => continue,
            Some(first) if first == id => format!("duplicate task id `{id}`"),
            Some(first) => format!("duplicate task id: `{first}` and `{id}` differ only in case"),
        };
        return Err(GraphError {
            error: PlanError::new(cause, "give each task an id of its own"),
            task,
            after: None,
        });
    }
    Ok(())
}

fn edges_of(
    task: usize,
    tasks: &[Task],
    positions: &BTreeMap<TaskId, usize>,
) -> Result<Vec<usize>, GraphError> {
    let Task { id, after, .. } = &tasks[task];
    let edge = |(entry, earlier): (usize, &TaskId)| {
        let error = match positions.get(earlier) {
            Some(&position) if position != task => return Ok(position),
            Some(_) => PlanError::new(
                format!("task `{id}` comes after itself, which is a cycle"),
                format!("remove `{id}` from its own `after`"),
            ),
            None => {
                let others = positions.keys().filter(|other| *other != id).map(TaskId::as_str);
                let remedy = match nearest(earlier.as_str(), others) {
                    Some(other) => format!("did you mean `{other}`?"),
                    None => "add that task, or remove it from `after`".to_owned(),
                };
                PlanError::new(
                    format!("task `{id}` comes after `{earlier}`, but no task has that id"),
                    remedy,
                )
            }
        };
        Err(GraphError { error, task, after: Some(entry) })
    };
    after.iter().enumerate().map(edge).collect()
}

/// A task on the search's path, and the entry of its `after` that is being followed.
struct Step {
    task: usize,
    entry: usize,
}

#[derive(Clone, Copy)]
enum Visit {
    NotYet,
    OnPath { depth: usize },
    Done,
}

/// A depth-first search that keeps its own stack.
fn find_cycle(edges: &[Vec<usize>]) -> Option<Vec<Step>> {
    let mut visits = vec![Visit::NotYet; edges.len()];
    let mut path = Vec::new();
    for start in 0..edges.len() {
        visits[start] = Visit::OnPath { depth: 0 };
        path.push(Step { task: start, entry: 0 });
        while let Some(step) = path.last_mut() {
            let Some(&next) = edges[step.task].get(step.entry) else {
                visits[step.task] = Visit::Done;
                path.pop();
                continue;
            };
            match visits[next] {
                Visit::Done => step.entry += 1,
                Visit::OnPath { depth } => return Some(path.split_off(depth)),
                Visit::NotYet => {
                    visits[next] = Visit::OnPath { depth: path.len() };
                    path.push(Step { task: next, entry: 0 });
                }
            }
        }
    }
    None
}

fn cycle_fault(cycle: &[Step], tasks: &[Task]) -> GraphError {
    let first = cycle.first().expect("a cycle has a task");
    let name = |step: &Step| format!("`{}`", tasks[step.task].id);
    let mut names: Vec<_> = cycle.iter().take(NAMED_IN_CYCLE).map(name).collect();
    if cycle.len() > NAMED_IN_CYCLE {
        names.push(format!("{} more", cycle.len() - NAMED_IN_CYCLE));
    }
    names.push(name(first));
    let error = PlanError::new(
        format!("tasks wait for each other in a cycle: {}", names.join(" after ")),
        "remove one of these tasks from another's `after`, to break the cycle",
    );
    GraphError { error, task: first.task, after: Some(first.entry) }
}
