//! A task as its run's events leave it.

use std::sync::Arc;
use std::time::SystemTime;

use withy_git::{FileChange, ObjectId};
use withy_run::{Budget, Task};

use super::tally::Tally;
use super::{Duty, Fault, Remedy, TaskStatus, Usage, Work};
use crate::firewall::Report;

#[derive(Clone, Debug, PartialEq)]
pub struct TaskState {
    pub planned: Arc<Task>,
    pub duty: Duty,
    /// The reviewers and sub-agents that have served it, in that order.
    pub helpers: Vec<usize>,
    /// The number of its agent's last reply that had questions, and the sub-agents that got them.
    pub asked: Option<(u64, Vec<usize>)>,
    /// The tasks that the supervisor has put in its place.
    pub replaced_by: Vec<usize>,
    /// What the supervisor has said each time that it had the task tried again, by the number of the retry.
    pub instructions: Vec<(u32, String)>,
    /// Whether the supervisor has been told that it did not land.
    pub(super) is_raised: bool,
    /// What it and all its helpers have spent, which is what its budget bounds.
    pub spent: Usage,
    pub status: TaskStatus,
    pub reason: Option<String>,
    pub report: Report,
    pub work: Option<Work>,
    /// What was noticed beside the report.
    pub notes: Vec<String>,
    /// The output of the last red check that had its work in it.
    pub check_output: Option<String>,
    pub attempts: u32,
    /// How many repairs it has used.
    pub repairs: u32,
    /// The same, over all of its retries.
    pub all_repairs: u32,
    /// The notes that its agent would have remembered, and the ids of those that were of use to it.
    pub proposed: Vec<String>,
    /// Whether its agent, or a helper of its, has read outside content.
    pub has_read_outside: bool,
    /// How often the user or the supervisor has had it tried again.
    pub retries: u32,
    /// All that the user has said to its agent, oldest first.
    pub user_messages: Vec<String>,
    /// How many of those there were when its latest review began.
    pub(super) heard: usize,
    /// From when it is sent back until its new work is held or has ended.
    pub sent_back: Option<SentBack>,
    /// The tasks that were held, and in its tree, when its latest job began.
    pub beside: Vec<usize>,
    pub turns: u32,
    pub tally: Tally,
    pub usage: Usage,
    pub budget: Budget,
    pub started: Option<SystemTime>,
    pub stopped: Option<SystemTime>,
    /// What is being done for it now. It is not stored.
    pub activity: Option<String>,
    /// The run's revision when the task last changed.
    pub revision: u64,
    /// The run's revision when its work last arrived, which orders the train.
    pub(super) arrival: u64,
    /// The head on which a worker last tried to resolve its conflicts.
    pub(super) resolved_on: Option<ObjectId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SentBack {
    pub fault: Fault,
    pub remedy: Remedy,
    /// The held tasks whose work it is to be mended beside.
    pub(super) beside: Vec<usize>,
    /// The work to merge into its new start. It has no conflict markers.
    pub work: Option<Work>,
}

impl TaskState {
    pub(super) fn new(planned: Arc<Task>, duty: Duty) -> Self {
        Self {
            budget: planned.budget,
            planned,
            duty,
            helpers: Vec::new(),
            asked: None,
            replaced_by: Vec::new(),
            instructions: Vec::new(),
            is_raised: false,
            spent: Usage::default(),
            status: TaskStatus::Pending,
            reason: None,
            report: Report::default(),
            work: None,
            notes: Vec::new(),
            check_output: None,
            attempts: 0,
            repairs: 0,
            all_repairs: 0,
            proposed: Vec::new(),
            has_read_outside: false,
            retries: 0,
            user_messages: Vec::new(),
            heard: 0,
            sent_back: None,
            beside: Vec::new(),
            turns: 0,
            tally: Tally::default(),
            usage: Usage::default(),
            started: None,
            stopped: None,
            activity: None,
            revision: 0,
            arrival: 0,
            resolved_on: None,
        }
    }

    /// What the supervisor said, if that is why the task has just come back.
    pub fn new_instructions(&self) -> Option<&str> {
        let (retry, text) = self.instructions.last()?;
        (*retry == self.retries && self.repairs == 0).then_some(text)
    }

    /// What the task changed, according to git.
    pub fn files(&self) -> &[FileChange] {
        self.work.as_ref().map_or(&[], |work| &work.files)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.report.warnings().iter().chain(&self.notes)
    }
}
