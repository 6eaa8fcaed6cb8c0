//! What events do to tasks.

use std::sync::Arc;
use std::time::SystemTime;

use withy_git::ObjectId;
use withy_run::{Duty, Reason, Task, TaskStatus};

use super::{Graph, SentBack, TaskState};
use crate::machine::event::{Event, Purpose};
use crate::machine::ids::TaskIndex;
use crate::machine::tool_call::Ruling;

impl Graph {
    pub(in crate::machine) fn new(tasks: &[Task]) -> Self {
        let mut graph = Self::default();
        graph.enlist(&Vec::from_iter(tasks.iter().cloned().map(Arc::new)), Duty::Work, None);
        graph
    }

    /// The tasks that change are marked with `revision`.
    pub(in crate::machine) fn apply(
        &mut self,
        event: &Event,
        at: SystemTime,
        revision: u64,
        head: &ObjectId,
    ) {
        self.revision = revision;
        match event {
            Event::TaskMoved { task, status, reason } => {
                self.move_task(*task, *status, reason.clone(), at);
                if *status == TaskStatus::Held || status.has_ended() {
                    let state = self.change(*task);
                    (state.sent_back, state.integration) = (None, None);
                }
                if status.has_ended() && !status.has_succeeded() {
                    for other in &mut self.tasks {
                        if other.integrated.extract_if(.., |part| part == task).count() > 0 {
                            if other.lost_part.is_none() {
                                other.lost_parts.push(*task);
                            }
                            other.lost_part = Some(*task);
                        }
                    }
                }
            }
            Event::JobOpened { purpose, beside, snapshot, .. } => {
                if let Some(task) = purpose.task() {
                    let task = self.change(task);
                    task.attempts += u32::from(matches!(purpose, Purpose::Attempt(_)));
                    task.beside = beside.clone();
                    if snapshot.is_none() && matches!(purpose, Purpose::Attempt(_)) {
                        task.start_revision = revision;
                        task.lost_part = None;
                        // Requested work that did not merge into the task's start does not count as integrated.
                        let asked =
                            Vec::from_iter(task.integration.iter().flat_map(|it| it.with.clone()));
                        task.integrated
                            .retain(|part| beside.contains(part) || !asked.contains(part));
                    }
                }
            }
            Event::Integrating { task, integration } => {
                let unlanded = Vec::from_iter(
                    integration.with.iter().filter(|&&it| self[it].status.is_waiting()),
                );
                let task = self.change(*task);
                task.integrated.retain(|part| !unlanded.contains(&part));
                task.integrated.extend(unlanded);
                task.integration = Some(integration.clone());
            }
            Event::Repaired { task, is_unchanged, diagnosis } => {
                self.change(*task).answer(*is_unchanged, diagnosis.clone())
            }
            Event::Replied(task) => self.change(*task).turns += 1,
            Event::Charged { task, usage, .. } => {
                self.change(*task).usage += *usage;
                self.state(self.root(*task)).spent += *usage;
            }
            Event::Budgeted { task: Some(task), budget } => self.change(*task).budget = *budget,
            Event::Reported { task, report, work } => {
                let task = self.change(*task);
                task.report = report.clone();
                task.work = work.clone();
                task.arrival = revision;
            }
            Event::SentBack { task, fault, remedy, beside } => {
                let sent_back = SentBack {
                    fault: fault.clone(),
                    remedy: *remedy,
                    beside: beside.clone(),
                    work: None,
                };
                self.change(*task).send_back(sent_back, head);
            }
            Event::Checked { candidate, verdict } if let Some(red) = verdict.red() => {
                for &task in &candidate.tasks {
                    self.change(task).check_output = Some(red.output.clone());
                }
            }
            Event::Landed { work, .. } => {
                for (&task, work) in work {
                    let task = self.change(task);
                    (task.work, task.landing_revision) = (Some(work.clone()), revision);
                }
            }
            Event::Warned { task: Some(task), warning } => {
                self.change(*task).warnings.push(warning.clone());
            }
            Event::Steered { task, text } => self.state(*task).user_messages.push(text.clone()),
            Event::Retried(task) => self.reopen(*task, at),
            Event::Reinstructed { task, text } => {
                self.reopen(*task, at);
                let task = self.state(*task);
                task.instructions.push((task.retries, text.clone()));
            }
            Event::Enlisted { tasks, duty, parent } => self.enlist(tasks, *duty, *parent),
            Event::Noted { task, text } => self.state(*task).proposed.push(text.clone()),
            Event::Exposed(task) => {
                self.state(*task).has_read_outside = true;
                self.has_exposure = true;
            }
            Event::Woken(tasks) => tasks.iter().for_each(|&task| self.state(task).is_raised = true),
            Event::Replaced { task, by } => self.change(*task).replaced_by = by.clone(),
            Event::Delegated { task, turn, children } => {
                self.state(*task).asked = Some((*turn, children.clone()));
            }
            Event::Briefed { task, tokens } => self.state(*task).tally.brief_tokens += tokens,
            Event::ToolDecided { task, ruling } => {
                let tally = &mut self.state(*task).tally;
                match ruling {
                    Ruling::Allowed => tally.allowed += 1,
                    Ruling::Approved => tally.approved += 1,
                    Ruling::Denied | Ruling::Blocked => tally.denied += 1,
                    Ruling::Invalid => {}
                }
            }
            _ => {}
        }
    }

    pub(in crate::machine) fn show(&mut self, tasks: &[TaskIndex], activity: &str, revision: u64) {
        self.revision = revision;
        tasks.iter().for_each(|&task| self.change(task).activity = Some(activity.to_owned()));
    }

    fn move_task(
        &mut self,
        task: TaskIndex,
        status: TaskStatus,
        reason: Option<Reason>,
        at: SystemTime,
    ) {
        let before = self[task].status;
        self.by_status.entry(before).or_default().remove(&task);
        self.by_status.entry(status).or_default().insert(task);
        let task = self.change(task);
        if status == TaskStatus::Running {
            task.started.get_or_insert(at);
            task.stopped = None;
        } else if before == TaskStatus::Running {
            task.stopped = Some(at);
        }
        task.status = status;
        task.reason = reason;
        task.activity = None;
    }

    fn reopen(&mut self, task: TaskIndex, at: SystemTime) {
        self.change(task).reopen();
        self.move_task(task, TaskStatus::Pending, None, at);
    }

    /// Adds tasks, or gives those that are there a new definition.
    fn enlist(&mut self, tasks: &[Arc<Task>], duty: Duty, parent: Option<TaskIndex>) {
        let placed = Vec::from_iter(tasks.iter().map(|it| self.place(it.clone(), duty, parent)));
        for (task, planned) in placed.into_iter().zip(tasks) {
            let after =
                Vec::from_iter(planned.after.iter().filter_map(|id| self.find(id.as_str())));
            for earlier in std::mem::replace(&mut self.state(task).after, after.clone()) {
                self.state(earlier).before.retain(|later| *later != task);
            }
            after.into_iter().for_each(|earlier| self.state(earlier).before.push(task));
        }
    }

    fn place(&mut self, planned: Arc<Task>, duty: Duty, parent: Option<TaskIndex>) -> TaskIndex {
        if let Some(task) = self.find(planned.id.as_str()) {
            self.change(task).planned = planned;
            return task;
        }
        let task = self.next_index();
        self.positions.insert(planned.id.as_str().to_ascii_lowercase(), task);
        self.by_status.entry(TaskStatus::Pending).or_default().insert(task);
        self.tasks.push(TaskState::new(planned, duty, parent));
        self.change(task);
        if let Some(parent) = parent {
            // A recalled agent continues from its old transcript, which already has these messages.
            if duty == Duty::Work {
                self.state(task).user_messages = self[parent].user_messages.clone();
            }
            let parent = self.state(parent);
            parent.helpers.push(task);
            if duty == Duty::Reviewer {
                parent.heard = parent.user_messages.len();
            }
        }
        task
    }

    /// Borrows a task for a change that viewers see, and marks it with the current revision.
    fn change(&mut self, task: TaskIndex) -> &mut TaskState {
        let revision = self.revision;
        let task = self.state(task);
        task.revision = revision;
        task
    }

    fn state(&mut self, task: TaskIndex) -> &mut TaskState {
        &mut self.tasks[task.0 as usize]
    }
}
