//! What an outside agent is run with.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;
use withy_agent::{Limits, Link};
use withy_run::{ModelName, OutsideAgent, Usage};
use withy_sandbox::{Sandbox, SandboxError};
use withy_telemetry::TraceParent;
use withy_tools::Toolbox;

use crate::{HookListener, Keys};

/// What an outside agent needs from its job.
pub trait Host: Link<Error: From<SandboxError> + From<std::io::Error>> {
    /// Tells the run of calls that did not pass the gateway. `model` is `PROVIDER/ID`.
    fn spent(
        &mut self,
        model: String,
        calls: u32,
        usage: Usage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// What one job gives its outside agent.
pub struct Runner<'a, H> {
    pub name: &'a str,
    pub agent: OutsideAgent,
    pub model: Option<ModelName>,
    pub thinking: withy_model::Thinking,
    pub keys: Keys,
    pub tools: Toolbox,
    pub sandbox: Sandbox,
    pub listener: &'a HookListener,
    /// The folder where the program keeps its sessions, and its sign-in if it uses one.
    pub folder: &'a Path,
    pub worktree: PathBuf,
    /// The program whose `serve hook` calls [`run_hook`](crate::run_hook).
    pub program: &'a Path,
    /// Extra system text, which may be empty.
    pub role: String,
    pub limits: Limits,
    pub trace: TraceParent,
    pub cancel: CancellationToken,
    pub host: H,
}

impl<H> Runner<'_, H> {
    /// Whether the agent is Claude Code or Codex, which support an answer schema and read only the instructions that withy gives.
    pub(crate) fn is_known(&self) -> bool {
        self.agent.kind.maker().is_some()
    }
}
