//! The ignored files that `.worktreeinclude` names. They can hold secrets, so they are read anew and never stored.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use withy_config::INCLUDE_LIST;
use withy_git::{IncludedFile, UserRepository};
use withy_run::Settings;

use crate::error::{Error, Result};
use crate::paths;
use crate::trust::Trust;

const MAX_FILES: usize = 10_000;
const MAX_BYTES: u64 = 64 << 20;

/// The files that the project's list names, if it is trusted.
pub async fn files(git: &UserRepository, trust: &Trust) -> Result<Vec<IncludedFile>> {
    let Some(list) = trust.granted.iter().find(|granted| granted.file == INCLUDE_LIST) else {
        return Ok(Vec::new());
    };
    let paths = List::parse(&list.value)
        .map_err(Error::BadIncludeList)?
        .find(git.top(), git.ignored().await?)?;
    let mut room = MAX_BYTES;
    let files = paths.into_iter().map(|path| {
        let file = paths::read_file(&git.top().join(&path), &path, room + 1)
            .map_err(|cause| Error::IncludedUnreadable { path: path.clone(), cause })?;
        room = room.checked_sub(file.content.len() as u64).ok_or(Error::TooMuchIncluded(path))?;
        Ok(file)
    });
    files.collect()
}

struct List {
    matcher: Gitignore,
    /// Matches the folders that the patterns name before their last part.
    parents: Gitignore,
    /// Whether some pattern matches at any depth.
    is_anywhere: bool,
    caches: Vec<String>,
}

impl List {
    fn parse(text: &str) -> Result<Self, ignore::Error> {
        let mut matcher = GitignoreBuilder::new(".");
        let mut parents = GitignoreBuilder::new(".");
        let mut is_anywhere = false;
        for line in text.lines() {
            matcher.add_line(None, line)?;
            if line.starts_with('!') {
                continue;
            }
            let pattern = line.trim_end().trim_end_matches('/');
            is_anywhere |= !pattern.contains('/') || pattern.starts_with("**/");
            for (slash, _) in pattern.match_indices('/') {
                let parent = pattern.split_at(slash).0.trim_start_matches('/');
                if !matches!(parent, "" | "**") {
                    // A slash inside a class or braces leaves an invalid pattern, which names no folder.
                    let _ = parents.add_line(None, &format!("/{parent}"));
                }
            }
        }
        let caches = Settings::default().keep;
        Ok(Self { matcher: matcher.build()?, parents: parents.build()?, is_anywhere, caches })
    }

    /// The matching files among `ignored`, and in its folders. It stops as soon as they are too many.
    fn find(&self, root: &Path, mut ignored: Vec<PathBuf>) -> Result<BTreeSet<PathBuf>> {
        let mut found = BTreeSet::new();
        let mut bytes = 0_u64;
        while let Some(path) = ignored.pop() {
            // Drop the slash that git puts after a folder's name, which would make a symlink be followed.
            let path: PathBuf = path.components().collect();
            let full = root.join(&path);
            if path.ends_with(".git") {
                continue;
            }
            if full.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                ignored.extend(self.search(&full, &path)?);
            } else if self.matches(&path, false)
                && let Some(file) = full.metadata().ok().filter(fs::Metadata::is_file)
                && found.insert(path.clone())
            {
                bytes = bytes.saturating_add(file.len());
                if found.len() > MAX_FILES || bytes > MAX_BYTES {
                    return Err(Error::TooMuchIncluded(path));
                }
            }
        }
        Ok(found)
    }

    /// A folder's entries, if it may hold a match. Caches and other repositories are huge, and a stray `.env` in one is not
    /// wanted, so they are searched only for a pattern that names them.
    fn search(&self, full: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
        let is_named = self.matches(folder, true) || self.parents.matched(folder, true).is_ignore();
        let is_cache =
            || folder.iter().any(|name| self.caches.iter().any(|cache| name == &**cache));
        if !is_named && (!self.is_anywhere || is_cache() || full.join(".git").exists()) {
            return Ok(Vec::new());
        }
        let entries = fs::read_dir(full).and_then(|entries| {
            entries.map(|entry| Ok(folder.join(entry?.file_name()))).collect::<io::Result<_>>()
        });
        match entries {
            Err(cause) if self.matches(folder, true) => {
                Err(Error::IncludedUnreadable { path: folder.to_owned(), cause })
            }
            // Skip any other unreadable folder: a container's data folder often belongs to another user.
            entries => Ok(entries.unwrap_or_default()),
        }
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        self.matcher.matched_path_or_any_parents(path, is_folder).is_ignore()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_is_searched_only_for_a_pattern_that_names_it() {
        let root = tempfile::tempdir().unwrap();
        for file in
            ["local/a/.env", "local/key", "node_modules/a/.env", "clone/.git/x", "clone/.env"]
        {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), "").unwrap();
        }
        for (list, expected) in [
            (".env", &["local/a/.env"][..]),
            ("**/.env", &["local/a/.env"]),
            ("/.env", &[]),
            ("local/\n!key", &["local/a/.env"]),
            ("node_modules/**/.env", &["node_modules/a/.env"]),
            ("/*/a/.env", &["local/a/.env", "node_modules/a/.env"]),
            ("clone", &["clone/.env"]),
        ] {
            let ignored = ["local/", "node_modules/", "clone/"].map(PathBuf::from).into();
            let found = List::parse(list).unwrap().find(root.path(), ignored).unwrap();
            assert_eq!(found, expected.iter().map(PathBuf::from).collect(), "{list}");
        }
    }
}
