//! What goes into the toolbox, and what comes out.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use withy_sandbox::Sandbox;

/// Where the tools work.
#[derive(Clone)]
pub struct Workspace {
    pub root: PathBuf,
    pub sandbox: Sandbox,
    pub may_write: MayWrite,
}

/// Decides on a resolved path, relative to the root. The model is told the reason for a refusal.
pub type MayWrite = Arc<dyn Fn(&Path) -> Result<(), String> + Send + Sync>;

/// A tool, as the model is told of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    pub name: String,
    pub description: String,
    pub schema: serde_json::Value,
}

/// A call, just as the model made it.
#[derive(Clone, Debug)]
pub struct Call {
    pub name: String,
    /// JSON text, which may be broken.
    pub arguments: String,
    pub traceparent: Option<String>,
    /// Stops an interruptible tool. The others finish.
    pub cancel: CancellationToken,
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
}

impl Outcome {
    pub(crate) fn success(output: String) -> Outcome {
        Outcome { output, ..Outcome::default() }
    }
}

/// An agent's claim about its task.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Finish {
    /// False if you could not do the task.
    pub ok: bool,
    /// What you did, and what a person should know. Keep it short.
    pub summary: String,
    /// The files that you changed.
    pub files: Option<Vec<String>>,
}
