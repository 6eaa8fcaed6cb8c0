//! A task's state, as built from its run's events.

use std::sync::Arc;
use std::time::SystemTime;

use withy_git::{FileChange, ObjectId};
use withy_run::{Budget, Cause, Duty, Reason, Task, TaskStatus, Usage, Warning};

use crate::machine::ids::TaskIndex;
use crate::machine::work::{Fault, Remedy, Work};
use crate::report::Report;

#[derive(Clone, Debug, PartialEq)]
pub struct TaskState {
    pub planned: Arc<Task>,
    pub duty: Duty,
    /// The task that a reviewer or a sub-agent serves.
    pub parent: Option<TaskIndex>,
    /// The tasks that it comes directly after, and those that come directly after it.
    pub after: Vec<TaskIndex>,
    pub before: Vec<TaskIndex>,
    /// The reviewers and sub-agents that have served it, in that order.
    pub helpers: Vec<TaskIndex>,
    /// The number of its agent's last reply that had questions, and the sub-agents that got them.
    pub asked: Option<(u64, Vec<TaskIndex>)>,
    /// The tasks that the supervisor has replaced it with.
    pub replaced_by: Vec<TaskIndex>,
    /// What the supervisor has said each time that it had the task tried again, by the number of the retry.
    pub instructions: Vec<(u32, String)>,
    /// Whether the supervisor has been told that it did not land.
    pub is_raised: bool,
    /// What it and all its helpers have spent, which is what its budget bounds.
    pub spent: Usage,
    pub status: TaskStatus,
    pub reason: Option<Reason>,
    pub report: Report,
    pub work: Option<Work>,
    /// Warnings other than those in its report.
    pub warnings: Vec<Warning>,
    /// The output of the last red check that had its work in it.
    pub check_output: Option<String>,
    pub attempts: u32,
    /// How many repairs it has used.
    pub repairs: u32,
    /// The same, over all of its retries.
    pub all_repairs: u32,
    /// The notes that its agent proposed for the memory, and the ids of the notes that it found useful.
    pub proposed: Vec<String>,
    /// Whether its agent, or a helper of its, has read outside content.
    pub has_read_outside: bool,
    /// How often the user or the supervisor has had it tried again.
    pub retries: u32,
    /// All that the user has said to its agent, oldest first.
    pub user_messages: Vec<String>,
    /// How many user messages there were when its latest review began.
    pub heard: usize,
    /// Set from when it is sent back until its new work is held or it has ended.
    pub sent_back: Option<SentBack>,
    /// Its work at each time that it was sent back for a failed check, or retried.
    pub reds: Vec<Work>,
    /// Whether it was first sent back or retried before it had any work.
    pub is_late: bool,
    /// The signature of the fault that its agent last answered with no change. It is not sent that fault again.
    pub answered: Option<u64>,
    /// Its agent's explanation of why a red check is not its fault.
    pub diagnosis: Option<String>,
    /// How many of its repairs were refunded, because its agent only blamed the failure on other work.
    pub refunds: u32,
    /// Set from when it asks for other tasks' work until its own work is held or sent back, or it has ended.
    pub integration: Option<Integration>,
    /// The unlanded tasks whose work it has integrated. It can land only with them.
    pub integrated: Vec<TaskIndex>,
    /// An integrated task that will never land. Set until the agent has been told.
    pub lost_part: Option<TaskIndex>,
    /// Every task that has been its `lost_part`.
    pub lost_parts: Vec<TaskIndex>,
    /// The run's revisions when its latest start was made, and when it landed.
    pub start_revision: u64,
    pub landing_revision: u64,
    /// The tasks that were held, and in its tree, when its latest job began.
    pub beside: Vec<TaskIndex>,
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
    pub arrival: u64,
    /// The head on which a worker last tried to resolve its conflicts.
    pub resolved_on: Option<ObjectId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SentBack {
    pub fault: Fault,
    pub remedy: Remedy,
    /// The held tasks whose work is in its tree during the repair.
    pub beside: Vec<TaskIndex>,
    /// The work to merge into its new start. It has no conflict markers.
    pub work: Option<Work>,
}

/// A new start for a running task, which includes the work that others have finished.
#[derive(Clone, Debug, PartialEq)]
pub struct Integration {
    /// The number of the reply that asked. An outside agent does not ask.
    pub turn: Option<u64>,
    /// How much of the transcript `work` reflects.
    pub entries: u64,
    pub with: Vec<TaskIndex>,
    pub work: Option<Work>,
}

/// What the firewall did for an agent: the briefs that went in, and what became of its tool calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub brief_tokens: u64,
    pub allowed: u64,
    pub approved: u64,
    pub denied: u64,
}

impl TaskState {
    pub(super) fn new(planned: Arc<Task>, duty: Duty, parent: Option<TaskIndex>) -> Self {
        Self {
            budget: planned.budget,
            planned,
            duty,
            parent,
            after: Vec::new(),
            before: Vec::new(),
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
            warnings: Vec::new(),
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
            reds: Vec::new(),
            is_late: false,
            answered: None,
            diagnosis: None,
            refunds: 0,
            integration: None,
            integrated: Vec::new(),
            lost_part: None,
            lost_parts: Vec::new(),
            start_revision: 0,
            landing_revision: 0,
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

    /// The supervisor's instructions, if they are why the task has just been retried.
    pub fn new_instructions(&self) -> Option<&str> {
        let (retry, text) = self.instructions.last()?;
        (*retry == self.retries && self.repairs == 0).then_some(text)
    }

    /// What the task changed, according to git.
    pub fn files(&self) -> &[FileChange] {
        self.work.as_ref().map_or(&[], |work| &work.files)
    }

    /// Its report's warnings, and then its own.
    pub fn all_warnings(&self) -> impl Iterator<Item = &Warning> {
        self.report.warnings().iter().chain(&self.warnings)
    }

    /// A helper has leases, a transcript, a bill and an audit like any task, so the same safeguards cover it. But it has no work,
    /// and does not count towards the result.
    pub fn is_helper(&self) -> bool {
        self.duty != Duty::Work
    }

    pub fn is_agent(&self) -> bool {
        self.planned.model().is_some()
    }

    /// The provider of its agent's own model.
    pub fn provider(&self) -> Option<&str> {
        let model = self.planned.model()?;
        Some(model.agent().unwrap_or(model.provider()))
    }

    pub fn has_repair_left(&self) -> bool {
        self.repairs < self.planned.limits.repairs
    }

    /// Only an agent can be repaired: a command would just do the same again.
    pub fn can_be_repaired(&self) -> bool {
        self.is_agent() && self.has_repair_left()
    }

    /// Whether it can be sent back for losing integrated work. The first loss is not its fault, and costs no repair.
    pub fn can_lose_a_part(&self) -> bool {
        self.has_repair_left() || self.lost_parts.len() == usize::from(self.lost_part.is_some())
    }

    /// Whether it can be sent back for `fault`. A repair that changed nothing is not repeated for the same fault.
    pub fn can_mend(&self, fault: &Fault) -> bool {
        self.can_be_repaired() && self.answered != Some(fault.signature())
    }

    /// Whether the train sent it back for a red check, and its new work has not been held since.
    pub fn is_mending(&self) -> bool {
        self.sent_back.as_ref().is_some_and(|it| {
            it.remedy == Remedy::Rebase && matches!(it.fault.cause, Cause::Red { .. })
        })
    }

    /// The unlanded work that other tasks may see: what waits to land, or what was waiting before it was sent back.
    pub fn finished_work(&self) -> Option<&Work> {
        match self.status.is_waiting() {
            true => self.work.as_ref(),
            false => self.sent_back.as_ref().filter(|_| self.is_mending())?.work.as_ref(),
        }
    }

    /// The work that its next job merges into its start.
    pub fn work_to_merge(&self) -> Option<&Work> {
        match &self.integration {
            Some(integration) => integration.work.as_ref(),
            None => self.sent_back.as_ref()?.work.as_ref(),
        }
    }

    /// Whether this task was added to call back the agent of a task that has landed.
    pub fn is_recall(&self) -> bool {
        self.parent.is_some() && !self.is_helper()
    }

    /// Whether anything is left to try on its conflicts with `head`: the merge drivers, or a repair.
    pub fn can_be_merged_again(&self, head: &ObjectId) -> bool {
        self.resolved_on.as_ref() != Some(head) || self.has_repair_left()
    }

    pub(super) fn send_back(&mut self, mut sent_back: SentBack, head: &ObjectId) {
        if sent_back.fault.status == TaskStatus::CheckFailed {
            self.note_red();
        }
        if sent_back.remedy == Remedy::Resolve {
            self.resolved_on = Some(head.clone());
        } else if !matches!(sent_back.fault.cause, Cause::LostPart { .. })
            || self.lost_parts.len() > 1
        {
            self.repairs += 1;
            self.all_repairs += 1;
        }
        // Work that continues in its own tree is merged again only to find which conflicts are left.
        if sent_back.remedy != Remedy::Continue || sent_back.fault.status == TaskStatus::Conflict {
            sent_back.work = self.work.clone();
        }
        self.sent_back = Some(sent_back);
        self.integration = None;
    }

    pub(super) fn answer(&mut self, is_unchanged: bool, diagnosis: Option<String>) {
        self.answered =
            self.sent_back.as_ref().filter(|_| is_unchanged).map(|it| it.fault.signature());
        if diagnosis.is_some() && self.refunds < self.planned.limits.repairs {
            self.refunds += 1;
            self.repairs = self.repairs.saturating_sub(1);
        }
        self.diagnosis = diagnosis;
    }

    /// Gives a task that has ended fresh repairs. An agent that has had its brief is told how it ended.
    pub(super) fn reopen(&mut self) {
        self.note_red();
        let has_begun = self.turns > 0 || self.work.is_some() || !self.report.summary().is_empty();
        self.sent_back = (self.is_agent() && has_begun).then(|| SentBack {
            fault: self.final_fault(),
            remedy: Remedy::Rebase,
            beside: Vec::new(),
            work: self.work.clone(),
        });
        self.check_output = None;
        self.resolved_on = None;
        self.answered = None;
        self.diagnosis = None;
        self.integrated.clear();
        self.repairs = 0;
        self.retries += 1;
        self.is_raised = false;
    }

    fn note_red(&mut self) {
        self.is_late |= self.reds.is_empty() && self.work.is_none();
        self.reds.extend(self.work.clone());
    }

    fn final_fault(&self) -> Fault {
        let mut reason =
            self.reason.clone().unwrap_or(Cause::Cancelled { by: String::new() }.into());
        // The reason has only the end of a check's output.
        let last = reason.output.lines().last();
        let whole =
            self.check_output.as_ref().filter(|it| last.is_some_and(|last| it.contains(last)));
        reason.output = whole.cloned().unwrap_or(reason.output);
        Fault::new(self.status, reason)
    }
}
