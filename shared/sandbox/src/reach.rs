//! Resolves granted paths to real paths, following symlinks.

use std::{
    fs,
    path::{self, Component, Path, PathBuf},
};

use crate::Closed;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Granted files and folders that exist, by paths that hold no link.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Reach {
    /// Parents come first. A path inside another is listed only if it has more rights or would otherwise be closed.
    pub(crate) places: Vec<Place>,
    /// Each symlink on the way to a place, and its target.
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
    /// Only the closed paths that lie inside a read-only place, and are not themselves granted.
    pub(crate) closed: Closed,
    pub(crate) fakes_writes: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Place {
    pub(crate) path: PathBuf,
    pub(crate) is_writable: bool,
}

impl Reach {
    pub(crate) fn resolve(read: &[PathBuf], write: &[PathBuf], closed: &Closed) -> Reach {
        let asked =
            write.iter().map(|path| (path, true)).chain(read.iter().map(|path| (path, false)));
        let mut found: Vec<_> = asked
            .filter_map(|(path, is_writable)| {
                let mut links = Vec::new();
                let path = follow(PathBuf::new(), &path::absolute(path).ok()?, &mut links)?;
                Some((Place { path, is_writable }, links))
            })
            .collect();
        let writable = found.iter().filter(|(place, _)| place.is_writable);
        let writable: Vec<_> = writable.map(|(place, _)| place.path.clone()).collect();
        // Drop grants that pass through a symlink in a writable folder: an earlier job could have pointed it anywhere.
        let is_planted = |link: &Path| writable.iter().any(|folder| link.starts_with(folder));
        found.retain(|(_, links)| !links.iter().any(|(link, _)| is_planted(link)));
        found.sort_by(|(one, _), (other, _)| one.path.cmp(&other.path));

        let mut reach = Reach::default();
        for (place, links) in found {
            reach.links.extend(links);
            if !reach.places.iter().any(|earlier| earlier.covers(&place, closed)) {
                reach.places.push(place);
            }
        }
        let is_exposed = |path: &&PathBuf| {
            let above = || reach.places.iter().filter(|place| path.starts_with(&place.path));
            above().next().is_some() && above().all(|it| !it.is_writable && it.path != **path)
        };
        let exposed = |paths: &[PathBuf]| paths.iter().filter(is_exposed).cloned().collect();
        reach.closed =
            Closed { folders: exposed(&closed.folders), private: exposed(&closed.private) };
        reach
    }
}

impl Place {
    fn covers(&self, other: &Place, closed: &Closed) -> bool {
        other.path.starts_with(&self.path)
            && (self.is_writable || !other.is_writable && !closed.hides(&other.path, &self.path))
    }
}

fn follow(mut at: PathBuf, path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> Option<PathBuf> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(at.pop()),
            _ => at.push(component),
        }
        if at.symlink_metadata().ok()?.is_symlink() {
            let text = fs::read_link(&at).ok().filter(|_| links.len() < MAX_LINKS)?;
            links.push((at.clone(), text.clone()));
            at.pop();
            at = follow(at, &text, links)?;
        }
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_followed_unless_a_job_could_have_made_them() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().canonicalize().unwrap().join(name);
        for name in ["data/cache", "slot/inner", "secret"] {
            fs::create_dir_all(at(name)).unwrap();
        }
        symlink("slot/../data", at("link")).unwrap();
        symlink("../secret", at("slot/planted")).unwrap();
        symlink("loop", at("loop")).unwrap();
        let read = ["link", "slot/inner", "missing", "loop"].map(at);
        let write = ["slot/planted", "slot", "data/cache"].map(at);
        let reach = Reach::resolve(&read, &write, &Closed::default());
        let places = [("data", false), ("data/cache", true), ("slot", true)];
        let places = places.map(|(name, is_writable)| Place { path: at(name), is_writable });
        assert_eq!(reach.places, places);
        assert_eq!(reach.links, [(at("link"), "slot/../data".into())]);
    }
}
