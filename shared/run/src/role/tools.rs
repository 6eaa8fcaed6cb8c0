//! The tools that a role can have.

use withy_policy::ToolName;
use withy_policy::tool::Grant;

use crate::error::{PlanError, nearest, quote};

pub const EVERY_SERVER: &str = "mcp__*";

/// The default tools, which a role gets along with [`EVERY_SERVER`] if its file lists none.
pub fn usual() -> impl Iterator<Item = ToolName> {
    ToolName::ALL.iter().copied().filter(|tool| tool.facts().grant == Grant::Usual)
}

pub(super) fn are_usual(tools: &[String]) -> bool {
    tools.iter().eq(usual().map(ToolName::as_str).chain([EVERY_SERVER]))
}

/// Checks that a tool of this exact name can exist.
pub(crate) fn check_tool(name: &str) -> Result<(), PlanError> {
    let names = || ToolName::ALL.iter().map(|tool| tool.as_str());
    let is_one_served = is_served(name) && name.matches("__").count() > 1 && !name.contains('*');
    if is_one_served || ToolName::of(name).is_some() {
        return Ok(());
    }
    let remedy = nearest(name, names())
        .map_or("name a built-in tool, or one like `mcp__SERVER__TOOL`".to_owned(), |near| {
            format!("did you mean `{near}`?")
        });
    Err(PlanError::new(format!("there is no tool {}", quote(name)), remedy))
}

pub fn is_served(item: &str) -> bool {
    item.starts_with("mcp__")
}
