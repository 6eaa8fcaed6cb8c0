//! Which tools one agent has.

use withy_run::Duty;

#[derive(Clone, Debug, Default)]
pub struct Kit {
    pub duty: Duty,
    /// The tools that its role lists. `None` is all of the usual ones.
    pub listed: Option<Vec<String>>,
    /// The roles that it may ask. With none it has no `Agent` tool.
    pub delegates: Vec<Delegate>,
    pub subagents_left: u32,
    /// Whether it must state a plan before it may change anything.
    pub plans_first: bool,
}

#[derive(Clone, Debug)]
pub struct Delegate {
    pub name: String,
    pub description: String,
}
