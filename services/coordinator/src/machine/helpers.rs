//! Reviewers and sub-agents. The task that they serve is pending meanwhile, and holds neither a slot nor a worker.

use std::sync::Arc;

use withy_git::ObjectId;
use withy_run::{EXPLORER, ModelName, REVIEWER, Role, Task};

use super::step::Step;
use super::{Attempt, Duty, Event, Fault, JobId, LeaseEnd, Purpose, Run, TaskStatus, Work};
use crate::text;

/// What an agent asks of a sub-agent.
#[derive(Debug)]
pub struct Question {
    pub role: String,
    pub prompt: String,
}

impl Step<'_> {
    /// `start` is the commit that the task's work was made on.
    pub(super) fn begin_review(&mut self, task: usize, model: ModelName, start: ObjectId) {
        let (run, maker) = (&*self.run, self.run.planned(task));
        let (id, role) =
            (run.free_id(maker.id.as_str(), "review"), run.spec.plan.roles().get(REVIEWER));
        let reviewer =
            run.spec.plan.helper(id, format!("Review the work of `{}`.", maker.id), role, model);
        let files = run.tasks[task].work.as_ref().map(|work| work.commit.clone());
        let reviewer = self.enlist_helper(reviewer, Duty::Reviewer(task));
        self.queue_helper(reviewer, start, files);
        self.wait_for(task, "its review");
    }

    /// The job stays open, to be leased again once the sub-agents have ended.
    pub(super) fn on_waiting(
        &mut self,
        job: JobId,
        task: usize,
        turn: u64,
        questions: Vec<Question>,
        work: Option<Work>,
    ) {
        self.emit(Event::LeaseEnded { job, end: LeaseEnd::Stopped });
        if self.run.tasks[task].sent_back.is_none() {
            self.keep_work(task, work);
        }
        let mut children = Vec::new();
        for question in questions.into_iter().take(self.run.subagents_left(task) as usize) {
            let Some(child) = self.run.subagent(task, question) else { break };
            let (start, files) =
                (self.run.jobs[&job].start.clone(), self.run.jobs[&job].snapshot.clone());
            let child = self.enlist_helper(child, Duty::Subagent(task));
            self.queue_helper(child, start, files);
            children.push(child);
        }
        self.emit(Event::Delegated { task, turn, children });
        self.wait_for(task, "its sub-agents");
    }

    /// A helper's job is over, well or badly. `start` is the commit that it started from.
    pub(super) fn on_helped(&mut self, helper: usize, start: ObjectId, attempt: Attempt) {
        let Attempt { report, is_refusal, .. } = attempt;
        self.emit(Event::Reported { task: helper, report: report.clone(), work: None });
        let duty = self.run.tasks[helper].duty;
        // To say no is to have done a reviewer's or a supervisor's job.
        let failure = report.failure().filter(|_| !is_refusal || matches!(duty, Duty::Subagent(_)));
        if duty == Duty::Supervisor {
            return self.on_supervised(helper, is_refusal, failure);
        }
        self.end_helper(helper, failure);
        match (duty, failure) {
            (Duty::Reviewer(task), Some(failure)) => {
                let cause = format!("it could not be reviewed: {failure}");
                self.give_up(task, &Fault::new(TaskStatus::Failed, cause));
            }
            (Duty::Reviewer(task), None) => {
                self.on_verdict(task, start, is_refusal.then(|| report.summary()))
            }
            _ => {}
        }
    }

    /// `refusal` is the reviewer's reason, if it said no.
    fn on_verdict(&mut self, task: usize, start: ObjectId, refusal: Option<&str>) {
        let state = &self.run.tasks[task];
        let files = state.work.as_ref().map_or(&start, |work| &work.commit).clone();
        let has_news = state.user_messages.len() > state.heard;
        let (cause, output) = if let Some(reason) = refusal {
            ("its reviewer refused it", reason)
        } else if has_news && self.run.can_be_repaired(task) {
            ("the user sent a message while it was being reviewed", "")
        } else {
            if has_news {
                self.warn(
                    Some(task),
                    "your message came during its last review, and its agent never got it"
                        .to_owned(),
                );
            }
            return self.join_train(task);
        };
        let fault =
            Fault { output: output.to_owned(), ..Fault::new(TaskStatus::Failed, cause.to_owned()) };
        self.send_straight_back(task, fault, start, files);
    }

    pub(super) fn end_helper(&mut self, task: usize, failure: Option<&str>) {
        let status = if failure.is_some() { TaskStatus::Failed } else { TaskStatus::Unchanged };
        self.emit(Event::TaskMoved { task, status, reason: failure.map(str::to_owned) });
    }

    /// Stops all that serve a task that has ended.
    pub(super) fn dismiss_helpers(&mut self, task: usize) {
        for helper in self.run.tasks[task].helpers.clone() {
            if !self.run.tasks[helper].status.has_ended() {
                let reason = Some(format!("`{}` has ended", self.run.planned(task).id));
                self.emit(Event::TaskMoved { task: helper, status: TaskStatus::Cancelled, reason });
                self.end_job_of(helper);
            }
        }
    }

    pub(super) fn enlist_helper(&mut self, mut helper: Task, duty: Duty) -> usize {
        if let Some(parent) = duty.parent() {
            helper.worker = self.run.planned(parent).worker.clone();
        }
        self.emit(Event::Enlisted { tasks: vec![Arc::new(helper)], duty });
        self.run.tasks.len() - 1
    }

    /// An open job gets the next slot that is free, ahead of the tasks that have not begun.
    pub(super) fn queue_helper(
        &mut self,
        helper: usize,
        start: ObjectId,
        snapshot: Option<ObjectId>,
    ) {
        let (job, purpose) = (self.run.next_job, Purpose::Attempt(helper));
        self.emit(Event::JobOpened { job, start, purpose, beside: Vec::new(), snapshot });
        self.begin_attempt(helper);
    }

    fn wait_for(&mut self, task: usize, what: &str) {
        self.emit(Event::TaskMoved {
            task,
            status: TaskStatus::Pending,
            reason: Some(format!("it waits for {what}")),
        });
    }
}

impl Run {
    /// The roles that a task's agent may ask, the usual one first. There are none at the greatest depth.
    pub fn delegates(&self, task: usize) -> Vec<&Role> {
        let (plan, limits) = (&self.spec.plan, self.planned(self.root(task)).limits);
        let depth = self
            .lineage(task)
            .filter(|&task| matches!(self.tasks[task].duty, Duty::Subagent(_)))
            .count();
        let may_ask = |role: &&Role| {
            role.delegates() && depth < limits.subagent_depth as usize && limits.max_subagents > 0
        };
        let Some(own) = plan.role_of(self.planned(task)).filter(may_ask) else { return Vec::new() };
        let is_listed = |role: &&Role| {
            own.delegates.is_empty()
                || own.delegates.iter().any(|name| name.eq_ignore_ascii_case(&role.name))
        };
        let mut roles: Vec<_> = plan.roles().values().filter(is_listed).collect();
        roles.sort_by_key(|role| role.name != EXPLORER);
        roles
    }

    /// How many more sub-agents the whole tree that `task` is in may have.
    pub fn subagents_left(&self, task: usize) -> u32 {
        let root = self.root(task);
        let (mut used, mut unvisited) = (0, vec![root]);
        while let Some(task) = unvisited.pop() {
            used += u32::from(matches!(self.tasks[task].duty, Duty::Subagent(_)));
            unvisited.extend(&self.tasks[task].helpers);
        }
        self.planned(root).limits.max_subagents.saturating_sub(used)
    }

    pub(super) fn waits_for_helpers(&self, task: usize) -> bool {
        self.tasks[task].helpers.iter().any(|&helper| !self.tasks[helper].status.has_ended())
    }

    /// Gives nothing if `task` may not ask that role, which its worker should have seen to.
    fn subagent(&self, task: usize, Question { role, prompt }: Question) -> Option<Task> {
        let (parent, role) =
            (self.planned(task), self.delegates(task).into_iter().find(|it| it.name == role)?);
        let model = role.model.as_ref().or(parent.model())?.clone();
        let prompt = Some(text::plain(&prompt)).filter(|prompt| !prompt.trim().is_empty())?;
        Some(self.spec.plan.helper(
            self.free_id(parent.id.as_str(), "ask"),
            prompt,
            Some(role),
            model,
        ))
    }
}
