//! Requests to change files outside a task's `writes`.

use std::path::PathBuf;
use std::sync::Arc;

use withy_run::{Cause, Duty, Names, Task, TaskStatus, Warning, is_ci_definition, is_setting};

use super::Step;
use crate::machine::{Answer, Approval, Ask, Attempt, Event, Lease, Request, RequestId, TaskIndex};

/// The most files that one request may add. More than this can't be a mere oversight in the plan.
const MAX_FILES: usize = 50;
/// How often the supervisor is asked for one task.
const MAX_REVIEWS: usize = 5;
const SUPERVISOR: &str = "the supervisor";

impl Step<'_> {
    /// The files that an agent's commands have changed outside its `writes`, if anyone could allow that.
    pub(super) fn files_to_ask_for(&self, task: TaskIndex, attempt: &Attempt) -> Vec<PathBuf> {
        let state = &self.run.tasks[task];
        let is_sound = attempt.report.failure().is_none()
            && attempt.unresolved.is_empty()
            && attempt.leaks.is_empty();
        let files = attempt
            .work
            .iter()
            .filter(|_| is_sound && !attempt.is_unchanged && state.is_agent())
            .flat_map(|work| &work.files);
        let files = Vec::from_iter(
            files.map(|file| file.path.clone()).filter(|it| state.planned.may_write(it).is_err()),
        );
        let can_be_asked = self.can_ask() || self.scope_reviewer(task, &files).is_some();
        if can_be_asked && self.widened(task, &files).is_some() { files } else { Vec::new() }
    }

    /// Asks to widen the task. The job stays open, so if the request is lost, its next lease ends at once and asks again.
    pub(super) fn ask_for_files(
        &mut self,
        lease: Lease,
        task: TaskIndex,
        files: &[PathBuf],
        attempt: Attempt,
    ) {
        self.suspend(lease.job, task, attempt.work.clone());
        self.move_task_for(task, TaskStatus::Pending, Cause::AwaitsAnswer);
        let id = RequestId::of_work(&self.run.spec.id, lease);
        self.put(id, (task, lease), Ask::for_files(files), Some(attempt.into()));
    }

    /// The task with these files added to what it may change, if it can be.
    pub(super) fn widened(&self, task: TaskIndex, files: &[PathBuf]) -> Option<Task> {
        let submodules = &self.run.spec.repository.submodules;
        let is_ours = |file: &PathBuf| !submodules.iter().any(|it| file.starts_with(&it.path));
        let state = &self.run.tasks[task];
        let is_fit = !state.is_helper()
            && (1..=MAX_FILES).contains(&files.len())
            && files.iter().all(is_ours);
        state.planned.widened(files).filter(|_| is_fit)
    }

    pub(super) fn widen(&mut self, task: TaskIndex, files: &[PathBuf], by: &str) {
        if let Some(widened) = self.widened(task, files) {
            self.emit(Event::Enlisted {
                tasks: vec![Arc::new(widened)],
                duty: Duty::Work,
                parent: None,
            });
            self.warn(Some(task), Warning::Widened { by: by.to_owned(), files: Names::of(files) });
        }
    }

    /// Passes a request that no person has answered to the supervisor, and returns the helper that will decide it.
    /// Returns `None` if the supervisor may not decide this request.
    pub(super) fn ask_supervisor(&mut self, request: &Request) -> Option<TaskIndex> {
        let helper = self.scope_reviewer(request.task, &request.ask.files)?;
        let job = self.run.leases.job(request.lease.job)?;
        let (start, files) = (job.start.clone(), job.snapshot.clone());
        let helper = self.enlist_helper(helper, Duty::ScopeReviewer, Some(request.task));
        self.queue_helper(helper, start, files);
        Some(helper)
    }

    pub(super) fn on_scope_reviewed(&mut self, helper: TaskIndex, is_approved: bool) {
        let reason = self.run.tasks[helper].report.summary().to_owned();
        for request in self.take_requests(|request| request.reviewer == Some(helper)) {
            let answer = Answer { is_approved, by: SUPERVISOR.to_owned(), reason: reason.clone() };
            let approval = Approval::answered(request.ask.number, answer);
            self.conclude_request(request, approval);
        }
    }

    /// The supervisor decides only for a task that it wrote, and within what the user's own plan allows.
    fn scope_reviewer(&self, task: TaskIndex, files: &[PathBuf]) -> Option<Task> {
        let (plan, tasks) = (&self.run.spec.plan, &self.run.tasks);
        let state = &tasks[task];
        let is_open = |file: &PathBuf| {
            !is_setting(file) && !is_ci_definition(file) && state.planned.is_in_bounds(file)
        };
        let reviews =
            state.helpers.iter().filter(|&&it| tasks[it].duty == Duty::ScopeReviewer).count();
        if files.is_empty()
            || self.run.planner().is_users(tasks.root(task))
            || !files.iter().all(is_open)
            || reviews >= MAX_REVIEWS
        {
            return None;
        }
        let id = tasks.free_id(tasks.id(task), "scope");
        let model =
            plan.settings().supervisor.own_model().filter(|it| !plan.is_unrehearsed(it, &id))?;
        let files = Vec::from_iter(files.iter().map(|file| format!("{file:?}"))).join(", ");
        let prompt = format!("Decide whether `{}` may also change {files}.", tasks.id(task));
        Some(plan.helper(id, prompt, None, model.clone()))
    }
}
