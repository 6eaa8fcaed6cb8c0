//! The interface that every tool implements.

use std::sync::Arc;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use withy_policy::{Places, Rules};
use withy_sandbox::Sandbox;
use withy_telemetry::TraceParent;

use crate::{
    Outcome, Spec,
    error::ToolError,
    input,
    permission::{Permission, Target},
    pipeline::{ToolState, Trail},
};

/// A tool is the type of its input, whose fields and their doc comments make the schema.
pub(crate) trait Tool: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const FLAGS: Flags;

    /// What must be granted before this call runs.
    fn permission(&self) -> Permission;

    fn run(self, context: Context) -> impl Future<Output = Result<Outcome, ToolError>> + Send;
}

#[derive(Clone, Copy)]
pub(crate) struct Flags {
    /// It may run beside other such calls.
    pub(crate) concurrent: bool,
    /// It may change the worktree.
    pub(crate) destructive: bool,
    /// It may be stopped halfway.
    pub(crate) interruptible: bool,
}

impl Flags {
    pub(crate) const READS: Flags =
        Flags { concurrent: true, destructive: false, interruptible: true };
    pub(crate) const WRITES: Flags =
        Flags { concurrent: false, destructive: true, interruptible: false };
    pub(crate) const RUNS: Flags =
        Flags { concurrent: false, destructive: true, interruptible: true };
    /// It waits for a person or a process.
    pub(crate) const WAITS: Flags =
        Flags { concurrent: false, destructive: false, interruptible: true };
    /// A message to the run.
    pub(crate) const SAYS: Flags =
        Flags { concurrent: false, destructive: false, interruptible: false };
}

/// What a permitted call has to work with.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) tool_state: Arc<ToolState>,
    /// The path that the permission was granted for.
    pub(crate) target: Target,
    pub(crate) sandbox: Sandbox,
    /// As they stood when the call was decided.
    pub(crate) rules: Arc<Rules>,
    pub(crate) places: Places,
    pub(crate) trail: Trail,
    pub(crate) trace: TraceParent,
    pub(crate) cancel: CancellationToken,
    /// How many bytes of content the result may have.
    pub(crate) room: usize,
}

/// A tool with its type erased, so that all can stand in one list.
pub(crate) struct Definition {
    pub(crate) spec: Spec,
    pub(crate) flags: Flags,
    pub(crate) bind: Box<dyn Fn(Value) -> Result<Invocation, String> + Send + Sync>,
}

/// A tool with a valid input.
pub(crate) struct Invocation {
    pub(crate) permission: Permission,
    pub(crate) run: Box<dyn FnOnce(Context) -> Running + Send + Sync>,
}

type Running = BoxFuture<'static, Result<Outcome, ToolError>>;

impl Definition {
    pub(crate) fn of<T: Tool>() -> Definition {
        Definition {
            spec: Spec {
                name: T::NAME.into(),
                description: T::DESCRIPTION.into(),
                schema: input::schema::<T>(),
            },
            flags: T::FLAGS,
            bind: Box::new(|arguments| {
                let tool: T = input::typed(arguments)?;
                let permission = tool.permission();
                Ok(Invocation { permission, run: Box::new(|context| Box::pin(tool.run(context))) })
            }),
        }
    }
}
