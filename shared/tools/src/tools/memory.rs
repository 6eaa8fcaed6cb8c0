//! The repository's memory, which the coordinator keeps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use withy_policy::ToolName;

use super::supervise::consult;
use crate::{
    Outcome,
    error::ToolError,
    tools::{Context, Tool},
};

#[derive(Deserialize, Serialize, JsonSchema)]
pub(super) struct Remember {
    note: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub(super) struct Recall {
    /// A few words, or a topic's name.
    query: String,
}

impl Tool for Remember {
    const DESCRIPTION: &str =
        "Propose one lasting fact about this repository that was hard to find out, for later runs.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        consult(&context, ToolName::Remember, json!(self)).await.map(Outcome::success)
    }
}

impl Tool for Recall {
    const DESCRIPTION: &str = "Search the memory of this repository: notes beyond those in your brief, and past runs' reports.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        consult(&context, ToolName::Recall, json!(self)).await.map(Outcome::success)
    }
}
