//! What goes into the toolbox, and what comes out.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio_util::sync::CancellationToken;
use withy_policy::Places;
use withy_run::ToolSettings;
use withy_run::transcript::{Finish, Image, Seen, Todo};
use withy_sandbox::Sandbox;
use withy_telemetry::TraceParent;

use crate::{Hooks, Kit, RunLink, Web};

/// Where the tools work.
#[derive(Clone)]
pub struct Workspace {
    pub places: Places,
    pub sandbox: Sandbox,
    pub may_write: MayWrite,
    pub watch: Watch,
    pub hooks: Hooks,
    pub run_link: Arc<dyn RunLink>,
    pub kit: Kit,
    pub settings: ToolSettings,
    /// An empty folder named [`OUTPUTS`](crate::OUTPUTS), which commands can read and not write.
    pub outputs: PathBuf,
    /// The commit that the job started from.
    pub start: String,
    /// The program whose `serve extractor` calls [`extract`](crate::extract). Commands must be able to run it.
    pub program: PathBuf,
    pub web: Web,
    pub variables: Variables,
}

/// What a `${NAME}` in `.mcp.json` can stand for.
#[derive(Clone, Default)]
pub struct Variables {
    /// For a server's address and headers, which no command sees.
    pub of_user: BTreeMap<String, String>,
    /// For a program, which runs beside the agent's commands.
    pub of_commands: BTreeMap<String, String>,
}

/// Where to look, after each command, for changes that [`MayWrite`] would have refused.
#[derive(Clone)]
pub enum Watch {
    /// At all that git sees, which costs a process.
    Everything,
    /// At these files alone.
    Files(Vec<PathBuf>),
}

/// Decides on a resolved path, relative to the root. The model is told the reason for a refusal.
pub type MayWrite = Arc<dyn Fn(&Path) -> Result<(), String> + Send + Sync>;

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

/// What came of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Bounded text for the model, never empty.
    pub output: String,
    pub is_error: bool,
    pub finish: Option<Finish>,
    /// A destructive tool ran, whether or not it succeeded.
    pub may_have_written: bool,
    /// Why a hook has ended the agent's work, which is then a failure.
    pub halt: Option<String>,
    /// The file that `Read` has shown, from the worktree's root.
    pub read: Option<PathBuf>,
    /// A question whose answer is to take the place of `output`.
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
