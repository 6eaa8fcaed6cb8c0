//! What a project's files ask for that takes effect only once the user has agreed.

use std::fmt::Display;

use withy_policy::Rule;
use withy_policy::hooks::Hook;
use withy_run::limits::{Limit, Quantity};

/// The project's config file, from the top of its checkout.
pub const PROJECT_CONFIG: &str = ".withy/config.toml";
/// The list of ignored files that are copied into each worktree, from the top of the checkout.
pub const INCLUDE_LIST: &str = ".worktreeinclude";
const HOOKS: &str = "hooks";
const ALLOW: &str = "permissions.allow";

/// One thing that a project asks to do beyond its worktrees. Its text is the project's, so it is not safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Privilege {
    /// The file that asks, from the top of the checkout.
    pub file: String,
    /// The setting's name.
    pub setting: String,
    /// What agreeing allows, as the start of a sentence that `value` ends.
    pub effect: &'static str,
    /// The setting's value. That of [`INCLUDE_LIST`] is its patterns, one on each line.
    pub value: String,
}

impl Privilege {
    /// Whether `value` is a list of hooks.
    pub fn is_hooks(&self) -> bool {
        self.setting == HOOKS
    }

    /// Whether `value` is a list of allow rules, one on each line. Real files have hundreds.
    pub fn is_allow_rules(&self) -> bool {
        self.setting == ALLOW
    }

    /// Whether this is what adds or changes the provider `name`.
    pub fn is_provider(&self, name: &str) -> bool {
        self.setting == provider_setting(name)
    }
}

/// Checks each setting of one file that needs trust, so that the same code both applies a file and lists what it asks for.
pub struct Gate {
    /// The file's name if it is untrusted, else `None`.
    untrusted: Option<String>,
    /// The privileges that were refused. Users' agreements are stored as digests of this, so its order and values must not
    /// change.
    pub asked: Vec<Privilege>,
}

impl Gate {
    /// For a file of the user's own, or one that they trust.
    pub fn open() -> Self {
        Self { untrusted: None, asked: Vec::new() }
    }

    /// For the project's `file`. It refuses whatever needs trust, and notes it.
    pub fn closed(file: &str) -> Self {
        Self { untrusted: Some(file.to_owned()), asked: Vec::new() }
    }

    pub fn is_open(&self) -> bool {
        self.untrusted.is_none()
    }

    /// Whether `setting` may take `value`.
    pub fn allows(&mut self, setting: &str, effect: &'static str, value: impl Display) -> bool {
        let Some(file) = self.untrusted.clone() else { return true };
        let value = value.to_string();
        self.asked.push(Privilege { file, setting: setting.to_owned(), effect, value });
        false
    }

    /// As `allows`, for a list. An empty one asks for nothing.
    pub fn allows_all(
        &mut self,
        setting: &str,
        effect: &'static str,
        values: impl IntoIterator<Item = impl Display>,
    ) -> bool {
        let lines = Vec::from_iter(values.into_iter().map(|value| value.to_string()));
        lines.is_empty() || self.allows(setting, effect, lines.join("\n"))
    }

    /// Whether `new` may take the place of the user's `own`.
    pub fn allows_limit<T: Quantity>(&mut self, limit: &Limit<T>, new: T, own: Option<T>) -> bool {
        limit.asks(new, own).is_none_or(|(effect, value)| self.allows(limit.key, effect, value))
    }

    /// Whether these allow rules count.
    pub fn allows_rules(&mut self, rules: &[Rule]) -> bool {
        let lines = rules.iter().map(|rule| rule.text().replace('\n', "\\n"));
        self.allows_all(ALLOW, "let agents make these calls without asking", lines)
    }

    /// The hooks. If the file is untrusted, they are marked so that they can only object.
    pub fn hooks(&mut self, hooks: Vec<Hook>) -> Vec<Hook> {
        let effect = "let these hooks allow calls, change their input, and change files";
        let is_untrusted = !self.allows_all(HOOKS, effect, hooks.iter().map(hook_line));
        hooks.into_iter().map(|hook| Hook { is_untrusted, ..hook }).collect()
    }
}

fn hook_line(Hook { event, matcher, command, condition, .. }: &Hook) -> String {
    let condition = condition.as_ref().map(|rule| format!(" if {rule}")).unwrap_or_default();
    format!("{}{condition}: {command}", format!("{event} {matcher}").trim_end())
}

pub fn provider_setting(name: &str) -> String {
    format!("providers.{name}")
}

/// What [`INCLUDE_LIST`] asks for.
pub fn in_include_list(text: &str) -> Vec<Privilege> {
    let patterns = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let effect = "copy the ignored files that match into each worktree, where agents can read them";
    let mut gate = Gate::closed(INCLUDE_LIST);
    gate.allows_all("patterns", effect, patterns);
    gate.asked
}
