//! Lets a candidate that has passed land only once its changes to protected tests are allowed.

use serde_json::json;
use withy_run::proof::{Allowance, CHANGE_TESTS, TestChange};
use withy_run::{Cause, Duty, Names, Pause, Reason, RunStatus, TaskStatus};

use super::Step;
use crate::machine::{
    Answer, Candidate, Effect, Event, Fault, Purpose, RequestId, Ruling, Stack, TaskIndex,
    TestQuestion, ToolCall,
};

impl Step<'_> {
    /// Whether the guard applies to a stack: it has agents' work, and a command that such work could weaken.
    pub(super) fn is_guarded(&self, stack: &Stack) -> bool {
        let settings = self.run.spec.plan.settings();
        let has_command = settings.check.is_some() || self.run.until().is_some();
        let mut tasks =
            stack.entries.iter().filter(|it| it.work.is_some()).map(|it| &self.run.tasks[it.task]);
        !settings.tests.is_unguarded
            && tasks.any(|task| task.is_agent() && (has_command || task.planned.check.is_some()))
    }

    /// Takes the next step with the trial that has passed, and says whether there was one.
    ///
    /// The trial stays open during a review, which is quicker than the checks that the others would need without it.
    pub(super) fn pass_guard(&mut self) -> bool {
        let Some((stack, verdict)) = self.run.train.passed() else { return false };
        if self.is_guarded(stack) {
            let tasks = Vec::from_iter(stack.entries.iter().map(|entry| entry.task));
            let Some(open) = self.run.guard.open_findings(&stack.tree, &tasks) else {
                let is_looking =
                    self.run.leases.jobs().any(|it| matches!(it.purpose, Purpose::Guard(_)));
                if !is_looking && !self.is_pausing() {
                    let tip = verdict.fix.as_ref().map_or(&stack.tip, |fix| &fix.commit).clone();
                    let purpose = Purpose::Guard(Candidate { tree: stack.tree.clone(), tasks });
                    self.open_job(tip, purpose, Vec::new(), None);
                }
                return false;
            };
            if !open.is_empty() {
                let unasked =
                    open.into_iter().filter(|(task, _)| self.run.guard.question(*task).is_none());
                let next = unasked.max_by_key(|(task, changes)| self.needs_person(*task, changes));
                let Some((task, changes)) = next.filter(|_| !self.is_pausing()) else {
                    return false;
                };
                match self.needs_person(task, &changes) {
                    true => self.ask_person(task, changes),
                    false => self.ask_reviewer(task, changes),
                }
                return true;
            }
        }
        let next = self.run.train.release();
        self.make(next);
        true
    }

    /// Handles the verdict of `reviewer` on the task's changes to tests.
    pub(super) fn on_tests_reviewed(
        &mut self,
        task: TaskIndex,
        reviewer: TaskIndex,
        is_refusal: bool,
    ) {
        let is_latest = self.run.tasks[task].helpers.last() == Some(&reviewer);
        let question = self.run.guard.question(task).filter(|it| is_latest && it.request.is_none());
        let Some(changes) = question.map(|question| question.changes.clone()) else { return };
        let reason = self.run.tasks[reviewer].report.summary().to_owned();
        if is_refusal {
            self.refuse(task, &changes, &reason, |tests| Cause::TestChangeRefused { tests });
        } else {
            self.emit(Event::Allowed { task, allowance: Allowance::Reviewer { reason } });
        }
    }

    pub(super) fn on_tests_answered(
        &mut self,
        task: TaskIndex,
        Answer { is_approved, by, reason }: Answer,
    ) {
        let changes = self.asked_changes(task);
        let input = json!({ "changes": Vec::from_iter(changes.iter().map(ToString::to_string)) });
        let ruling = if is_approved { Ruling::Approved } else { Ruling::Denied };
        let call = ToolCall { ruling, ..ToolCall::order(CHANGE_TESTS, input, by.clone()) };
        self.perform(Effect::Audit { task: Some(task), call });
        if is_approved {
            self.emit(Event::Allowed { task, allowance: Allowance::Person { name: by } });
            self.move_task(task, TaskStatus::Queued);
        } else {
            self.refuse(task, &changes, &reason, |tests| Cause::TestChangeDenied { by, tests });
        }
        if self.run.status == RunStatus::Paused {
            let pause = self.open_request().unwrap_or(Pause::Answered);
            self.emit(Event::RunMoved { status: self.run.status, reason: Some(pause.into()) });
        }
    }

    pub(super) fn on_tests_unanswered(&mut self, task: TaskIndex) {
        self.run.guard.stop_waiting(task);
        if self.can_undo(task, &self.asked_changes(task)) {
            let changes = self.asked_changes(task);
            self.refuse(task, &changes, "", |tests| Cause::TestChangeNeedsPerson { tests });
        }
    }

    /// Starts a timed wait for each open request, if a person can see it.
    pub(super) fn await_answers(&mut self) {
        let requests = self.run.guard.requests().map(|(task, id, _)| (task, id.clone()));
        let new = requests
            .filter(|(task, _)| self.can_ask() && self.run.guard.waits_until(*task).is_none());
        for (task, id) in Vec::from_iter(new) {
            let (expiry, expires) = self.expiry();
            self.run.guard.wait(task, expires);
            self.perform(Effect::AwaitAnswer { id, expiry });
        }
    }

    /// The pause for the first open request, which the run takes once nothing else can proceed.
    pub(super) fn open_request(&self) -> Option<Pause> {
        let (task, ..) = self.run.guard.requests().next()?;
        self.run.tasks[task].reason.as_ref()?.pause().cloned()
    }

    /// Whether any change needs a person. Not if the user's own plan names its files exactly, which allows changing them.
    fn needs_person(&self, task: TaskIndex, changes: &[TestChange]) -> bool {
        let planned = self.run.spec.plan.tasks().get(task.0 as usize);
        let is_spelled_out = |change: &TestChange| {
            !change.files.is_empty()
                && change.files.iter().all(|file| planned.is_some_and(|it| it.spells_out(file)))
        };
        changes.iter().any(|change| change.needs_person && !is_spelled_out(change))
    }

    fn ask_person(&mut self, task: TaskIndex, changes: Vec<TestChange>) {
        if !self.can_ask() && self.can_undo(task, &changes) {
            return self.refuse(task, &changes, "", |tests| Cause::TestChangeNeedsPerson { tests });
        }
        let id = RequestId::of_tests(&self.run.spec.id, self.run.guard.next_request());
        let name = self.run.tasks.id(task).to_owned();
        let pause = Pause::TestChange { task: name, tests: names(&changes), request: id.0.clone() };
        self.emit(Event::Questioned {
            task,
            question: TestQuestion { changes, request: Some(id) },
        });
        self.move_task_for(task, TaskStatus::Paused, pause);
        self.run.train.forget(task);
        self.await_answers();
    }

    fn ask_reviewer(&mut self, task: TaskIndex, changes: Vec<TestChange>) {
        self.emit(Event::Questioned { task, question: TestQuestion { changes, request: None } });
        let plan = &self.run.spec.plan;
        let state = &self.run.tasks[task];
        let id = self.run.tasks.free_id(state.planned.id.as_str(), "tests-review");
        let model = plan.test_reviewer(&state.planned).filter(|it| !plan.is_unrehearsed(it, &id));
        let Some((model, work)) = model.zip(state.work.clone()) else {
            return self.emit(Event::Allowed { task, allowance: Allowance::Rehearsal });
        };
        let title = format!("Review how `{}` changes the tests.", state.planned.id);
        let reviewer = plan.helper(id, title, None, model.clone());
        let reviewer = self.enlist_helper(reviewer, Duty::TestReviewer, Some(task));
        self.queue_helper(reviewer, work.start, Some(work.commit));
    }

    /// Sends a task back, or gives it up. `said` is the reason of whoever refused it.
    fn refuse(
        &mut self,
        task: TaskIndex,
        changes: &[TestChange],
        said: &str,
        cause: impl FnOnce(Names) -> Cause,
    ) {
        let fault = fault(changes, said, cause);
        match self.run.tasks[task].can_mend(&fault) {
            true => self.send_back_to_agent(task, fault),
            false => self.give_up(task, &fault),
        }
    }

    /// Whether the agent can be asked to take back changes that need a person.
    fn can_undo(&self, task: TaskIndex, changes: &[TestChange]) -> bool {
        self.run.tasks[task]
            .can_mend(&fault(changes, "", |tests| Cause::TestChangeNeedsPerson { tests }))
    }

    fn asked_changes(&self, task: TaskIndex) -> Vec<TestChange> {
        self.run.guard.question(task).map(|it| it.changes.clone()).unwrap_or_default()
    }
}

fn names(changes: &[TestChange]) -> Names {
    Names::of(changes.iter().map(|change| &change.name))
}

fn fault(changes: &[TestChange], said: &str, cause: impl FnOnce(Names) -> Cause) -> Fault {
    let lines = changes.iter().map(|change| format!("{change}.\n"));
    Fault::new(
        TaskStatus::CheckFailed,
        Reason { cause: cause(names(changes)), output: String::from_iter(lines) + said },
    )
}
