//! The set of tools that one agent has.

use std::sync::Arc;

use tower::ServiceExt;

use crate::{
    Call, Outcome, Spec, Workspace,
    pipeline::{self, Stage},
    tool::Definition,
    tools,
};

/// The tools of one worktree.
#[derive(Clone)]
pub struct Toolbox {
    tools: Arc<[Definition]>,
    pipeline: Stage<Call>,
}

impl Toolbox {
    pub fn new(workspace: Workspace) -> Toolbox {
        let tools: Arc<[Definition]> = tools::built_in().into();
        Toolbox { pipeline: pipeline::build(tools.clone(), workspace), tools }
    }

    /// The same bytes for every worktree, so that providers can cache them.
    pub fn specs(&self) -> Vec<Spec> {
        self.tools.iter().map(|tool| tool.spec.clone()).collect()
    }

    /// Whether a call of this tool may run beside other such calls.
    pub fn is_concurrent(&self, name: &str) -> bool {
        self.tools.iter().any(|tool| tool.spec.name == name && tool.flags.concurrent)
    }

    /// Runs a call. Whatever goes wrong is an outcome for the model to act on.
    pub async fn call(&self, call: Call) -> Outcome {
        self.pipeline.clone().oneshot(call).await.unwrap_or_else(Outcome::from)
    }
}
