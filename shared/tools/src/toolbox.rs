//! The set of tools that one agent has.

use std::{
    path::Path,
    sync::{Arc, atomic::Ordering},
};

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use withy_policy::ToolName;
use withy_policy::tool::Mode;
use withy_run::transcript::{Seen, ToolSpec};
use withy_telemetry::TraceParent;

use crate::{
    Call, Duty, Outcome, Record, Workspace,
    call_log::CallLog,
    input,
    pipeline::foreign::Handover,
    pipeline::{self, Stage, Tracked},
    tools::ToolState,
};

/// The tools of one worktree.
#[derive(Clone)]
pub struct Toolbox {
    tool_state: Arc<ToolState>,
    pipeline: Stage<Tracked>,
}

impl Toolbox {
    pub fn new(workspace: Workspace) -> Toolbox {
        let tool_state = Arc::new(ToolState::new(workspace));
        Toolbox { pipeline: pipeline::build(&tool_state), tool_state }
    }

    /// The tools that no rule hides. They are the same bytes for every worktree, so that providers
    /// can cache them.
    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tool_state.catalogue.offered(&self.tool_state.workspace.run_link.rules())
    }

    pub fn duty(&self) -> Duty {
        self.tool_state.workspace.toolset.duty
    }

    /// Ends the read-only phase of an agent that plans first.
    pub fn let_act(&self) {
        self.tool_state.may_act.store(true, Ordering::Relaxed);
    }

    /// Whether a call of this tool may run beside other such calls.
    pub fn is_concurrent(&self, name: &str) -> bool {
        self.tool_state.catalogue.built_in(name).is_some_and(|tool| tool.mode == Mode::Reads)
    }

    /// Whether the call is meant to change something.
    pub fn is_change(&self, name: &str, arguments: &str) -> bool {
        let only_reads = || {
            let input = input::parse(arguments).unwrap_or_default();
            withy_policy::only_reads(
                input["command"].as_str().unwrap_or_default(),
                &self.tool_state.workspace.places,
            )
        };
        self.tool_state.catalogue.find(name).is_some_and(|tool| tool.mode.may_write())
            && !(ToolName::of(name) == Some(ToolName::Bash) && only_reads())
    }

    /// Whether the call only reads, so that it is worth making even if an earlier call failed.
    pub fn only_looks(&self, name: &str, arguments: &str) -> bool {
        self.is_concurrent(name)
            || ToolName::of(name) == Some(ToolName::Bash) && !self.is_change(name, arguments)
    }

    /// Resolves once a call has waited so long for a person that the agent should give up its worker.
    pub async fn long_wait(&self) {
        self.tool_state.long_wait.notified().await;
    }

    /// The tool's name if it is a known one, else a placeholder, so that spans and progress lines never show the model's text.
    pub fn label<'a>(&self, name: &'a str) -> &'a str {
        match self.tool_state.catalogue.built_in(name) {
            Some(_) => name,
            None if self.tool_state.servers.has_listed(name) => name,
            None if self.tool_state.catalogue.find(name).is_some() => "mcp",
            None => "unknown",
        }
    }

    /// Restores the record that the agent has read a file, when it resumes on a new worker.
    pub fn recall(&self, seen: &Seen) {
        self.tool_state.contents.note(seen);
    }

    /// The folder of saved outputs, which the agent can read although it is outside the worktree.
    pub fn outputs(&self) -> &Path {
        &self.tool_state.workspace.outputs
    }

    /// Tells the user something about the run.
    pub async fn warn(&self, warning: String) {
        self.tool_state.workspace.run_link.warn(warning).await;
    }

    /// Runs a call. Whatever goes wrong is an outcome for the model to act on.
    pub async fn call(&self, call: Call) -> Outcome {
        self.begin(call, None).await
    }

    /// With a `handover`, the call is an outside agent's.
    pub(crate) fn begin(
        &self,
        call: Call,
        handover: Option<Handover>,
    ) -> BoxFuture<'static, Outcome> {
        let handled =
            self.pipeline.clone().oneshot(Tracked { call_log: CallLog::of(&call), call, handover });
        Box::pin(async { handled.await.unwrap_or_else(Outcome::from) })
    }

    pub(crate) async fn audit(&self, record: Record) {
        self.tool_state.workspace.run_link.audit(record).await;
    }

    /// Answers a call with `reason` and does not run it. It is audited all the same.
    pub async fn skip(&self, call: &Call, reason: &str) -> Outcome {
        pipeline::skip(&self.tool_state, call, reason).await
    }

    /// Runs the Stop hooks for an agent that stops without calling `Finish`, and returns their objection, if any.
    pub async fn object_to_stopping(
        &self,
        last_text: &str,
        trace: TraceParent,
        cancel: &CancellationToken,
    ) -> Option<Outcome> {
        pipeline::may_stop(&self.tool_state, last_text, trace, cancel)
            .await
            .err()
            .map(Outcome::from)
    }
}
