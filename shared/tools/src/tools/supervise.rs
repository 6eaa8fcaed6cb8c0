//! The supervisor's own tools. The coordinator answers them, as only it knows the run.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use withy_policy::ToolName;
use withy_run::transcript::Finish;

use crate::{
    Outcome,
    error::ToolError,
    tools::{Context, Tool},
};

/// The raw input is passed on, so that the coordinator rejects unknown keys instead of their being silently dropped.
#[derive(Deserialize)]
pub(super) struct SubmitPlan(Value);

#[derive(Deserialize, Serialize, JsonSchema)]
pub(super) struct ReadReport {
    /// A task's id.
    task: String,
    /// `summary` or `diff`.
    part: String,
    /// How many characters to skip.
    offset: Option<u64>,
}

impl JsonSchema for SubmitPlan {
    fn schema_name() -> Cow<'static, str> {
        ToolName::SubmitPlan.as_str().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = |description: &str| json!({"type": "string", "description": description});
        let list = |description: &str| json!({"type": "array", "items": {"type": "string"}, "description": description});
        let task = json!({
            "id": text("Short and unique: letters, digits, - and _."),
            "prompt": text("All that its agent is told. Its first sentence becomes the commit's subject."),
            "agent": text("A role."),
            "writes": list("The paths that it may change, in gitignore's syntax. Leave it out for any."),
            "after": list("The tasks whose work it starts from."),
            "acceptance": text("What must be true when it is done."),
            "plan_first": {"type": "boolean", "description": "For risky work: explore and plan before any change."},
            "replaces": list("Tasks that did not land, and that this one stands in for."),
        });
        json_schema!({
            "type": "object",
            "properties": {
                "tasks": {"type": "array", "items": {"type": "object", "properties": task, "required": ["id", "prompt"]}},
                "must_pass": list("Tests that fail on the base, and that the goal is to mend: their names, or their files."),
            },
            "required": ["tasks"],
        })
    }
}

impl Tool for SubmitPlan {
    const DESCRIPTION: &str = "Submit the tasks. A valid plan ends your work. If you get an error, \
        mend it and submit them all again.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let summary = consult(&context, ToolName::SubmitPlan, self.0).await?;
        let finish = Some(Finish {
            ok: true,
            summary: summary.clone(),
            files: None,
            subject: None,
            description: None,
        });
        Ok(Outcome { finish, ..Outcome::success(summary) })
    }
}

impl Tool for ReadReport {
    const DESCRIPTION: &str = "Read one page of a task's whole summary or of its diff.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        consult(&context, ToolName::ReadReport, json!(self)).await.map(Outcome::success)
    }
}

pub(super) async fn consult(
    context: &Context,
    tool: ToolName,
    input: Value,
) -> Result<String, ToolError> {
    let advice = context.tool_state.workspace.run_link.consult(tool.as_str(), input.to_string());
    context
        .cancel
        .run_until_cancelled(advice)
        .await
        .ok_or(ToolError::Cancelled)?
        .map_err(ToolError::Advice)
}
