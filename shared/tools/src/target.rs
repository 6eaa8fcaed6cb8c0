//! Resolves a path that a model gave, and finds whether it is inside the worktree.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Component, Path, PathBuf},
};

use withy_policy::Places;

use crate::error::ToolError;

/// Linux's own limits.
const PATH_BYTES: usize = 4096;
const LINKS: usize = 40;

/// A place inside the worktree or the saved outputs, with no link or `..` left in its path. It may not exist.
#[derive(Clone)]
pub(crate) struct Target {
    root: PathBuf,
    relative: PathBuf,
    is_output: bool,
}

impl Target {
    /// The worktree's root. Its own name is not resolved, as a command could make a link of it.
    pub(crate) fn top(places: &Places) -> Result<Target, ToolError> {
        let worktree = &places.worktree;
        let above = worktree.parent().unwrap_or(worktree).canonicalize().map_err(|cause| {
            ToolError::Io {
                action: "open the worktree",
                path: worktree.display().to_string(),
                cause,
            }
        })?;
        let root = above.join(worktree.file_name().unwrap_or_default());
        Ok(Target { root, relative: PathBuf::new(), is_output: false })
    }

    pub(crate) fn output(folder: &Path, name: &OsStr) -> Target {
        Target { root: folder.into(), relative: name.into(), is_output: true }
    }

    pub(crate) fn is_top(&self) -> bool {
        self.relative.as_os_str().is_empty()
    }

    pub(crate) fn is_output(&self) -> bool {
        self.is_output
    }

    /// Another place in the same worktree. A link in its path is an error when it is opened.
    pub(crate) fn at(&self, relative: &Path) -> Target {
        Target { root: self.root.clone(), relative: relative.into(), is_output: self.is_output }
    }

    pub(crate) fn relative(&self) -> &Path {
        &self.relative
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn absolute(&self) -> PathBuf {
        self.root.iter().chain(&self.relative).collect()
    }

    /// The path to show the model: relative to the worktree, or absolute for a saved output.
    pub(crate) fn name(&self) -> String {
        if self.is_output {
            return self.absolute().display().to_string();
        }
        let name = self.relative.to_string_lossy();
        if name.is_empty() { ".".into() } else { name.into_owned() }
    }

    pub(crate) fn missing(&self) -> ToolError {
        if self.is_output {
            ToolError::OutputGone(self.name())
        } else {
            ToolError::Missing(self.name())
        }
    }

    pub(crate) fn failed(&self, action: &'static str, cause: io::Error) -> ToolError {
        ToolError::Io { action, path: self.name(), cause }
    }

    pub(crate) fn find(places: &Places, path: &str) -> Result<Target, ToolError> {
        let root = Target::top(places)?.root;
        let unusable = |reason| ToolError::BadPath { path: path.into(), reason };
        if path.contains('\0') {
            return Err(unusable("it contains a NUL character"));
        }
        if path.len() > PATH_BYTES {
            return Err(unusable("it is too long"));
        }
        let given = Path::new(path);
        let resolved = resolve(&root, given).ok_or_else(|| unusable("its links form a loop"))?;
        match resolved.strip_prefix(&root) {
            // A model that writes `~` means the home folder, and not a new folder of that name.
            Ok(relative) if !given.starts_with("~") => {
                Ok(Target { relative: relative.into(), root, is_output: false })
            }
            _ => {
                let own = in_checkout(places, &resolved);
                let in_full =
                    own.as_ref().map(|own| places.worktree.join(own).display().to_string());
                let instead = own.or_else(|| counterpart(&root, given));
                Err(ToolError::Outside { path: path.into(), instead, in_full })
            }
        }
    }
}

/// The worktree-relative equivalent of a resolved path in the user's checkout.
fn in_checkout(places: &Places, resolved: &Path) -> Option<String> {
    let relative = resolved.strip_prefix(places.checkout.canonicalize().ok()?).ok()?;
    Some(if relative == Path::new("") { ".".into() } else { relative.display().to_string() })
}

/// Follows `..` and links as the kernel would, but also through what does not exist yet.
fn resolve(root: &Path, path: &Path) -> Option<PathBuf> {
    let mut resolved = root.to_owned();
    let mut rest = path.to_owned();
    let mut links = 0;
    loop {
        let mut components = rest.components();
        let Some(next) = components.next() else { return Some(resolved) };
        let mut after = components.as_path().to_owned();
        match next {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::RootDir | Component::Prefix(_) => resolved.push(next),
            Component::Normal(name) => match fs::read_link(resolved.join(name)) {
                Ok(_) if links == LINKS => return None,
                Ok(destination) => (after, links) = (destination.join(after), links + 1),
                Err(_) => resolved.push(name),
            },
        }
        rest = after;
    }
}

/// The worktree's own copy of a path that leads to another checkout: the longest ending of the
/// path that exists here, or else the longest whose folder does.
fn counterpart(root: &Path, outside: &Path) -> Option<String> {
    /// Deeper than any real project goes.
    const DEPTH: usize = 32;
    let is_name = |part: &Component| matches!(part, Component::Normal(name) if *name != "~");
    let names: Vec<_> = outside.components().rev().take_while(is_name).take(DEPTH).collect();
    let endings: Vec<PathBuf> = (1..=names.len())
        .rev()
        .map(|length| names[..length].iter().rev().collect::<PathBuf>())
        .filter(|ending| resolve(root, ending).is_some_and(|path| path.starts_with(root)))
        .collect();
    let existing = endings.iter().find(|ending| root.join(ending).exists());
    let new = || endings.iter().find(|ending| root.join(ending).parent().is_some_and(Path::is_dir));
    existing.or_else(new).map(|ending| ending.display().to_string())
}
