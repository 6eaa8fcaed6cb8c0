//! Tasks' changes to protected tests: those found, those waiting for a decision, and those allowed.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use withy_git::ObjectId;
use withy_run::proof::{Allowance, TestChange};

use super::event::Event;
use super::ids::{RequestId, TaskIndex};
use super::work::Work;

/// Changes to tests, by the task that is responsible for them.
pub type Findings = BTreeMap<TaskIndex, Vec<TestChange>>;

#[derive(Debug, Default)]
pub struct Guard {
    /// The findings for each candidate on this head, by its tree.
    findings: HashMap<ObjectId, Findings>,
    questions: BTreeMap<TaskIndex, TestQuestion>,
    requests_made: u32,
    allowed: Vec<Allowed>,
    landed: Vec<Allowed>,
    /// The tasks that have landed, in the order of their commits.
    order: Vec<TaskIndex>,
    /// Until when the run waits for each request that a person can see. It is not stored.
    waits: BTreeMap<TaskIndex, SystemTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TestQuestion {
    pub changes: Vec<TestChange>,
    /// Set if the question is for a person. Unlike a tool call's request, it survives a pause.
    pub request: Option<RequestId>,
}

#[derive(Clone, Debug)]
pub struct Allowed {
    pub task: TaskIndex,
    pub change: TestChange,
    pub allowance: Allowance,
}

impl Guard {
    pub fn question(&self, task: TaskIndex) -> Option<&TestQuestion> {
        self.questions.get(&task)
    }

    /// The questions that wait for a person.
    pub fn requests(&self) -> impl Iterator<Item = (TaskIndex, &RequestId, &[TestChange])> {
        let questions = self.questions.iter();
        questions.filter_map(|(task, it)| Some((*task, it.request.as_ref()?, &it.changes[..])))
    }

    pub fn asked_of(&self, id: &RequestId) -> Option<TaskIndex> {
        self.requests().find(|(_, own, _)| *own == id).map(|(task, ..)| task)
    }

    /// The changes that are in the head.
    pub fn landed(&self) -> &[Allowed] {
        &self.landed
    }

    pub fn landed_tasks(&self) -> &[TaskIndex] {
        &self.order
    }

    /// The changes that nobody has allowed yet in a candidate of `tasks`. `None` if the guard has not examined it.
    pub(super) fn open_findings(&self, tree: &ObjectId, tasks: &[TaskIndex]) -> Option<Findings> {
        // Ignore findings that name other tasks, which may have produced the same tree.
        let found =
            self.findings.get(tree).filter(|it| it.keys().all(|task| tasks.contains(task)))?;
        let open = found.iter().map(|(&task, changes)| {
            let is_open = |change: &&TestChange| {
                self.allowance_for(task, change).is_none()
                    && !self.landed.iter().any(|it| change.is_loss() && it.change.covers(change))
            };
            (task, Vec::from_iter(changes.iter().filter(is_open).cloned()))
        });
        Some(open.filter(|(_, changes)| !changes.is_empty()).collect())
    }

    pub(super) fn next_request(&self) -> u32 {
        self.requests_made + 1
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.waits.is_empty()
    }

    pub fn waits_until(&self, task: TaskIndex) -> Option<SystemTime> {
        self.waits.get(&task).copied()
    }

    pub(super) fn wait(&mut self, task: TaskIndex, until: SystemTime) {
        self.waits.insert(task, until);
    }

    pub(super) fn stop_waiting(&mut self, task: TaskIndex) {
        self.waits.remove(&task);
    }

    /// `head` is the one before the event.
    pub(super) fn apply(&mut self, event: &Event, head: &ObjectId) {
        match event {
            Event::Guarded { tree, findings } => {
                self.findings.insert(tree.clone(), findings.clone());
            }
            Event::Questioned { task, question } => {
                self.requests_made += u32::from(question.request.is_some());
                self.questions.insert(*task, question.clone());
            }
            Event::Allowed { task, allowance } => {
                let changes = self.close(*task).into_iter();
                let allow = |change| Allowed { task: *task, change, allowance: allowance.clone() };
                self.allowed.extend(changes.map(allow));
            }
            Event::SentBack { task, .. } => drop(self.close(*task)),
            Event::TaskMoved { task, status, .. } if status.has_ended() => drop(self.close(*task)),
            Event::RunMoved { .. } => self.waits.clear(),
            Event::Landed { tree, work, .. } => {
                let found = tree.as_ref().and_then(|tree| self.findings.remove(tree));
                for (task, changes) in found.unwrap_or_default() {
                    let allowed =
                        changes.iter().filter_map(|it| self.allowance_for(task, it).cloned());
                    self.landed.extend(Vec::from_iter(allowed));
                }
                self.findings.clear();
                let by_start: HashMap<_, _> = work.iter().map(|it| (&it.1.start, it)).collect();
                let next = |(_, work): &(_, &Work)| by_start.get(&work.commit).copied();
                let commits = std::iter::successors(by_start.get(head).copied(), next);
                self.order.extend(commits.take(work.len()).map(|(task, _)| *task));
            }
            _ => {}
        }
    }

    fn close(&mut self, task: TaskIndex) -> Vec<TestChange> {
        self.stop_waiting(task);
        self.questions.remove(&task).map(|it| it.changes).unwrap_or_default()
    }

    fn allowance_for(&self, task: TaskIndex, change: &TestChange) -> Option<&Allowed> {
        self.allowed.iter().rfind(|it| it.task == task && it.change.covers(change))
    }
}
