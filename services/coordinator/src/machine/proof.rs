//! What is learned about a head once all work has ended: how its new tests do on the base, and its last review.

use withy_git::ObjectId;
use withy_run::proof::{LastReview, NewTest};
use withy_run::{Duty, TaskStatus};

use super::event::{Event, Purpose};
use super::graph::Graph;
use super::ids::TaskIndex;

/// Both fields are cleared when the head moves.
#[derive(Debug, Default)]
pub struct HeadProof {
    new_tests: Option<Vec<NewTest>>,
    reviewer: Option<TaskIndex>,
}

impl HeadProof {
    pub fn new_tests(&self) -> Option<&[NewTest]> {
        self.new_tests.as_deref()
    }

    pub fn reviewer(&self) -> Option<TaskIndex> {
        self.reviewer
    }

    /// The last reviewer's verdict, once it has given one.
    pub fn review(&self, tasks: &Graph) -> Option<LastReview> {
        let state = Some(&tasks[self.reviewer?]).filter(|it| it.status == TaskStatus::Unchanged)?;
        Some(LastReview {
            is_complete: state.report.failure().is_none(),
            reason: state.report.summary().to_owned(),
            title: state.report.subject().map(str::to_owned),
            description: state.report.description().map(str::to_owned),
        })
    }

    /// The last reviewer, if it has found something missing.
    pub(super) fn objector(&self, tasks: &Graph) -> Option<TaskIndex> {
        self.review(tasks).filter(|review| !review.is_complete).and(self.reviewer)
    }

    pub(super) fn apply(&mut self, event: &Event, tasks: &Graph, head: &ObjectId) {
        match event {
            Event::Landed { .. } => *self = Self::default(),
            Event::Proved { head: own, tests } if own == head => {
                self.new_tests = Some(tests.clone())
            }
            Event::JobOpened { purpose: Purpose::Attempt(task), .. }
                if tasks[*task].duty == Duty::LastReviewer =>
            {
                self.reviewer = Some(*task);
            }
            _ => {}
        }
    }
}
