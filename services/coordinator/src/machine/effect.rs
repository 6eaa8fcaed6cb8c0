//! What comes out of one step of the machine.

use std::time::Duration;

use withy_git::ObjectId;
use withy_run::Names;

use super::budgets::Admission;
use super::event::Event;
use super::ids::{CallId, Lease, RequestId, TaskIndex};
use super::overlaps::Overlap;
use super::request::Approval;
use super::tool_call::ToolCall;

#[derive(Debug, Default)]
pub struct Decision {
    pub events: Vec<Event>,
    pub effects: Vec<Effect>,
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
    /// Tell an agent, at its next turn, that another task's changes conflict with its own.
    TellOfClash {
        lease: Lease,
        rival: TaskIndex,
        files: Names,
    },
    /// Tell an agent, at its next turn, which tests fail on the base.
    TellOfBase(Lease),
    /// Tell an agent, at its next turn, that other tasks have finished work.
    TellOfWork(Lease),
    /// Pause for the plan to be accepted, unless the base's check ends soon.
    AwaitBase,
    /// Wait for a request to expire.
    AwaitAnswer {
        id: RequestId,
        expiry: Duration,
    },
    /// Tell a worker what became of its request.
    Decide(Lease, Approval),
    /// Give every worker the added rules that it lacks.
    ShareRules,
    /// Give a task's worker, if it has one, all that the user has said to its agent.
    ShareMessages(TaskIndex),
    /// Add a line to the audit. A check has no task.
    Audit {
        task: Option<TaskIndex>,
        call: ToolCall,
    },
    /// Merge the tasks' work on top of a commit, in this order as far as conflicts allow.
    Stack {
        purpose: StackFor,
        onto: ObjectId,
        tasks: Vec<TaskIndex>,
    },
    /// Try merging two tasks' work, and keep nothing.
    TryMerge(Overlap),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StackFor {
    /// A candidate for the train's trial with this number.
    Trial(u32),
    /// The commit that this task starts from.
    Start(TaskIndex),
}
