//! The interface that every tool implements.

use std::sync::Arc;

use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use withy_policy::tool::Mode;
use withy_policy::{Places, Rules, ToolName};
use withy_run::transcript::ToolSpec;
use withy_sandbox::Sandbox;
use withy_telemetry::TraceParent;

use crate::{
    Outcome, call_log::CallLog, changes::Scan, error::ToolError, input, permission::Permission,
    target::Target, tools::ToolState,
};

/// A tool is the type of its input, whose fields and their doc comments make the schema.
pub(crate) trait Tool: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const DESCRIPTION: &str;

    /// The path, command, host, skill or role that the call is judged by, as the tool's `Access` says.
    fn resource(&self) -> Option<String> {
        None
    }

    fn run(self, context: Context) -> impl Future<Output = Result<Outcome, ToolError>> + Send;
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
    pub(crate) call_log: CallLog,
    pub(crate) trace: TraceParent,
    pub(crate) cancel: CancellationToken,
    /// How many bytes of content the result may have.
    pub(crate) room: usize,
}

impl From<&Context> for Scan {
    fn from(Context { target, sandbox, cancel, .. }: &Context) -> Scan {
        Scan { top: target.clone(), sandbox: sandbox.clone(), cancel: cancel.clone() }
    }
}

/// A tool with its type erased, so that all can stand in one list.
pub(crate) struct Definition {
    pub(crate) spec: ToolSpec,
    pub(crate) mode: Mode,
    pub(crate) bind: Box<dyn Fn(Value) -> Result<Invocation, String> + Send + Sync>,
}

/// A tool with a valid input.
pub(crate) struct Invocation {
    pub(crate) permission: Permission,
    pub(crate) run: Box<dyn FnOnce(Context) -> Running + Send + Sync>,
}

type Running = BoxFuture<'static, Result<Outcome, ToolError>>;

impl Definition {
    pub(crate) fn of<T: Tool>(name: ToolName) -> Definition {
        let facts = name.facts();
        Definition {
            spec: ToolSpec {
                name: name.as_str().into(),
                description: T::DESCRIPTION.into(),
                schema: input::schema::<T>(),
            },
            mode: facts.mode,
            bind: Box::new(move |arguments| {
                let tool: T = input::typed(arguments)?;
                let permission = Permission::new(facts.access, tool.resource());
                Ok(Invocation { permission, run: Box::new(|context| Box::pin(tool.run(context))) })
            }),
        }
    }
}
