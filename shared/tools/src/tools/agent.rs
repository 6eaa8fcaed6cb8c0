//! Hands a question to a sub-agent. The call only notes the question: the report comes once the turn is stored.

use std::sync::atomic::Ordering;

use schemars::JsonSchema;
use serde::Deserialize;
use withy_policy::ToolName;

use crate::{
    Delegate, Delegation, Outcome,
    error::ToolError,
    tools::{Context, Definition, Tool},
};

const DEFAULT_ROLE: &str = "explorer";
const MAX_PROMPT_CHARS: usize = 16_000;
/// How many roles the tool's description names, and how much it says of each.
const DESCRIBED: usize = 20;
const DESCRIPTION_CHARS: usize = 120;

#[derive(Deserialize, JsonSchema)]
struct Agent {
    /// The question, with all that is needed to answer it.
    prompt: String,
    /// A role. The default is explorer.
    subagent_type: Option<String>,
}

pub(super) fn definition(delegates: &[Delegate]) -> Option<Definition> {
    let mut definition = delegates.first().map(|_| Definition::of::<Agent>(ToolName::Agent))?;
    for Delegate { name, description } in delegates.iter().take(DESCRIBED) {
        definition.spec.description += &format!("\n- {name}: {description:.DESCRIPTION_CHARS$}");
    }
    Some(definition)
}

impl Agent {
    fn role(&self) -> &str {
        self.subagent_type
            .as_deref()
            .map(str::trim)
            .filter(|role| !role.is_empty())
            .unwrap_or(DEFAULT_ROLE)
    }
}

impl Tool for Agent {
    const DESCRIPTION: &str = "Ask a read-only sub-agent a question that takes much reading. It sees \
        the files that git does not ignore, and not this conversation, and you get only its report. \
        Several in one reply run together. Your background processes and temporary files go \
        meanwhile. Roles:";

    fn resource(&self) -> Option<String> {
        Some(self.role().to_owned())
    }

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let toolset = &context.tool_state.workspace.toolset;
        let role = self.role().to_owned();
        let refusal = if !toolset.delegates.iter().any(|delegate| delegate.name == role) {
            format!(
                "You have no sub-agent `{role}`. Give `subagent_type` one of the roles in this tool's description."
            )
        } else if self.prompt.trim().is_empty() || self.prompt.chars().count() > MAX_PROMPT_CHARS {
            format!("The prompt must have 1 to {MAX_PROMPT_CHARS} characters.")
        } else if context.tool_state.delegations.fetch_add(1, Ordering::Relaxed)
            >= toolset.subagents_left
        {
            Delegation::NONE_LEFT.to_owned()
        } else {
            let delegation = Some(Delegation { role, prompt: self.prompt });
            return Ok(Outcome { delegation, ..Outcome::success(Delegation::NO_REPORT.into()) });
        };
        Err(ToolError::Advice(refusal))
    }
}

impl Delegation {
    /// The placeholder result of a call until the sub-agent's report arrives.
    pub const NO_REPORT: &str = "The sub-agent has not reported.";
    pub const NONE_LEFT: &str =
        "Your task has had all the sub-agents that it may. Find this out yourself.";
}
