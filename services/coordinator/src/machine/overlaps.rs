//! Finds a conflict while its agents can still avoid it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use withy_git::{Changes, ObjectId};
use withy_run::TaskStatus;

use super::event::{Clash, Event};
use super::graph::Graph;
use super::ids::{JobId, TaskIndex};
use super::leases::Leases;

/// How many trial merges one snapshot may cause.
const MAX_RIVALS: usize = 8;

#[derive(Debug, Default)]
pub struct Overlaps {
    clashes: Vec<Clash>,
    /// The pairs of tasks in `clashes`.
    told: HashSet<[TaskIndex; 2]>,
    /// The tasks that have landed, in that order.
    landed: Vec<TaskIndex>,
    /// The length of `landed` when each job was opened.
    landed_before: BTreeMap<JobId, usize>,
    /// The paths that each running attempt has changed so far. It is not stored.
    touched: BTreeMap<JobId, BTreeSet<PathBuf>>,
}

/// Two tasks that have changed the same files.
#[derive(Debug, PartialEq)]
pub struct Overlap {
    pub head: ObjectId,
    pub task: TaskIndex,
    pub changes: Changes,
    pub rival: TaskIndex,
    /// `None` if the rival's changes have landed.
    pub rival_changes: Option<Changes>,
    pub files: Vec<PathBuf>,
}

/// Another task's changes. `changes` is `None` if they have landed.
struct Rival<'a> {
    task: TaskIndex,
    changes: Option<Changes>,
    paths: Vec<&'a PathBuf>,
}

impl Overlaps {
    pub fn clashes(&self) -> &[Clash] {
        &self.clashes
    }

    pub(super) fn has_told(&self, task: TaskIndex, rival: TaskIndex) -> bool {
        self.told.contains(&[task.min(rival), task.max(rival)])
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::JobOpened { job, .. } => _ = self.landed_before.insert(*job, self.landed.len()),
            Event::JobClosed(job) => {
                self.landed_before.remove(job);
                self.touched.remove(job);
            }
            Event::Landed { work, .. } => self.landed.extend(work.keys()),
            Event::Clashed(clash) => {
                self.told.insert(clash.tasks);
                self.clashes.push(clash.clone());
            }
            _ => {}
        }
    }

    /// Compares the `paths` of a task's new snapshot with everything that it will have to merge with. Only where they
    /// overlap is a trial merge worth its time.
    pub(super) fn look_ahead(
        &mut self,
        tasks: &Graph,
        leases: &Leases,
        head: &ObjectId,
        task: TaskIndex,
        paths: BTreeSet<PathBuf>,
    ) -> Vec<Overlap> {
        let job = leases.job_of(task).and_then(|job| Some((job.lease.job, job.changes()?)));
        let Some((job, changes)) = job else { return Vec::new() };
        let is_listening =
            |task: TaskIndex| tasks[task].is_agent() && tasks[task].status == TaskStatus::Running;
        let is_built_on = |task: TaskIndex, other| tasks[task].beside.contains(&other);
        let rivals = self.rivals(tasks, leases, job).filter(|&Rival { task: rival, .. }| {
            rival != task
                && !self.has_told(task, rival)
                && !is_built_on(task, rival)
                && !is_built_on(rival, task)
                && (is_listening(task) || is_listening(rival))
        });
        let found = rivals.filter_map(|rival| {
            let files: Vec<_> =
                rival.paths.into_iter().filter(|path| paths.contains(*path)).cloned().collect();
            (!files.is_empty()).then(|| Overlap {
                head: head.clone(),
                task,
                changes: changes.clone(),
                rival: rival.task,
                rival_changes: rival.changes,
                files,
            })
        });
        let found = found.take(MAX_RIVALS).collect();
        self.touched.insert(job, paths);
        found
    }

    /// Running attempts, work that waits in the train, and what has landed since `job` began.
    fn rivals<'a>(
        &'a self,
        tasks: &'a Graph,
        leases: &'a Leases,
        job: JobId,
    ) -> impl Iterator<Item = Rival<'a>> {
        let running = self.touched.iter().filter_map(|(job, paths)| {
            let job = leases.job(*job)?;
            let changes = Some(job.changes()?);
            Some(Rival { task: job.purpose.task()?, changes, paths: paths.iter().collect() })
        });
        let finished = move |task: TaskIndex, changes| Rival {
            task,
            changes,
            paths: tasks[task].files().iter().map(|file| &file.path).collect(),
        };
        let waiting =
            tasks.with_status(TaskStatus::Queued).chain(tasks.with_status(TaskStatus::Held));
        let waiting =
            waiting.map(move |task| finished(task, tasks[task].work.as_ref().map(Changes::from)));
        let landed = self.landed[self.landed_before[&job]..].iter();
        running.chain(waiting).chain(landed.map(move |&task| finished(task, None)))
    }
}
