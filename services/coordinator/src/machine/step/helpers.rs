//! Reviewers and sub-agents. The task that they serve is pending meanwhile, and holds neither a slot nor a worker.

use std::sync::Arc;

use withy_git::ObjectId;
use withy_run::{Cause, Duty, ModelName, REVIEWER, Reason, Task, TaskStatus, Warning, words};

use super::Step;
use crate::machine::{Attempt, Event, Fault, JobId, Purpose, Question, TaskIndex, Work};

impl Step<'_> {
    /// `start` is the commit that the task's work was made on.
    pub(super) fn begin_review(&mut self, task: TaskIndex, model: ModelName, start: ObjectId) {
        let plan = &self.run.spec.plan;
        let maker = self.run.tasks.id(task);
        let id = self.run.tasks.free_id(maker, "review");
        let title = format!("Review the work of `{maker}`.");
        let reviewer = plan.helper(id, title, plan.roles().get(REVIEWER), model);
        let files = self.run.tasks[task].work.as_ref().map(|work| work.commit.clone());
        let reviewer = self.enlist_helper(reviewer, Duty::Reviewer, Some(task));
        self.queue_helper(reviewer, start, files);
        self.move_task_for(task, TaskStatus::Pending, Cause::AwaitsReview);
    }

    /// The job stays open, to be leased again once the sub-agents have ended or the request is answered.
    pub(super) fn on_waiting(
        &mut self,
        job: JobId,
        task: TaskIndex,
        turn: u64,
        questions: Vec<Question>,
        work: Option<Work>,
    ) {
        self.suspend(job, task, work);
        if questions.is_empty() {
            self.emit(Event::Suspended(task));
            return self.move_task_for(task, TaskStatus::Pending, Cause::AwaitsAnswer);
        }
        let Some(job) = self.run.leases.job(job) else { return };
        let start = job.start.clone();
        let files = job.snapshot.clone();
        let mut children = Vec::new();
        for question in questions.into_iter().take(self.run.tasks.subagents_left(task) as usize) {
            let Some(child) = self.subagent(task, question) else { break };
            let child = self.enlist_helper(child, Duty::Subagent, Some(task));
            self.queue_helper(child, start.clone(), files.clone());
            children.push(child);
        }

        self.emit(Event::Delegated { task, turn, children });
        self.move_task_for(task, TaskStatus::Pending, Cause::AwaitsSubagents);
    }

    /// A helper's job is over, well or badly. `start` is the commit that it started from.
    pub(super) fn on_helped(&mut self, helper: TaskIndex, start: ObjectId, attempt: Attempt) {
        let Attempt { report, is_refusal, .. } = attempt;
        self.emit(Event::Reported { task: helper, report: report.clone(), work: None });
        let duty = self.run.tasks[helper].duty;
        // A reviewer or a supervisor that refuses has not failed: the refusal is its verdict.
        let failure = report.failure().filter(|_| !is_refusal || duty == Duty::Subagent);
        if duty == Duty::Supervisor {
            return self.on_supervised(helper, is_refusal, failure);
        }
        self.end_helper(helper, failure.map(|failure| Reason::said(failure, Cause::Said)));
        if duty == Duty::ScopeReviewer {
            return self.on_scope_reviewed(helper, report.failure().is_none());
        }
        if let (Duty::LastReviewer, Some(error)) = (duty, failure) {
            self.warn(None, Warning::NoLastReview { error: words::one_line(error, 1000) });
        }
        let Some(task) = self.run.tasks[helper].parent.filter(|_| duty.is_reviewer()) else {
            return;
        };
        match failure {
            Some(failure) => {
                let reason = Reason::said(failure, |error| Cause::NotReviewed { error });
                self.give_up(task, &Fault::failed(reason));
            }
            None if duty == Duty::TestReviewer => self.on_tests_reviewed(task, helper, is_refusal),
            None => self.on_verdict(task, start, is_refusal.then(|| report.summary())),
        }
    }

    pub(super) fn end_helper(&mut self, task: TaskIndex, reason: Option<Reason>) {
        let status = if reason.is_some() { TaskStatus::Failed } else { TaskStatus::Unchanged };
        self.emit(Event::TaskMoved { task, status, reason });
    }

    /// Cancels the helpers of a task that has ended.
    pub(super) fn dismiss_helpers(&mut self, task: TaskIndex) {
        for helper in self.run.tasks[task].helpers.clone() {
            if !self.run.tasks[helper].status.has_ended() {
                let cause = Cause::ParentEnded { task: self.run.tasks.id(task).to_owned() };
                self.move_task_for(helper, TaskStatus::Cancelled, cause);
                self.end_job_of(helper);
            }
        }
    }

    pub(super) fn enlist_helper(
        &mut self,
        mut helper: Task,
        duty: Duty,
        parent: Option<TaskIndex>,
    ) -> TaskIndex {
        if let Some(parent) = parent {
            helper.worker = self.run.planned(parent).worker.clone();
        }
        let index = self.run.tasks.next_index();
        self.emit(Event::Enlisted { tasks: vec![Arc::new(helper)], duty, parent });
        index
    }

    /// Opens a helper's job. An open job gets the next free slot, ahead of the tasks that have not begun.
    pub(super) fn queue_helper(
        &mut self,
        helper: TaskIndex,
        start: ObjectId,
        snapshot: Option<ObjectId>,
    ) {
        let job = self.run.leases.next_job();
        let purpose = Purpose::Attempt(helper);
        self.emit(Event::JobOpened { job, start, purpose, beside: Vec::new(), snapshot });
    }

    /// `refusal` is the reviewer's reason, if it said no.
    fn on_verdict(&mut self, task: TaskIndex, start: ObjectId, refusal: Option<&str>) {
        let state = &self.run.tasks[task];
        let files = state.work.as_ref().map_or(&start, |work| &work.commit).clone();
        let has_news = state.user_messages.len() > state.heard;
        let reason = if let Some(output) = refusal {
            Reason { cause: Cause::Refused, output: output.to_owned() }
        } else if has_news && state.can_be_repaired() {
            Cause::MessageDuringReview.into()
        } else {
            if has_news {
                self.warn(Some(task), Warning::MessageUnheard);
            }
            return self.join_train(task);
        };
        self.send_straight_back(task, Fault::failed(reason), start, files);
    }

    /// Returns `None` if `task` may not ask that role, which its worker should already have refused.
    fn subagent(&self, task: TaskIndex, Question { role, prompt }: Question) -> Option<Task> {
        let role = self.run.delegates(task).into_iter().find(|it| it.name == role)?;
        let model = role.model.as_ref().or(self.run.planned(task).model())?.clone();
        let prompt = Some(words::plain(&prompt)).filter(|prompt| !prompt.trim().is_empty())?;
        let id = self.run.tasks.free_id(self.run.tasks.id(task), "ask");
        Some(self.run.spec.plan.helper(id, prompt, Some(role), model))
    }
}
