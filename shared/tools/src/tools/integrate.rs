//! Asks for the work that other tasks have finished. The agent's job then ends, and resumes from a commit that includes it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use withy_policy::ToolName;
use withy_run::job::Question;

use super::supervise::consult;
use crate::{
    Delegation, Outcome,
    error::ToolError,
    tools::{Context, Tool},
};

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("properties" = {}))]
pub(super) struct Integrate {}

impl Tool for Integrate {
    const DESCRIPTION: &str = "Merge the work that other tasks have finished into your worktree, to run the whole before you \
        finish. Make it the last call of its reply. Background processes, pictures and ignored files go.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        match consult(&context, ToolName::Integrate, json!({})).await {
            Ok(_) => {
                let delegation =
                    Some(Delegation { role: Question::FOR_WORK.into(), prompt: String::new() });
                Ok(Outcome { delegation, ..Outcome::success(Delegation::NO_REPORT.into()) })
            }
            Err(ToolError::Advice(nothing_new)) => Ok(Outcome::success(nothing_new)),
            Err(error) => Err(error),
        }
    }
}
