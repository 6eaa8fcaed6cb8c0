//! The set of tools that one agent has.

use std::sync::{Arc, atomic::Ordering};

use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use withy_telemetry::TraceParent;

use crate::{
    Call, Duty, Outcome, Spec, Workspace,
    pipeline::{self, Bench, Stage},
};

/// The tools of one worktree.
#[derive(Clone)]
pub struct Toolbox {
    bench: Arc<Bench>,
    pipeline: Stage<Call>,
}

impl Toolbox {
    pub fn new(workspace: Workspace) -> Toolbox {
        let bench = Arc::new(Bench::new(workspace));
        Toolbox { pipeline: pipeline::build(&bench), bench }
    }

    /// The tools that no rule hides. They are the same bytes for every worktree, so that providers
    /// can cache them.
    pub fn specs(&self) -> Vec<Spec> {
        self.bench.offered().cloned().collect()
    }

    pub fn duty(&self) -> Duty {
        self.bench.workspace.kit.duty
    }

    /// Ends the read-only phase of an agent that plans first.
    pub fn let_act(&self) {
        self.bench.may_act.store(true, Ordering::Relaxed);
    }

    /// Whether a call of this tool may run beside other such calls.
    pub fn is_concurrent(&self, name: &str) -> bool {
        self.bench.tools.iter().any(|tool| tool.spec.name == name && tool.flags.concurrent)
    }

    /// Runs a call. Whatever goes wrong is an outcome for the model to act on.
    pub async fn call(&self, call: Call) -> Outcome {
        self.pipeline.clone().oneshot(call).await.unwrap_or_else(Outcome::from)
    }

    /// Answers a call with `reason` and does not run it. It is audited all the same.
    pub async fn skip(&self, call: &Call, reason: &str) -> Outcome {
        pipeline::skip(&self.bench, call, reason).await
    }

    /// What `Finish` would be refused with, for an agent that stops without calling it.
    pub async fn object_to_stopping(
        &self,
        last_text: &str,
        trace: TraceParent,
        cancel: &CancellationToken,
    ) -> Option<Outcome> {
        pipeline::may_stop(&self.bench, last_text, trace, cancel).await.err().map(Outcome::from)
    }
}
