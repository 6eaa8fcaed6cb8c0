//! What a `Read(…)` or `Edit(…)` rule says about a path: an anchor, then a gitignore pattern.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::location::Location;
use crate::{Effect, Places};

#[derive(Clone, Debug)]
enum Anchor {
    Worktree,
    Home,
    Folder(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) struct PathPattern {
    anchor: Anchor,
    /// How many folders above the anchor the pattern starts.
    climbs: usize,
    globs: GlobSet,
    is_allow: bool,
    /// Whether it ends in a slash.
    is_of_folders: bool,
    /// The paths that negated rules, such as `Read(!x)`, exclude from this pattern.
    pub(crate) exceptions: Vec<PathPattern>,
}

impl PathPattern {
    pub(crate) fn new(
        pattern: &str,
        effect: Effect,
        source: Option<&Path>,
    ) -> Result<PathPattern, globset::Error> {
        let is_allow = effect == Effect::Allow;
        let (anchor, rest, may_float) = if let Some(rest) = pattern.strip_prefix("//") {
            (Anchor::Folder("/".into()), rest, false)
        } else if pattern == "~" || pattern.starts_with("~/") {
            (Anchor::Home, pattern.trim_start_matches('~'), false)
        } else if let Some(rest) = pattern.strip_prefix('/') {
            (source.map_or(Anchor::Worktree, |folder| Anchor::Folder(folder.into())), rest, false)
        } else {
            (Anchor::Worktree, pattern, !(is_allow && pattern.starts_with("./")))
        };

        let mut climbs = 0;
        let mut names = Vec::new();
        for name in rest.split('/') {
            match name {
                "" | "." => {}
                ".." => climbs += usize::from(names.pop().is_none()),
                name => names.push(name),
            }
        }
        let is_one_name = names.len() == 1 || (!is_allow && matches!(names[..], [_, "**"]));
        if names.is_empty() || (may_float && climbs == 0 && is_one_name) {
            names.insert(0, "**");
        }

        let glob = names.join("/");
        let contents =
            if names.last() == Some(&"**") { glob.clone() } else { format!("{glob}/**") };
        let itself = (!rest.ends_with('/')).then_some(glob);
        let mut globs = GlobSetBuilder::new();
        for glob in itself.iter().chain([&contents]) {
            // On macOS, paths that differ only in case usually name the same file.
            let ignores_case = cfg!(target_os = "macos") && !is_allow;
            globs.add(
                GlobBuilder::new(glob)
                    .literal_separator(true)
                    .case_insensitive(ignores_case)
                    .build()?,
            );
        }
        let globs = globs.build()?;
        let is_of_folders = rest.ends_with('/');
        Ok(PathPattern { anchor, climbs, globs, is_allow, is_of_folders, exceptions: Vec::new() })
    }

    /// An allow rule must match both the written path and its target. Deny and ask rules match either, or any link between.
    pub(crate) fn matches(&self, location: &Location, places: &Places) -> bool {
        let matches = |name: &PathBuf| self.matches_name(name, location.is_folder, places);
        if self.is_allow {
            matches(&location.written) && matches(&location.target)
        } else {
            matches(&location.written)
                || matches(&location.target)
                || location.links.iter().any(matches)
        }
    }

    /// Does no I/O. `name` is absolute, like those of a [`Location`].
    pub(crate) fn matches_name(&self, name: &Path, is_folder: bool, places: &Places) -> bool {
        // As in gitignore, an exception has no effect inside a folder that is itself matched.
        let is_excepted = || {
            self.exceptions.iter().any(|it| it.covers(name, is_folder, places))
                && !name.parent().is_some_and(|it| self.covers(it, self.is_of_folders, places))
        };
        self.covers(name, is_folder, places) && !is_excepted()
    }

    fn covers(&self, name: &Path, is_folder: bool, places: &Places) -> bool {
        let anchor = match &self.anchor {
            Anchor::Worktree => Some(places.top()),
            Anchor::Home => places.home.as_deref(),
            Anchor::Folder(folder) => Some(folder.as_path()),
        };
        let start = anchor.and_then(|anchor| anchor.ancestors().take(self.climbs + 1).last());
        let Some(relative) = start.and_then(|start| name.strip_prefix(start).ok()) else {
            return false;
        };
        // With a final slash, a folder matches the patterns for all that is in it.
        self.globs.is_match(relative) || (is_folder && self.globs.is_match(relative.join("")))
    }
}
