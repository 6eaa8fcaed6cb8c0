//! Which tools one agent has.

use withy_policy::ToolName;
use withy_policy::tool::{Duties, Grant};
use withy_run::Duty;

#[derive(Clone, Debug, Default)]
pub struct Toolset {
    pub duty: Duty,
    /// The tools that its role lists. `None` is all of the usual ones.
    pub listed: Option<Vec<String>>,
    /// The roles that it may ask. With none it has no `Agent` tool.
    pub delegates: Vec<Delegate>,
    pub subagents_left: u32,
    /// Whether it must state a plan before it may change anything.
    pub plans_first: bool,
    /// Whether the run has other tasks.
    pub can_integrate: bool,
}

#[derive(Clone, Debug)]
pub struct Delegate {
    pub name: String,
    pub description: String,
}

impl Toolset {
    /// Whether the agent's duty and role allow a tool. One that withy does not know needs `Duty::Work`, and the role must allow
    /// it.
    pub(crate) fn has(&self, name: &str) -> bool {
        let facts = ToolName::of(name).map(ToolName::facts);
        let is_for_duty = match facts.map_or(Duties::Work, |facts| facts.duties) {
            Duties::All => true,
            Duties::Work => self.duty == Duty::Work,
            Duties::Asking => matches!(self.duty, Duty::Work | Duty::Supervisor),
            Duties::Running => self.duty.runs_commands(),
            Duties::Reviewing => self.duty.submits_review(),
            Duties::Finishing => !self.duty.submits_review(),
            Duties::Supervisor => self.duty == Duty::Supervisor,
        };
        let lists = |name| self.listed.as_ref().is_none_or(|all| all.iter().any(|it| it == name));
        is_for_duty
            && match facts.map_or(Grant::Usual, |facts| facts.grant) {
                Grant::Usual | Grant::IfListed => lists(name),
                Grant::As(other) | Grant::With(other) => lists(other.as_str()),
                Grant::Always => true,
            }
    }
}
