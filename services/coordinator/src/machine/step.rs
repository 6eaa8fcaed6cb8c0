//! What goes into one step of the machine, and what comes out.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use withy_git::{Changes, ObjectId};
use withy_policy::Rule;
use withy_run::Budget;

use super::{
    Admission, Answer, Approval, Ask, Call, CallId, Cancellation, Event, Fault, Lease, Question,
    Red, RequestId, Run, RunStatus, TaskStatus, ToolCall, Usage, Verdict, Work,
};
use crate::firewall::Report;

/// How many warnings a run, or a task, keeps.
const MAX_WARNINGS: usize = 200;

#[derive(Debug)]
pub enum Input {
    /// Begin a new run, or go on with a paused one.
    Go,
    /// Change the limits that are set in this.
    Rebudget(Budget),
    Pause {
        reason: String,
    },
    Cancel(Cancellation),
    /// The last snapshot of a job that has no worker, as its task's work.
    Salvaged {
        task: usize,
        work: Work,
    },
    /// The coordinator that was driving the run is gone, and its workers with it.
    Interrupted,
    Warn(String),
    Activity {
        lease: Lease,
        activity: String,
    },
    Replied(Lease),
    /// What an outside agent with its own sign-in says that it has spent.
    Spent {
        lease: Lease,
        model: String,
        usage: Usage,
    },
    /// The gateway asks whether a model call may be made.
    Call(Call),
    /// `usage` is `None` if the call cost nothing.
    Settled {
        call: CallId,
        usage: Option<Usage>,
    },
    /// Answers [`Effect::Expire`].
    Expired(CallId),
    /// A job's own commands have reached a host.
    Fetched(Lease),
    /// The gateway refused a job a connection.
    Refused {
        lease: Lease,
        target: String,
        reason: String,
    },
    /// `is_attended` says whether a client puts the run's requests to a person.
    Ask {
        id: RequestId,
        lease: Lease,
        ask: Ask,
        is_attended: bool,
    },
    Answered {
        id: RequestId,
        answer: Answer,
        for_run: bool,
    },
    /// Answers [`Effect::AwaitAnswer`].
    Unanswered(RequestId),
    AddRule(Rule),
    /// The user has a message for an agent.
    Steer {
        task: usize,
        text: String,
    },
    Retry(usize),
    /// A person has seen to a run that has stopped.
    Dismiss,
    /// The loop whose last round this is has ended.
    Conclude(String),
    /// An agent proposes a note, which has been bounded and redacted.
    Note(Lease, String),
    /// The supervisor has submitted a valid plan, as TOML.
    Drafted {
        lease: Lease,
        draft: String,
    },
    /// The user accepts the supervisor's plan, as this TOML has it.
    Accept(String),
    ToolCall(Lease, ToolCall),
    /// `paths` are those that differ from the job's start.
    Snapshotted {
        lease: Lease,
        commit: ObjectId,
        entries: u64,
        paths: Vec<PathBuf>,
    },
    LeaseOver {
        lease: Lease,
        outcome: Outcome,
    },
    /// Answers [`Effect::Stack`], or says why the store could not.
    Stacked(StackFor, Result<Stack, String>),
    /// Answers [`Effect::Foresee`], if some of the files conflict.
    Foreseen {
        task: usize,
        rival: usize,
        files: Vec<PathBuf>,
    },
}

/// How a lease went.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a lease has only one")]
pub enum Outcome {
    Attempted(Attempt),
    Checked(Verdict),
    /// The worker stopped before the job was done; `work` is what it had stored by then.
    Stopped {
        cause: String,
        work: Option<Work>,
    },
    /// The worker was told to stop, or is shutting down, and has stored its work.
    HandedBack {
        work: Option<Work>,
    },
    /// The agent's reply number `turn` has questions for sub-agents.
    Waiting {
        turn: u64,
        questions: Vec<Question>,
        work: Option<Work>,
    },
    /// No model can be reached for now, or none may be.
    Halted {
        cause: String,
        work: Option<Work>,
    },
    /// The job can't be done, by this worker or another.
    Broken {
        cause: String,
        work: Option<Work>,
    },
}

#[derive(Debug, Default)]
pub struct Attempt {
    pub report: Report,
    pub work: Option<Work>,
    /// The files whose conflicts are still there.
    pub unresolved: Vec<PathBuf>,
    /// The task's own check, if it failed.
    pub own_check: Option<Red>,
    /// The files that it adds a secret to.
    pub leaks: Vec<PathBuf>,
    /// The files that it makes, or lets grow, beyond the limit.
    pub oversized: Vec<PathBuf>,
    /// The tasks of whose changes its resolution of a conflict has left nothing.
    pub undone: Vec<usize>,
    /// Whether its agent says that it changed files.
    pub names_files: bool,
    /// Whether the report's failure is the agent's own word.
    pub is_refusal: bool,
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
    /// Kill a worker, whose keepers then end its commands.
    Kill(Lease),
    Answer(CallId, Admission),
    /// Wait a moment for a call to be settled.
    Expire(CallId),
    /// Give an agent a message at its next turn.
    Notify(Lease, String),
    /// Wait for a request to expire, unless its lease ends first.
    AwaitAnswer {
        id: RequestId,
        lease: Lease,
        expiry: Duration,
    },
    /// Tell a worker what became of its request.
    Decide(Lease, Approval),
    /// Give every worker the added rules that it lacks.
    ShareRules,
    /// Give a task's worker, if it has one, all that the user has said to its agent.
    ShareMessages(usize),
    /// Add a line to the audit. A check has no task.
    Audit {
        task: Option<usize>,
        call: ToolCall,
    },
    /// Merge the tasks' work on top of a commit, in this order where that merges.
    Stack {
        purpose: StackFor,
        onto: ObjectId,
        tasks: Vec<usize>,
    },
    /// Try merging two tasks' work, and keep nothing.
    Foresee(Rivalry),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StackFor {
    /// A candidate for the train.
    Trial,
    /// The commit that this task starts from.
    Start(usize),
}

/// Two tasks that have changed the same files.
#[derive(Debug, PartialEq)]
pub struct Rivalry {
    pub head: ObjectId,
    pub task: usize,
    pub changes: Changes,
    pub rival: usize,
    /// `None` if they are in the head.
    pub rival_changes: Option<Changes>,
    pub files: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub events: Vec<Event>,
    pub effects: Vec<Effect>,
}

/// One step in progress. Events take effect as they are emitted, so each rule sees what the last one did.
pub(super) struct Step<'a> {
    pub run: &'a mut Run,
    pub now: SystemTime,
    decision: Decision,
}

impl Run {
    /// Decides what follows from an input. The caller must store the events before it performs the effects, and
    /// must drop the run if it can't.
    pub fn step(&mut self, input: Input, now: SystemTime) -> Decision {
        let mut step = Step { run: self, now, decision: Decision::default() };
        let may_free_work = match input {
            Input::Activity { .. }
            | Input::Replied(_)
            | Input::Call(_)
            | Input::Snapshotted { .. }
            | Input::Ask { .. }
            | Input::Answered { .. }
            | Input::Unanswered(_)
            | Input::AddRule(_)
            | Input::Steer { .. }
            | Input::Conclude(_)
            | Input::Note(..)
            | Input::Fetched(_)
            | Input::Dismiss
            | Input::Retry(_)
            | Input::Drafted { .. }
            | Input::Accept(_)
            | Input::ToolCall(..)
            | Input::Salvaged { .. }
            | Input::Rebudget(_) => false,
            // The last settlement may be all that a run that is stopping waits for.
            Input::Settled { .. } => step.run.count(TaskStatus::Running) == 0,
            _ => true,
        };
        match input {
            Input::Go => step.go(),
            Input::Pause { reason } => step.pause(reason),
            Input::Cancel(order) => step.cancel(order),
            Input::Salvaged { task, work } => step.salvage(task, work),
            Input::Interrupted => step.interrupted(),
            Input::Warn(text) => step.warn(None, text),
            Input::Activity { lease, activity } => step.on_activity(lease, activity),
            Input::Rebudget(budget) => step.rebudget(budget),
            Input::Replied(lease) => step.on_reply(lease),
            Input::Spent { lease, model, usage } => step.on_spent(lease, model, usage),
            Input::Call(call) => step.on_call(call),
            Input::Settled { call, usage } => step.on_settled(call, usage),
            Input::Expired(call) => step.on_unsettled(call),
            Input::Refused { lease, target, reason } => step.on_refusal(lease, &target, reason),
            Input::Ask { id, lease, ask, is_attended } => step.on_ask(id, lease, ask, is_attended),
            Input::Answered { id, answer, for_run } => step.on_answer(&id, answer, for_run),
            Input::Unanswered(id) => step.on_unanswered(&id),
            Input::AddRule(rule) => step.add_rule(rule),
            Input::Steer { task, text } => step.steer(task, text),
            Input::Conclude(text) => step.emit(Event::Concluded(text)),
            Input::Note(lease, text) => step.on_note(lease, text),
            Input::Fetched(lease) => step.on_fetch(lease),
            Input::Dismiss => step.emit(Event::Dismissed),
            Input::Retry(task) => step.retry(task),
            Input::Drafted { lease, draft } => step.on_drafted(lease, draft),
            Input::Accept(draft) => step.accept(&draft),
            Input::ToolCall(lease, call) => step.on_tool_call(lease, call),
            Input::Snapshotted { lease, commit, entries, paths } => {
                step.on_snapshot(lease, commit, entries, paths)
            }
            Input::LeaseOver { lease, outcome } => step.on_lease_over(lease, outcome),
            Input::Stacked(StackFor::Trial, stack) => step.on_trial_stacked(stack),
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

    /// Moves a task for a fault, which is then its reason.
    pub fn move_task_for(&mut self, task: usize, status: TaskStatus, fault: &Fault) {
        self.emit(Event::TaskMoved { task, status, reason: Some(fault.reason()) });
    }

    /// Says a thing once.
    pub fn warn(&mut self, task: Option<usize>, text: String) {
        let said = task.map_or(&self.run.warnings, |task| &self.run.tasks[task].notes);
        if said.len() < MAX_WARNINGS && !said.contains(&text) {
            self.emit(Event::Warned { task, text });
        }
    }

    /// Starts whatever can start, and stops the run if nothing is left to do.
    fn advance(&mut self) {
        if self.run.pausing.is_none() {
            self.start_ready_tasks();
            while self.advance_train() {
                self.start_ready_tasks();
            }
        }
        self.stop_if_idle();
    }
}
