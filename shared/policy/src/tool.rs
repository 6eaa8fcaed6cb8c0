//! The facts of each built-in tool, in one table. Every other list of tools is derived from it.

use serde_json::Value;
use strum::{EnumString, IntoStaticStr, VariantArray};

/// A built-in tool. Roles list their tools in this order, and models are told of them in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
pub enum ToolName {
    Read,
    Write,
    Edit,
    MultiEdit,
    Bash,
    BashOutput,
    KillShell,
    Grep,
    Glob,
    #[strum(serialize = "LSP")]
    Lsp,
    Git,
    WebFetch,
    WebSearch,
    TodoWrite,
    AskUser,
    Skill,
    Remember,
    Agent,
    Integrate,
    Recall,
    ToolSearch,
    UseTool,
    ExitPlanMode,
    SubmitPlan,
    ReadReport,
    SubmitReview,
    Finish,
}

/// What is known of a tool without calling it.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub access: Access,
    pub mode: Mode,
    pub duties: Duties,
    pub grant: Grant,
    pub offer: Offer,
    /// The input field that says best what a call is about.
    subject: Option<&'static str>,
}

/// Claude Code's other names for a tool, which rules and role files may use.
const ALIASES: [(&str, ToolName); 3] = [
    ("Task", ToolName::Agent),
    ("AskUserQuestion", ToolName::AskUser),
    ("KillBash", ToolName::KillShell),
];

impl ToolName {
    pub const ALL: &[Self] = Self::VARIANTS;

    #[rustfmt::skip]
    pub fn facts(self) -> Facts {
        use {Duties::*, Grant::*, Mode::*, Offer::*};
        let (access, mode, duties, grant, offer, subject) = match self {
            Self::Read         => (Access::Read,     Reads,  All,        Usual,            Core,      Some("file_path")),
            Self::Write        => (Access::Edit,     Writes, Work,       Usual,            Core,      Some("file_path")),
            Self::Edit         => (Access::Edit,     Writes, Work,       Usual,            Core,      Some("file_path")),
            Self::MultiEdit    => (Access::Edit,     Writes, Work,       As(Self::Edit),   Deferred,  Some("file_path")),
            Self::Bash         => (Access::Command,  Runs,   Running,    Usual,            Core,      Some("command")),
            Self::BashOutput   => (Access::Harmless, Waits,  Running,    With(Self::Bash), Deferred,  None),
            Self::KillShell    => (Access::Harmless, Waits,  Running,    With(Self::Bash), Deferred,  None),
            Self::Grep         => (Access::Read,     Reads,  All,        Usual,            Core,      Some("pattern")),
            Self::Glob         => (Access::Read,     Reads,  All,        Usual,            Core,      Some("pattern")),
            Self::Lsp          => (Access::Analyse,  Waits,  All,        Usual,            Deferred,  Some("file_path")),
            Self::Git          => (Access::Diff,     Reads,  Work,       Usual,            Deferred,  Some("path")),
            Self::WebFetch     => (Access::Fetch,    Reads,  All,        Usual,            Deferred,  Some("url")),
            Self::WebSearch    => (Access::Search,   Reads,  All,        Usual,            Deferred,  Some("query")),
            Self::TodoWrite    => (Access::Harmless, Tells,  Work,       Usual,            Deferred,  None),
            Self::AskUser      => (Access::Harmless, Waits,  Asking,     Usual,            Deferred,  Some("question")),
            Self::Skill        => (Access::Skill,    Reads,  All,        Usual,            Core,      Some("skill")),
            Self::Remember     => (Access::Harmless, Waits,  Work,       Always,           Core,      Some("note")),
            Self::Agent        => (Access::Delegate, Tells,  Work,       IfListed,         Core,      Some("prompt")),
            Self::Integrate    => (Access::Protocol, Waits,  Work,       Always,           Core,      None),
            Self::Recall       => (Access::Harmless, Waits,  All,        Always,           Deferred,  Some("query")),
            Self::ToolSearch   => (Access::Protocol, Waits,  All,        Always,           Finder,    Some("query")),
            Self::UseTool      => (Access::Protocol, Tells,  All,        Always,           Finder,    None),
            Self::ExitPlanMode => (Access::Protocol, Tells,  Work,       Always,           Essential, None),
            Self::SubmitPlan   => (Access::Protocol, Waits,  Supervisor, Always,           Essential, None),
            Self::ReadReport   => (Access::Protocol, Waits,  Supervisor, Always,           Essential, Some("task")),
            Self::SubmitReview => (Access::Protocol, Tells,  Reviewing,  Always,           Essential, Some("reason")),
            Self::Finish       => (Access::Finish,   Tells,  Finishing,  Always,           Essential, Some("summary")),
        };
        Facts { access, mode, duties, grant, offer, subject }
    }

    /// The tool with exactly this name.
    pub fn of(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// The tool that has this name or this alias.
    pub fn of_alias(name: &str) -> Option<Self> {
        Self::names().find(|(known, _)| *known == name).map(|(_, tool)| tool)
    }

    /// Every name and alias, with its tool.
    pub fn names() -> impl Iterator<Item = (&'static str, Self)> {
        Self::ALL.iter().map(|&tool| (tool.as_str(), tool)).chain(ALIASES)
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// What a call is about. For a tool of another program, any field that is a built-in tool's subject will do.
    pub fn subject<'a>(name: &str, input: &'a Value) -> Option<&'a str> {
        let mut tools = Self::of(name).into_iter().chain(Self::ALL.iter().copied());
        tools.find_map(|tool| input[tool.facts().subject?].as_str())
    }
}

/// What permission rules look at in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A path that it reads.
    Read,
    /// A path whose changes git shows. `Read` rules cover it.
    Diff,
    /// A path that a language server reads. The server may run the project's code, so `Read` rules only restrict it.
    Analyse,
    /// A path that it changes.
    Edit,
    Command,
    /// A host on the web.
    Fetch,
    /// A search of the web, which rules can allow or refuse only whole.
    Search,
    /// A skill's name.
    Skill,
    /// A sub-agent's role.
    Delegate,
    /// Nothing: it is allowed unless a rule names it.
    Harmless,
    /// A step of withy's own protocol, which no rule or hook sees.
    Protocol,
    /// The end of the task, which no rule can refuse.
    Finish,
}

/// How a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It changes nothing, and may run beside other such calls.
    Reads,
    /// It changes files, and is never stopped halfway.
    Writes,
    /// It runs a program, which may change anything in the worktree.
    Runs,
    /// It waits for a person, a process or the coordinator.
    Waits,
    /// It only gives the run a message.
    Tells,
}

/// Which agents can have a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duties {
    All,
    /// Agents with a task of their own, not helpers.
    Work,
    /// Agents with a task of their own, and the supervisor.
    Asking,
    /// Agents with a task of their own, the supervisor and the last reviewer.
    Running,
    Supervisor,
    /// The reviewers of changed tests, of a wider scope and of the whole result.
    Reviewing,
    /// Every agent that is not in `Reviewing`.
    Finishing,
}

/// How a role comes to have a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// By listing it, or by having no list.
    Usual,
    /// Only by listing it.
    IfListed,
    /// The tool is a variant of another, and a role that lists either gets both.
    As(ToolName),
    /// By having another tool.
    With(ToolName),
    /// Every role has it, whatever it lists.
    Always,
}

/// When a model is told of a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    /// From the start, unless a rule hides it.
    Core,
    /// Once `ToolSearch` has found it.
    Deferred,
    /// From the start, if there is a deferred tool to find.
    Finder,
    /// From the start, as the agent can't do its duty without it.
    Essential,
}

impl Mode {
    pub fn may_write(self) -> bool {
        match self {
            Mode::Writes | Mode::Runs => true,
            Mode::Reads | Mode::Waits | Mode::Tells => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_that_changes_files_is_for_work_and_is_judged_by_rules() {
        for facts in ToolName::ALL.iter().map(|tool| tool.facts()) {
            let is_change = matches!(facts.access, Access::Edit | Access::Command);
            assert_eq!(facts.mode.may_write(), is_change, "{facts:?}");
            assert!(
                !is_change || matches!(facts.duties, Duties::Work | Duties::Running),
                "{facts:?}"
            );
        }
    }

    #[test]
    fn a_tools_own_subject_comes_before_any_other() {
        let input = json!({"file_path": "src", "pattern": "fn main"});
        assert_eq!(ToolName::subject("Grep", &input), Some("fn main"));
        assert_eq!(ToolName::subject("mcp__files__find", &input), Some("src"));
        assert_eq!(ToolName::subject("Bash", &json!("cut short")), None);
    }
}
