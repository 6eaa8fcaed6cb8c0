//! withy's own settings, which a task may change only if its `writes` names them.

use std::path::{Component, Path};

use crate::error::quote_path;
use crate::{Scope, Task};

const TOPS: [&str; 4] = [".withy", ".claude", ".worktreeinclude", ".mcp.json"];

impl Task {
    pub fn is_read_only(&self) -> bool {
        self.writes.as_ref().is_some_and(|scope| scope.patterns().is_empty())
    }

    /// Whether its `writes` has the path of `file` itself, and not only a pattern or a folder that covers it.
    pub fn spells_out(&self, file: &Path) -> bool {
        let mut patterns = self.writes.iter().flat_map(Scope::patterns);
        patterns
            .any(|it| Path::new(it.trim().trim_start_matches("./").trim_start_matches('/')) == file)
    }

    /// Whether the task may change `file`, from the top of the worktree, or else why not.
    pub fn may_write(&self, file: &Path) -> Result<(), String> {
        let name = || quote_path(file);
        if let Some(writes) = self.writes.as_ref().filter(|writes| !writes.allows(file)) {
            return Err(match writes.patterns() {
                [] => format!("{} cannot be changed, since the task is read-only", name()),
                _ => format!("{} is outside the task's `writes`", name()),
            });
        }
        if !self.bounds.is_empty() && !self.bounds.iter().any(|scope| scope.allows(file)) {
            return Err(format!(
                "{} is outside what the user's plan lets this work change",
                name()
            ));
        }
        let Some(top) = protected_top(file) else { return Ok(()) };
        let mut patterns = self.writes.iter().flat_map(Scope::patterns);
        if patterns.any(|pattern| names(pattern, top, file)) {
            return Ok(());
        }
        Err(format!(
            "{} holds withy's own settings, which a task may change only if its `writes` names them",
            name()
        ))
    }
}

/// Whether `file` holds withy's own settings.
pub fn is_setting(file: &Path) -> bool {
    protected_top(file).is_some()
}

/// The first part of `file`, if it is one of withy's settings or could stand in for a folder of them.
fn protected_top(file: &Path) -> Option<&'static str> {
    // Some file systems ignore case, and a few letters outside ASCII, such as the long s, fold into it.
    let mut parts = (file.components().filter(|part| *part != Component::CurDir))
        .map(|part| part.as_os_str().to_string_lossy().to_uppercase().to_lowercase());
    let first = parts.next()?;
    let top = TOPS.into_iter().find(|top| *top == first)?;
    let is_setting =
        |name: String| name == "hooks" || (name.starts_with("settings") && name.ends_with(".json"));
    (top != ".claude" || parts.next().is_none_or(is_setting)).then_some(top)
}

/// Whether `pattern` spells out `top` and matches `file`.
fn names(pattern: &str, top: &str, file: &Path) -> bool {
    pattern.trim().split('/').any(|part| part.eq_ignore_ascii_case(top))
        && Scope::new(vec![pattern.to_owned()]).is_ok_and(|alone| alone.allows(file))
}

/// Whether `pattern` in a task's `writes` could let it change some of the settings.
pub fn is_unlocked_by(pattern: &str) -> bool {
    let parts: Vec<_> =
        pattern.trim().split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let is_top = |part: &&str| TOPS.iter().any(|top| part.eq_ignore_ascii_case(top));
    let is_beside = matches!(
        parts[..],
        [".claude", "agents" | "commands" | "rules" | "skills" | "CLAUDE.md", ..]
    );
    parts.iter().any(is_top) && !is_beside && !pattern.trim().starts_with('!')
}
