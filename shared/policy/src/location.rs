//! Where a path leads, in the terms that rules are written in.

use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::Places;

/// As many links as Linux follows.
const MAX_LINKS: usize = 40;
/// Longer paths can't be opened, so their links are not followed.
const MAX_PATH_BYTES: usize = 4096;

/// All the absolute paths of one file. Paths in the worktree are rewritten to their equivalents in the user's checkout.
#[derive(Debug)]
pub(crate) struct Location {
    pub(crate) written: PathBuf,
    /// The links on the way.
    pub(crate) links: Vec<PathBuf>,
    pub(crate) target: PathBuf,
    pub(crate) is_folder: bool,
    pub(crate) is_in_worktree: bool,
}

impl Location {
    /// Follows links even if their target is missing, as a file that was left out of the worktree is.
    pub(crate) fn of(path: &Path, places: &Places) -> Location {
        let real = |folder: &Path| follow_links(folder).0;
        let worktree = real(&places.worktree);
        let top = places.top();
        let mut aliases =
            vec![(worktree.clone(), top), (places.worktree.clone(), top), (real(top), top)];
        aliases.extend(places.home.as_deref().map(|home| (real(home), home)));
        let rename = |path: PathBuf| {
            let renamed = aliases
                .iter()
                .find_map(|(alias, name)| Some(name.join(path.strip_prefix(alias).ok()?)));
            renamed.unwrap_or(path)
        };
        let path = worktree.join(path);
        let (target, links) = follow_links(&path);
        Location {
            written: rename(without_dots(&path)),
            links: links.into_iter().map(rename).collect(),
            is_folder: target.is_dir(),
            is_in_worktree: target.starts_with(&worktree),
            target: rename(target),
        }
    }
}

/// Takes out `.` and `..` without looking at the disk.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        step(&mut plain, component);
    }
    plain
}

fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => drop(path.pop()),
        other => path.push(other),
    }
}

/// The path's target, and what it was called at each link.
fn follow_links(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let mut links = Vec::new();
    let mut path = path.to_owned();
    while links.len() < MAX_LINKS && path.as_os_str().len() <= MAX_PATH_BYTES {
        let Some((name, next)) = follow_first_link(&path) else { break };
        links.push(name);
        path = next;
    }
    (without_dots(&path), links)
}

fn follow_first_link(path: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut walked = PathBuf::new();
    let mut components = path.components();
    while let Some(component) = components.next() {
        step(&mut walked, component);
        if let Ok(target) = fs::read_link(&walked) {
            let rest = components.as_path();
            return Some((
                without_dots(&walked.join(rest)),
                walked.parent()?.join(target).join(rest),
            ));
        }
    }
    None
}
