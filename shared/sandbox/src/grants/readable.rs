//! Collects the read grants. Every one passes through here, so the limits on them are enforced here.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::user::{User, entries};

/// Folders of the home that mix many programs' data. Only something inside one can be granted.
const MIXED: &[&str] = &[".cache", ".config", ".local/share", ".local/state", "Library"];
/// Folders of the home from which nothing is granted.
const SECRET: &[&str] = &[".aws", ".gnupg", ".kube", ".ssh"];
const CREDENTIAL_FILES: &[&str] = &[
    ".condarc",
    ".env",
    ".git-credentials",
    ".netrc",
    ".npmrc",
    ".pypirc",
    "credentials",
    "credentials.toml",
    "pip.conf",
];

pub(super) struct Readable {
    granted: BTreeSet<PathBuf>,
    /// Symlinked paths to what is granted. With namespaces, a symlink exists in the sandbox only if it is listed.
    aliases: BTreeSet<PathBuf>,
    /// Neither these nor a folder above them is granted.
    guarded: Vec<PathBuf>,
    /// Nothing inside these is granted.
    closed: Vec<PathBuf>,
}

impl Readable {
    pub fn new(user: &User<'_>, off_limits: &[&Path]) -> Self {
        let home = user.path("HOME").map(|home| resolve(&home));
        let in_home = |names: &'static [&str]| {
            home.iter().flat_map(move |home| names.iter().map(|name| resolve(&home.join(name))))
        };
        let closed: Vec<_> =
            off_limits.iter().map(|path| resolve(path)).chain(in_home(SECRET)).collect();
        let guarded = (home.iter().cloned().chain(in_home(MIXED)))
            .chain(user.cargo_home().map(|folder| resolve(&folder)))
            .chain(closed.iter().cloned())
            .chain([PathBuf::from("/")])
            .collect();
        Self { granted: BTreeSet::new(), aliases: BTreeSet::new(), guarded, closed }
    }

    /// Keeps a folder from being granted whole.
    pub fn guard(&mut self, folder: &Path) {
        self.guarded.push(resolve(folder));
    }

    /// Grants a file or a folder, and says whether it exists and may be granted.
    pub fn grant(&mut self, name: &Path) -> bool {
        let Some(path) = self.admit(name) else { return false };
        let has_credentials = || CREDENTIAL_FILES.iter().any(|file| path.join(file).is_file());
        if !self.covers(&path) && has_credentials() {
            // A file can't be hidden inside a granted folder, so its neighbours are granted singly.
            for inner in entries(name).map(|entry| entry.path()).filter(|inner| !inner.is_symlink())
            {
                self.grant(&inner);
            }
            return true;
        }
        self.aliases.extend((name != path).then(|| name.to_owned()));
        self.granted.insert(path);
        true
    }

    /// Whether a resolved path is granted already.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.granted.contains(folder))
    }

    /// Whether a resolved folder holds too much to be granted whole.
    pub fn is_guarded(&self, folder: &Path) -> bool {
        self.guarded.iter().any(|guarded| guarded.starts_with(folder))
    }

    pub fn is_closed(&self, path: &Path) -> bool {
        let path = resolve(path);
        self.closed.iter().any(|closed| path.starts_with(closed))
    }

    pub fn into_paths(self) -> Vec<PathBuf> {
        let is_inside_another = |path: &Path| path.parent().is_some_and(|up| self.covers(up));
        let tops = self.granted.iter().filter(|path| !is_inside_another(path));
        tops.chain(&self.aliases).cloned().collect()
    }

    fn admit(&self, path: &Path) -> Option<PathBuf> {
        let path = path.is_absolute().then(|| path.canonicalize().ok())??;
        let is_refused = self.is_guarded(&path)
            || self.closed.iter().any(|closed| path.starts_with(closed))
            || (CREDENTIAL_FILES.iter().any(|name| path.ends_with(name)) && path.is_file());
        (!is_refused).then_some(path)
    }
}

fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
