//! Puts a question in the inbox, and waits for a person's answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_policy::ToolName;

use crate::{
    Approval, Outcome, Question,
    error::ToolError,
    tools::{Context, Tool},
};

const MAX_CHARS: usize = 4_000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct AskUser {
    /// With all that is needed to answer it, and the choices that you see.
    question: String,
}

impl Tool for AskUser {
    const DESCRIPTION: &str = "Ask the user a question that you can't settle yourself, where a wrong guess would waste the task. Nobody may be there.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        if self.question.trim().is_empty() || self.question.chars().count() > MAX_CHARS {
            return Err(ToolError::Advice(format!(
                "The question must have 1 to {MAX_CHARS} characters."
            )));
        }
        let input = serde_json::json!(self).to_string();
        let question = Question {
            tool: ToolName::AskUser.as_str().into(),
            input,
            why: "the agent has a question".into(),
        };
        let answer = context.cancel.run_until_cancelled(context.tool_state.ask(question));
        let Approval { is_approved, by, reason } = answer.await.ok_or(ToolError::Cancelled)?;
        context.call_log.answered_by(by.clone());
        Ok(Outcome::success(match (by, reason.trim()) {
            (None, why) => format!(
                "No answer came: {why}. Make a sensible choice, and say in your summary that you did."
            ),
            (Some(_), "") => {
                format!("The user answers: {}", if is_approved { "Yes." } else { "No." })
            }
            (Some(_), words) if is_approved => format!("The user answers: {words}"),
            (Some(_), words) => format!("The user answers: No. {words}"),
        }))
    }
}
