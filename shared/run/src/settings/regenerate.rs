//! Which command rebuilds a generated file.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{PlanError, quote};
use crate::{Scope, command};

const MAX_RULES: usize = 100;

/// The commands that rebuild generated files, by patterns in gitignore's syntax.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Regenerate {
    rules: BTreeMap<String, Rule>,
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    files: Scope,
    command: String,
}

impl Regenerate {
    /// The command for `file`, which is relative to the worktree's root.
    ///
    /// Of several patterns that match, the one that spells out the most characters wins, and then the last in byte
    /// order.
    pub fn command_for(&self, file: &Path) -> Option<&str> {
        let matching = self.rules.iter().filter(|(_, rule)| rule.files.allows(file));
        let (_, rule) = matching.max_by_key(|(pattern, _)| spelled_out(pattern))?;
        Some(&rule.command)
    }

    /// Each pattern with its command.
    pub fn rules(&self) -> impl Iterator<Item = (&str, &str)> {
        self.rules.iter().map(|(pattern, rule)| (pattern.as_str(), rule.command.as_str()))
    }

    /// Rules that were checked when they were stored.
    pub(crate) fn stored(rules: BTreeMap<String, String>) -> Self {
        let rule = |(pattern, command): (String, String)| {
            (pattern.clone(), Rule { files: Scope::stored(vec![pattern]), command })
        };
        Self { rules: rules.into_iter().map(rule).collect() }
    }

    /// Adds or replaces the rule for `pattern`. A blank command removes it.
    pub fn set(&mut self, pattern: &str, command: &str) -> Result<(), PlanError> {
        if pattern.trim_start().starts_with('!') {
            return Err(PlanError::new(
                format!("the `regenerate` pattern {} excludes files", quote(pattern)),
                "name only the files that the command rebuilds",
            ));
        }
        let files = Scope::of_key("regenerate", vec![pattern.to_owned()])?;
        match command::optional(command)? {
            Some(command) => self.rules.insert(pattern.to_owned(), Rule { files, command }),
            None => self.rules.remove(pattern),
        };
        if self.rules.len() > MAX_RULES {
            return Err(PlanError::new(
                format!("`regenerate` is over its limit of {MAX_RULES} patterns"),
                "cover several files with one pattern, such as \"*.lock\"",
            ));
        }
        Ok(())
    }
}

/// How many literal characters `pattern` has. Those in a class or a list of alternatives don't count.
fn spelled_out(pattern: &str) -> usize {
    let mut depth = 0_usize;
    let is_literal = |character: &char| {
        match character {
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            '*' | '?' | '\\' => {}
            _ => return depth == 0,
        }
        false
    };
    pattern.trim().replace("**/", "").chars().filter(is_literal).count()
}
