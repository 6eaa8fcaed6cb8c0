//! What an agent is told and may use.

pub mod tools;

use std::collections::BTreeMap;

use withy_policy::ToolName;

use crate::error::{PlanError, nearest, quote};
use crate::{Effort, ModelName};

/// The role of a sub-agent for which none is named.
pub const EXPLORER: &str = "explorer";
pub const REVIEWER: &str = "reviewer";
/// How many names an error lists.
const NAMED: usize = 20;

/// An agent's instructions, tools, model and turn limit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub instructions: String,
    /// The names of its tools, without `Finish`, which every role has.
    pub tools: Vec<String>,
    /// The roles that its `Agent` tool may ask. Empty means all.
    pub delegates: Vec<String>,
    pub model: Option<ModelName>,
    pub max_turns: Option<u32>,
    pub effort: Option<Effort>,
    /// Warnings about what the role's file asks for and does not get.
    pub warnings: Vec<String>,
}

impl Role {
    /// Whether it has the `Agent` tool.
    pub fn delegates(&self) -> bool {
        self.tools.iter().any(|tool| tool == ToolName::Agent.as_str())
    }

    /// Whether it has exactly the default tools, which a role gets if its file lists none.
    pub fn has_usual_tools(&self) -> bool {
        tools::are_usual(&self.tools)
    }

    /// The role's warnings, each prefixed with the role's name.
    pub fn named_warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|warning| format!("the role {}: {warning}", quote(&self.name)))
    }
}

/// The role `name`. The error suggests the nearest of `roles` and of the names in `others`.
pub fn find<'a, T>(
    roles: &'a BTreeMap<String, T>,
    name: &str,
    others: &[&str],
) -> Result<&'a T, PlanError> {
    roles.get(name).ok_or_else(|| {
        let others = others.iter().copied().filter(|known| *known != name);
        let remedy = match nearest(name, roles.keys().map(String::as_str).chain(others)) {
            Some(near) => format!("did you mean {}?", quote(near)),
            None if roles.len() > NAMED => {
                "choose one of the roles that `withy agents` lists".to_owned()
            }
            None => format!(
                "the roles are {}",
                Vec::from_iter(roles.keys().map(|name| quote(name))).join(", ")
            ),
        };
        PlanError::new(format!("there is no role {}", quote(name)), remedy)
    })
}
