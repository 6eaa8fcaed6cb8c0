//! When the supervisor works, and what becomes of its plans.

use std::time::SystemTime;

use withy_config::Draft;
use withy_run::Approver;

use super::amendment::Amendment;
use super::step::Step;
use super::{Duty, Event, Lease, Refusal, Run, RunStatus, TaskStatus};
use crate::text;

const NAME: &str = "supervisor";
const AWAITS_APPROVAL: &str = "its plan waits to be accepted";

#[derive(Debug, Default)]
pub struct Supervision {
    pub supervisor: Option<usize>,
    /// The plan that it has submitted, as TOML, until that has been dealt with.
    pub draft: Option<String>,
    /// How many times it has been woken, and over which tasks the last time.
    pub replans: u32,
    pub raised: Vec<usize>,
}

impl Step<'_> {
    pub(super) fn begin_planning(&mut self) {
        if self.run.spec.plan.planning().is_some() && self.run.supervision.supervisor.is_none() {
            self.call_supervisor();
        }
    }

    /// Wakes the supervisor if there is news for it, and says whether there was.
    pub(super) fn wake_supervisor(&mut self) -> bool {
        let tasks = self.run.unraised();
        if tasks.is_empty() {
            return false;
        }
        self.emit(Event::Woken(tasks));
        self.call_supervisor();
        true
    }

    /// A draft takes effect only when the supervisor has ended, so one that is submitted again after a crash counts once.
    pub(super) fn on_drafted(&mut self, lease: Lease, draft: String) {
        if self.attempted(lease).is_some_and(|task| self.run.tasks[task].duty == Duty::Supervisor) {
            self.emit(Event::Drafted(Some(draft)));
        }
    }

    pub(super) fn on_supervised(
        &mut self,
        supervisor: usize,
        is_refusal: bool,
        failure: Option<&str>,
    ) {
        let is_first = self.run.supervision.replans == 0;
        let approver =
            self.run.spec.plan.planning().filter(|_| is_first).map(|planning| planning.approver);
        let Some(draft) =
            self.run.supervision.draft.clone().filter(|_| !is_refusal && failure.is_none())
        else {
            self.emit(Event::Drafted(None));
            let said = text::one_line(
                failure.unwrap_or(self.run.tasks[supervisor].report.summary()),
                1000,
            );
            if is_first {
                return self.end_helper(supervisor, Some(&said));
            }
            self.warn(
                None,
                format!(
                    "the supervisor {}: {said}",
                    if failure.is_some() { "failed" } else { "gave up" }
                ),
            );
            return self.end_helper(supervisor, failure);
        };
        match approver {
            Some(Approver::Person) => {
                let reason = Some(AWAITS_APPROVAL.to_owned());
                self.emit(Event::TaskMoved {
                    task: supervisor,
                    status: TaskStatus::Paused,
                    reason,
                });
                self.pause(AWAITS_APPROVAL.to_owned());
            }
            Some(Approver::Nobody) => self.end_helper(supervisor, None),
            Some(Approver::Advance) | None => self.adopt(supervisor, &draft),
        }
    }

    /// Leaves the run paused, so that it goes on the way that any other does.
    pub(super) fn accept(&mut self, draft: &str) {
        if let (Ok(()), Some(supervisor)) =
            (self.run.may_accept(draft), self.run.supervision.supervisor)
        {
            self.adopt(supervisor, draft);
            let reason = Some("its plan was accepted, and has not begun".to_owned());
            self.emit(Event::RunMoved { status: RunStatus::Paused, reason });
        }
    }

    fn adopt(&mut self, supervisor: usize, draft: &str) {
        self.emit(Event::Drafted(None));
        match self.run.read_draft(draft) {
            Ok(amendment) => {
                self.end_helper(supervisor, None);
                self.amend(amendment);
            }
            // The user has had a task tried again since the draft was checked.
            Err(cause) => self
                .end_helper(supervisor, Some(&format!("its plan no longer fits the run: {cause}"))),
        }
    }

    fn call_supervisor(&mut self) {
        let supervisor = match self.run.supervision.supervisor {
            Some(supervisor) => {
                self.move_task(supervisor, TaskStatus::Pending);
                supervisor
            }
            None => {
                let plain = NAME.parse().ok().filter(|_| self.run.position(NAME).is_none());
                let id = plain.unwrap_or_else(|| self.run.free_id("withy", NAME));
                let Some(supervisor) = self.run.spec.plan.supervisor(id) else { return };
                self.enlist_helper(supervisor, Duty::Supervisor)
            }
        };
        self.queue_helper(supervisor, self.run.head.clone(), None);
    }
}

impl Run {
    /// The supervisor's plan, if it waits for a person or is all that the run was to make.
    pub fn offered_draft(&self) -> Option<&str> {
        let is_result = self.is_only_planning() && self.status == RunStatus::Succeeded;
        self.supervision.draft.as_deref().filter(|_| is_result || self.awaits_approval())
    }

    pub fn may_accept(&self, draft: &str) -> Result<(), Refusal> {
        if !self.awaits_approval() {
            return Err(Refusal::NoDraft(self.spec.id.to_string()));
        }
        self.read_draft(draft).map(drop).map_err(Refusal::BadDraft)
    }

    pub fn is_only_planning(&self) -> bool {
        self.spec.plan.planning().is_some_and(|planning| planning.approver == Approver::Nobody)
    }

    pub(super) fn awaits_approval(&self) -> bool {
        let is_done =
            |task: usize| self.tasks[task].status == TaskStatus::Paused && !self.has_open_job(task);
        self.supervision.draft.is_some() && self.supervision.supervisor.is_some_and(is_done)
    }

    /// The tasks that did not land and that the supervisor has not been told of, if it may still be woken.
    pub(super) fn unraised(&self) -> Vec<usize> {
        let supervisor = &self.spec.plan.settings().supervisor;
        let is_stopped =
            || self.with_status(TaskStatus::Cancelled).any(|task| !self.is_helper(task));
        if self.supervision.replans >= supervisor.replans
            || supervisor.model.is_none()
            || self.cancelling.is_some()
            || is_stopped()
        {
            return Vec::new();
        }
        let failed = self
            .by_status
            .iter()
            .filter(|(status, _)| status.is_failure())
            .flat_map(|(_, tasks)| tasks);
        let mut tasks: Vec<_> = failed
            .copied()
            .filter(|&task| !self.is_helper(task) && !self.tasks[task].is_raised)
            .collect();
        tasks.sort_unstable();
        tasks
    }

    pub(super) fn raise(&mut self, tasks: &[usize]) {
        tasks.iter().for_each(|&task| self.tasks[task].is_raised = true);
        (self.supervision.replans, self.supervision.raised) =
            (self.supervision.replans + 1, tasks.to_vec());
    }

    pub(super) fn reinstruct(&mut self, task: usize, text: String, at: SystemTime) {
        self.reopen(task, at);
        let state = &mut self.tasks[task];
        state.instructions.push((state.retries, text));
    }

    fn read_draft(&self, draft: &str) -> Result<Amendment, String> {
        self.amendment(&Draft::parse(draft).map_err(|error| error.to_string())?)
    }
}
