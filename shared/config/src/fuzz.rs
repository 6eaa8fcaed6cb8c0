//! Entry points for the targets in `fuzz/`, which have text and no files.

use std::path::Path;

use withy_run::{PlanError, Scope, Skill};

use crate::RoleFile;

pub fn role(text: &str) -> Result<RoleFile, PlanError> {
    crate::roles::file::read("role.md", text).map_err(|unread| unread.error)
}

pub fn skill(text: &str) -> Result<Option<Skill>, PlanError> {
    crate::skills::skill(text, Path::new("skill"))
}

/// The paths that a file of instructions imports.
pub fn imports(text: &str) -> Vec<String> {
    crate::instructions::imports::split(text).1
}

/// The files that a rule of `.claude/rules` is for.
pub fn scope(text: &str) -> Option<Scope> {
    crate::instructions::scope_of(text)
}
