//! The rules that join a run's parts. They read the parts, and change them only by events or by the parts' own methods.

mod attempts;
mod calls;
mod checks;
mod control;
mod guard;
mod helpers;
mod integration;
mod landing;
mod leases;
mod progress;
mod proof;
mod repair;
mod requests;
mod schedule;
mod scope;
mod steering;
mod supervision;

use std::time::SystemTime;

pub use steering::Refusal;
use withy_run::{Reason, RunStatus, TaskStatus, Warning};

use super::effect::{Decision, Effect, StackFor};
use super::event::Event;
use super::ids::TaskIndex;
use super::input::Input;
use super::run::Run;

/// How many warnings a run, or a task, keeps.
const MAX_WARNINGS: usize = 200;

/// One step in progress. Events take effect as they are emitted, so each rule sees what the last one did.
struct Step<'a> {
    run: &'a mut Run,
    now: SystemTime,
    decision: Decision,
}

impl Run {
    /// Decides what follows from an input. The caller must store the events before it performs the effects, and
    /// must drop the run if it can't.
    pub fn step(&mut self, input: Input, now: SystemTime) -> Decision {
        let mut step = Step { run: self, now, decision: Decision::default() };
        let may_free_work = match input {
            Input::Activity { .. }
            | Input::Placement { .. }
            | Input::Replied(_)
            | Input::Briefed(..)
            | Input::Call(_)
            | Input::Snapshotted { .. }
            | Input::AcceptKnownFailures
            | Input::AddRule(_)
            | Input::Conclude(_)
            | Input::Note(..)
            | Input::Fetched(_)
            | Input::Dismiss
            | Input::Publish(_)
            | Input::Retry(_)
            | Input::Drafted { .. }
            | Input::Accept(_)
            | Input::ToolCall(..)
            | Input::Salvaged { .. }
            | Input::Rebudget(_) => false,
            // The last settlement may be all that a run that is stopping waits for.
            Input::Settled { .. } => step.run.tasks.count(TaskStatus::Running) == 0,
            _ => true,
        };
        match input {
            Input::Go => step.go(),
            Input::Pause(pause) => step.pause(pause),
            Input::Cancel(order) => step.cancel(order),
            Input::Salvaged { task, work } => step.salvage(task, work),
            Input::Interrupted => step.interrupted(),
            Input::Warn(warning) => step.warn(None, warning),
            Input::Activity { lease, activity } => step.on_activity(lease, activity),
            Input::Placement { lease, is_placed } => step.on_placement(lease, is_placed),
            Input::Rebudget(budget) => step.rebudget(budget),
            Input::Replied(lease) => step.on_reply(lease),
            Input::Briefed(lease, tokens) => step.on_briefed(lease, tokens),
            Input::Spent { lease, model, usage } => step.on_spent(lease, model, usage),
            Input::Call(call) => step.on_call(call),
            Input::Settled { call, usage } => step.on_settled(call, usage),
            Input::Expired(call) => step.on_unsettled(call),
            Input::Refused { lease, target, reason } => step.on_refusal(lease, &target, reason),
            Input::Ask { id, lease, ask } => step.on_ask(id, lease, ask),
            Input::AcceptKnownFailures => step.emit(Event::KnownFailuresAccepted),
            Input::Answered { id, answer, for_run } => step.on_answer(&id, answer, for_run),
            Input::Unanswered(id) => step.on_unanswered(&id),
            Input::AddRule(rule) => step.add_rule(rule),
            Input::Steer { task, text } => step.steer(task, text),
            Input::Conclude(text) => step.emit(Event::Concluded(text)),
            Input::Note(lease, text) => step.on_note(lease, text),
            Input::Fetched(lease) => step.on_fetch(lease),
            Input::Dismiss => step.emit(Event::Dismissed),
            Input::Publish(pull_request) => step.emit(Event::Published(pull_request)),
            Input::Retry(task) => step.retry(task),
            Input::Drafted { lease, draft } => step.on_drafted(lease, draft),
            Input::Accept(draft) => step.accept(&draft),
            Input::ToolCall(lease, call) => step.on_tool_call(lease, call),
            Input::Snapshotted { lease, commit, entries, paths } => {
                step.on_snapshot(lease, commit, entries, paths)
            }
            Input::LeaseOver { lease, outcome } => step.on_lease_over(lease, outcome),
            Input::Stacked(StackFor::Trial(number), stack) => step.on_trial_stacked(number, stack),
            Input::Stacked(StackFor::Start(task), stack) => step.on_start_stacked(task, stack),
            Input::Foreseen { task, rival, files } => step.on_foreseen(task, rival, files),
        }
        if may_free_work && step.run.status == RunStatus::Running {
            step.advance();
        }
        step.decision
    }
}

impl Step<'_> {
    fn emit(&mut self, event: Event) {
        self.run.apply(&event, self.now);
        self.decision.events.push(event);
    }

    fn perform(&mut self, effect: Effect) {
        self.decision.effects.push(effect);
    }

    fn move_task(&mut self, task: TaskIndex, status: TaskStatus) {
        self.emit(Event::TaskMoved { task, status, reason: None });
    }

    fn move_task_for(&mut self, task: TaskIndex, status: TaskStatus, reason: impl Into<Reason>) {
        self.emit(Event::TaskMoved { task, status, reason: Some(reason.into()) });
    }

    /// Adds a warning unless it is a repeat. Texts are compared, since a warning of format 1 has no other fields.
    fn warn(&mut self, task: Option<TaskIndex>, warning: Warning) {
        let said = task.map_or(&self.run.warnings, |task| &self.run.tasks[task].warnings);
        let sentence = warning.to_string();
        if said.len() < MAX_WARNINGS && said.iter().all(|said| said.to_string() != sentence) {
            self.emit(Event::Warned { task, warning });
        }
    }

    fn is_pausing(&self) -> bool {
        self.run.stopping.pause.is_some()
    }

    /// Starts whatever can start, and stops the run if nothing is left to do.
    fn advance(&mut self) {
        if !self.is_pausing() {
            self.recover_from_lost_parts();
            self.start_ready_tasks();
            while !self.is_pausing() && self.advance_train() {
                self.recover_from_lost_parts();
                self.start_ready_tasks();
            }
        }
        if self.is_pausing() {
            // What has passed lands all the same, if that takes no other job.
            while self.advance_trial() {}
        } else {
            self.conclude();
        }
        self.cancel_outdated_checks();
        self.stop_if_idle();
    }
}
