//! What the supervisor has been told, and the plan that it has submitted.

mod amendment;
mod inheritance;

pub use amendment::{Amendment, Planner};
use withy_run::{Duty, Plan};

use super::event::{Draft, Event};
use super::graph::Graph;
use super::ids::TaskIndex;

#[derive(Debug, Default)]
pub struct Supervision {
    supervisor: Option<TaskIndex>,
    draft: Option<Draft>,
    replans: u32,
    raised: Vec<TaskIndex>,
    /// The first task position after the supervisor's first wake-up. Tasks from there on come from a replan.
    first_replanned: Option<TaskIndex>,
}

impl Supervision {
    pub fn supervisor(&self) -> Option<TaskIndex> {
        self.supervisor
    }

    /// The plan that it has submitted, until that has been dealt with.
    pub fn draft(&self) -> Option<&Draft> {
        self.draft.as_ref()
    }

    /// How many times it has been woken.
    pub fn replans(&self) -> u32 {
        self.replans
    }

    /// The tasks that it was last woken to deal with, sorted.
    pub fn raised(&self) -> &[TaskIndex] {
        &self.raised
    }

    pub fn is_replanned(&self, task: TaskIndex) -> bool {
        self.first_replanned.is_some_and(|first| task >= first)
    }

    /// The failed tasks, and the last reviewer if it `objects`, that are new to the supervisor. Empty if it can't be woken.
    pub(super) fn news(
        &self,
        tasks: &Graph,
        plan: &Plan,
        objects: Option<TaskIndex>,
    ) -> Vec<TaskIndex> {
        let settings = &plan.settings().supervisor;
        if self.replans >= settings.replans
            || settings.model.is_none()
            || tasks.cancelled().is_some()
        {
            return Vec::new();
        }
        let mut news: Vec<_> =
            tasks.failed().chain(objects).filter(|&task| !tasks[task].is_raised).collect();
        news.sort_unstable();
        news
    }

    /// The event must already have been applied to `tasks`.
    pub(super) fn apply(&mut self, event: &Event, tasks: &Graph) {
        match event {
            Event::Enlisted { duty: Duty::Supervisor, .. } => self.supervisor = tasks.all().last(),
            Event::Drafted(draft) => self.draft = draft.clone(),
            Event::Woken(raised) => {
                self.replans += 1;
                self.first_replanned.get_or_insert(tasks.next_index());
                self.raised = raised.clone();
            }
            _ => {}
        }
    }
}
