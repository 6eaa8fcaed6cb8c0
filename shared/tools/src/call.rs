//! The toolbox's input and output: a tool call and its outcome.

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;
use withy_run::transcript::{Finish, Image, Seen, Todo};
use withy_telemetry::TraceParent;

/// A call, just as the model made it.
#[derive(Clone, Debug)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// JSON text, which may be broken.
    pub arguments: String,
    pub trace: TraceParent,
    /// Stops an interruptible tool. The others finish.
    pub cancel: CancellationToken,
    /// How many bytes of a result the model has room for.
    pub room: usize,
}

/// The result of a tool call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Bounded text for the model, never empty.
    pub output: String,
    pub is_error: bool,
    pub finish: Option<Finish>,
    /// A destructive tool ran, whether or not it succeeded.
    pub may_have_written: bool,
    /// Set if a hook stopped the agent, with the reason. The agent's work then counts as failed.
    pub halt: Option<String>,
    /// The file that `Read` has shown, from the worktree's root.
    pub read: Option<PathBuf>,
    /// A question for a sub-agent, whose report will replace `output`.
    pub delegation: Option<Delegation>,
    /// The agent has stated its plan.
    pub is_plan: bool,
    pub pictures: Vec<Image>,
    /// The agent's new to-do list.
    pub todos: Option<Vec<Todo>>,
    pub seen: Option<Seen>,
}

/// A question for a sub-agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delegation {
    pub role: String,
    pub prompt: String,
}

impl Outcome {
    pub(crate) fn success(output: String) -> Outcome {
        Outcome { output, ..Outcome::default() }
    }

    /// Adds a remark in brackets, on a line of its own.
    pub(crate) fn remark(&mut self, remark: &str) {
        self.output.extend(["\n[", remark, "]"]);
    }
}
