//! withy's own settings, which a task may change only if its `writes` names them.

use std::path::{Component, Path, PathBuf};

use crate::error::quote_path;
use crate::{Scope, Task};

/// The tool name and the reason in a request to change files outside a task's `writes`.
pub const WIDEN_WRITES: &str = "WidenWrites";
pub const WHY_WIDEN: &str = "the files are outside the task's `writes`";

/// Prefixes of the top-level names in a repository that define its CI.
#[rustfmt::skip]
const CI: &[&str] = &[
    ".appveyor", ".argo", ".azure", ".bitrise", ".buildkite", ".builds", ".ci", ".codebuild", ".drone", ".forgejo", ".gitea",
    ".github", ".gitlab", ".harness", ".jenkins", ".semaphore", ".teamcity", ".tekton", ".travis", ".woodpecker", ".zuul",
    "zuul", "ci.",
];
/// The same for files that may be in any folder.
#[rustfmt::skip]
const CI_FILES: &[&str] = &[
    ".gitlab-ci", "appveyor", "azure-pipelines", "bitbucket-pipelines", "bitrise", "buildspec", "cloudbuild", "codefresh",
    "codemagic", "jenkinsfile",
];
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

    /// Whether the user's own plan lets work that the supervisor added change `file`.
    pub fn is_in_bounds(&self, file: &Path) -> bool {
        self.bounds.is_empty() || self.bounds.iter().any(|scope| scope.allows(file))
    }

    /// The task with exactly these files added to its `writes`. `None` if it has no `writes`, or they can't allow the files.
    pub fn widened(&self, files: &[PathBuf]) -> Option<Self> {
        let escape = |c: char| "\\*?[]{}! #".contains(c).then_some('\\').into_iter().chain([c]);
        let patterns = files.iter().map(|file| {
            format!("/{}", String::from_iter(file.to_string_lossy().chars().flat_map(escape)))
        });
        let widen = |scope: &Scope| {
            Scope::new(scope.patterns().iter().cloned().chain(patterns.clone()).collect()).ok()
        };
        let bounds = self.bounds.iter().map(widen).collect::<Option<_>>()?;
        let widened = Self { writes: Some(widen(self.writes.as_ref()?)?), bounds, ..self.clone() };
        files.iter().all(|file| widened.may_write(file).is_ok()).then_some(widened)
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
        if !self.is_in_bounds(file) {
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

pub fn is_ci_definition(file: &Path) -> bool {
    let top = file.iter().next().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    top == "ci"
        || CI.iter().chain(CI_FILES).any(|start| top.starts_with(start))
        || CI_FILES.iter().any(|start| name.starts_with(start))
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
