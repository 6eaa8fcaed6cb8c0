//! Ends the read-only phase of a task that plans first.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Outcome,
    error::ToolError,
    tools::{Context, Tool},
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct ExitPlanMode {
    /// The files that you will change and how, and how you will verify the work.
    plan: String,
}

impl Tool for ExitPlanMode {
    const DESCRIPTION: &str = "State your plan, once you have explored. Until the turn after that, \
        nothing may be changed or run.";

    async fn run(self, _: Context) -> Result<Outcome, ToolError> {
        if self.plan.trim().is_empty() {
            return Err(ToolError::Advice("The plan is empty. Say what you will change.".into()));
        }
        Ok(Outcome { is_plan: true, ..Outcome::success("Received. Now carry it out.".into()) })
    }
}
