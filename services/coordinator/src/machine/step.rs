//! What goes into one step of the machine, and what comes out.

use std::path::PathBuf;
use std::time::SystemTime;

use withy_git::ObjectId;

use super::{Event, Lease, Run, RunStatus, TaskStatus, Usage, Verdict, Work};
use crate::firewall::Report;

#[derive(Debug)]
pub enum Input {
    /// Begin a new run, or go on with a paused one.
    Go,
    Pause {
        reason: String,
    },
    /// The coordinator that was driving the run is gone, and its workers with it.
    Interrupted,
    Warn(String),
    Activity {
        lease: Lease,
        activity: String,
    },
    Charged {
        lease: Lease,
        usage: Usage,
    },
    Snapshotted {
        lease: Lease,
        commit: ObjectId,
        entries: u64,
    },
    LeaseOver {
        lease: Lease,
        outcome: Outcome,
    },
    /// Answers [`Effect::Stack`], or says why the store could not.
    Stacked(Result<Stack, String>),
}

/// How a lease went.
#[derive(Debug)]
pub enum Outcome {
    Attempted(Attempt),
    Checked(Verdict),
    /// The worker stopped before the job was done; `work` is what it had stored by then.
    Stopped {
        cause: String,
        work: Option<Work>,
    },
    /// The job can't be done, by this worker or another.
    Broken {
        cause: String,
        work: Option<Work>,
    },
}

#[derive(Debug)]
pub struct Attempt {
    pub report: Report,
    pub work: Option<Work>,
}

/// Tasks' work, merged one after another.
#[derive(Debug)]
pub struct Stack {
    /// The last commit.
    pub tip: ObjectId,
    pub tree: ObjectId,
    pub cars: Vec<Car>,
    /// The tasks that were left out, with the files that did not merge.
    pub conflicts: Vec<(usize, Vec<PathBuf>)>,
}

/// One task in a stack.
#[derive(Debug)]
pub struct Car {
    pub task: usize,
    /// `None` if its changes were already there.
    pub work: Option<Work>,
}

/// Something to do once the step's events are stored. Each is safe to repeat.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Give a job to a worker.
    Launch(Lease),
    /// Tell a worker to store its work and stop.
    Cancel(Lease),
    /// Merge the tasks' work on top of a commit, in this order.
    Stack { onto: ObjectId, tasks: Vec<usize> },
}

#[derive(Debug, Default)]
pub struct Decision {
    pub events: Vec<Event>,
    pub effects: Vec<Effect>,
}

/// One step in progress. Events take effect as they are emitted, so each rule sees what the last one did.
pub(super) struct Step<'a> {
    pub run: &'a mut Run,
    now: SystemTime,
    decision: Decision,
}

impl Run {
    /// Decides what follows from an input. The caller must store the events before it performs the effects, and
    /// must drop the run if it can't.
    pub fn step(&mut self, input: Input, now: SystemTime) -> Decision {
        let mut step = Step { run: self, now, decision: Decision::default() };
        let may_free_work = !matches!(
            input,
            Input::Activity { .. } | Input::Charged { .. } | Input::Snapshotted { .. }
        );
        match input {
            Input::Go => step.go(),
            Input::Pause { reason } => step.pause(reason),
            Input::Interrupted => step.interrupted(),
            Input::Warn(text) => step.warn(None, text),
            Input::Activity { lease, activity } => step.on_activity(lease, activity),
            Input::Charged { lease, usage } => step.on_charge(lease, usage),
            Input::Snapshotted { lease, commit, entries } => {
                step.on_snapshot(lease, commit, entries)
            }
            Input::LeaseOver { lease, outcome } => step.on_lease_over(lease, outcome),
            Input::Stacked(stack) => step.on_stacked(stack),
        }
        if may_free_work && step.run.status == RunStatus::Running {
            step.advance();
        }
        step.decision
    }
}

impl Step<'_> {
    pub fn emit(&mut self, event: Event) {
        self.run.apply(&event, self.now);
        self.decision.events.push(event);
    }

    pub fn perform(&mut self, effect: Effect) {
        self.decision.effects.push(effect);
    }

    pub fn move_task(&mut self, task: usize, status: TaskStatus) {
        self.emit(Event::TaskMoved { task, status, reason: None });
    }

    /// Says a thing once.
    pub fn warn(&mut self, task: Option<usize>, text: String) {
        let said = task.map_or(&self.run.warnings, |task| &self.run.tasks[task].notes);
        if !said.contains(&text) {
            self.emit(Event::Warned { task, text });
        }
    }

    /// Starts whatever can start, and stops the run if nothing is left to do.
    fn advance(&mut self) {
        if self.run.pausing.is_none() {
            self.advance_train();
            self.start_ready_tasks();
        }
        self.stop_if_idle();
    }
}
