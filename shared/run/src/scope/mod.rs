//! The paths that a task may change.

#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use globset::{Glob, GlobBuilder, GlobSet};

use crate::error::{PlanError, quote};

// These three bounds keep the patterns within what the matcher can compile.
const MAX_PATTERNS: usize = 1000;
const MAX_BYTES: usize = 32 * 1024;
const MAX_BRACES: usize = 16;
/// A longer path can't be opened, and matching is quadratic in a path's depth.
const MAX_PATH_BYTES: usize = 4096;

/// A set of paths, as patterns in gitignore's syntax.
///
/// The last pattern that matches a file, or a folder above it, decides. So `!` can always take something out, even
/// where git would not look inside the folder.
#[derive(Clone)]
pub struct Scope(Arc<Patterns>);

struct Patterns {
    written: Vec<String>,
    /// Compiled at first use, since most holders of a large plan never match a path.
    matcher: OnceLock<Option<Matcher>>,
}

struct Matcher {
    rules: Vec<Rule>,
    globs: GlobSet,
}

struct Rule {
    glob: Glob,
    excludes: bool,
    only_folders: bool,
}

/// What is wrong with a pattern.
struct Flaw {
    fault: String,
    remedy: &'static str,
}

impl Scope {
    /// Checks the patterns. With none, the scope is read-only.
    pub fn new(patterns: Vec<String>) -> Result<Self, PlanError> {
        Self::of_key("writes", patterns)
    }

    /// The scope of a read-only task.
    pub fn nothing() -> Self {
        Self::stored(Vec::new())
    }

    /// Patterns that were checked when they were stored. If they can't be compiled, they allow nothing.
    pub(crate) fn stored(patterns: Vec<String>) -> Self {
        Self(Arc::new(Patterns { written: patterns, matcher: OnceLock::new() }))
    }

    /// As `new`, for the patterns of the setting `key`.
    pub(crate) fn of_key(key: &str, patterns: Vec<String>) -> Result<Self, PlanError> {
        Self::locating_errors(key, patterns).map_err(|(_, error)| error)
    }

    /// As `of_key`, with the position of the pattern at fault.
    pub fn locating_errors(key: &str, patterns: Vec<String>) -> Result<Self, (usize, PlanError)> {
        let mut bytes = 0;
        for (position, pattern) in patterns.iter().enumerate() {
            bytes += pattern.len();
            if position >= MAX_PATTERNS || bytes > MAX_BYTES {
                let cause = format!("`{key}` is over its limit of 1,000 patterns and 32 KiB");
                return Err((position, PlanError::new(cause, "name folders instead of files")));
            }
            let refuse = |Flaw { fault, remedy }| {
                let cause = format!("the `{key}` pattern {} {fault}", quote(pattern));
                (position, PlanError::new(cause, remedy))
            };
            let rule = Rule::parse(pattern).map_err(refuse)?;
            if position == 0 && rule.excludes {
                let remedy =
                    "put a pattern that includes files before it, such as \"**\" for everything";
                return Err(refuse(Flaw {
                    fault: "has nothing to exclude from".to_owned(),
                    remedy,
                }));
            }
        }
        Ok(Self::stored(patterns))
    }

    /// The patterns, as they were written.
    pub fn patterns(&self) -> &[String] {
        &self.0.written
    }

    /// Whether `file`, relative to the worktree's root, may be changed. An absolute path or one with `..` never may.
    pub fn allows(&self, file: &Path) -> bool {
        let parts = file.components().filter(|part| *part != Component::CurDir);
        if file.as_os_str().len() > MAX_PATH_BYTES
            || !parts.clone().all(|part| matches!(part, Component::Normal(_)))
        {
            return false;
        }
        let matcher = self.0.matcher.get_or_init(|| Matcher::compile(self.patterns()));
        matcher.as_ref().is_some_and(|matcher| matcher.allows(&parts.collect::<PathBuf>()))
    }
}

impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        self.patterns() == other.patterns()
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(&self.patterns()).finish()
    }
}

impl Matcher {
    fn compile(patterns: &[String]) -> Option<Self> {
        let rules =
            patterns.iter().map(|pattern| Rule::parse(pattern).ok()).collect::<Option<Vec<_>>>()?;
        let globs = GlobSet::new(rules.iter().map(|rule| &rule.glob)).ok()?;
        Some(Self { rules, globs })
    }

    fn allows(&self, file: &Path) -> bool {
        let paths = file.ancestors().filter(|path| !path.as_os_str().is_empty());
        let matches = paths.flat_map(|path| {
            self.globs
                .matches(path)
                .into_iter()
                .filter(move |&rule| path != file || !self.rules[rule].only_folders)
        });
        matches.max().is_some_and(|last| !self.rules[last].excludes)
    }
}

impl Rule {
    fn parse(pattern: &str) -> Result<Self, Flaw> {
        let trimmed = pattern.trim();
        let (excludes, path) =
            trimmed.strip_prefix('!').map_or((false, trimmed), |path| (true, path));
        check_spelling(pattern, path)?;

        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let is_anchored = path.trim_end_matches('/').contains('/');
        let glob = match parts.as_slice() {
            [] => "**".to_owned(),
            [name] if !is_anchored => format!("**/{name}"),
            _ => parts.join("/"),
        };
        let glob = GlobBuilder::new(&glob)
            .literal_separator(true)
            .backslash_escape(true)
            .build()
            .map_err(|error| Flaw {
            fault: format!("is not valid: {}", error.kind()),
            remedy: "use gitignore's syntax, such as \"api/**\" or \"*.md\"",
        })?;
        Ok(Self { glob, excludes, only_folders: path.ends_with('/') && !parts.is_empty() })
    }
}

/// Refuses what would be a valid glob that matches nothing the user meant.
fn check_spelling(pattern: &str, path: &str) -> Result<(), Flaw> {
    // `\*` is left out of the escapes, as `src\*.rs` is a Windows path far more often than a name with a star.
    let is_escape = |rest: &str| rest.starts_with(['[', ']', '{', '}', '!', '#', ' ']);
    let (fault, remedy) = if path.is_empty() {
        (
            "is empty",
            "name a file or a folder; to match nothing, as for a read-only task, use an empty list",
        )
    } else if !path.split('\\').skip(1).all(is_escape) || pattern.contains(char::is_control) {
        (
            "contains a backslash or a control character",
            "separate folders with `/`, as in \"api/**\"",
        )
    } else if path.split('/').any(|part| part == "..") || path.starts_with("~/") {
        (
            "must stay inside the repository",
            "write it from the repository's root, without `..` or `~`",
        )
    } else if path.matches('{').count() > MAX_BRACES {
        ("has too many braces", "split it into several patterns")
    } else {
        return Ok(());
    };
    Err(Flaw { fault: fault.to_owned(), remedy })
}
