//! Finds what the programs on the user's PATH need to read.

use std::collections::BTreeSet;
use std::env::{join_paths, split_paths};
use std::path::{Path, PathBuf};

use super::readable::Readable;
use super::user::{User, entries, read_text};
use super::variables::Variables;

/// Version managers' variables and default folders. Their shims look in `HOME`, which is different in a job, so the variable is
/// set even where the user relies on the default.
const MANAGED: &[(&str, &str)] = &[
    ("ASDF_DATA_DIR", ".asdf"),
    ("FNM_DIR", ".local/share/fnm"),
    ("GOENV_ROOT", ".goenv"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("NODENV_ROOT", ".nodenv"),
    ("NVM_DIR", ".nvm"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("RUSTUP_HOME", ".rustup"),
    ("SDKMAN_CANDIDATES_DIR", ".sdkman/candidates"),
    ("VOLTA_HOME", ".volta"),
];
/// Variables that name an installation, which need not be on PATH.
const INSTALLATIONS: &[&str] = &["CONDA_PREFIX", "GOROOT", "JAVA_HOME", "VIRTUAL_ENV"];
/// Stores whose packages refer to each other freely.
const STORES: &[&str] = &["/gnu/store", "/nix/store", "/snap"];
/// The system's own programs, which are many, and granted to every job.
const SYSTEM: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

/// Paths that show a folder to be a single toolchain, safe to grant whole: conda, Homebrew, a JDK, Go, Maven.
const MARKS: &[&str] = &["conda-meta", "Cellar", "lib/jvm.cfg", "pkg/tool", "bin/m2.conf"];
/// The parts to grant of an installation prefix that may hold other things too.
const PARTS: &[&str] = &["bin", "include", "lib", "lib64", "libexec", "pyvenv.cfg", "share"];

/// Grants the user's toolchains, and returns the variables that lead to them.
pub(super) fn grant(user: &User<'_>, home: &Path, readable: &mut Readable) -> Variables {
    let mut search = Search { readable, seen: BTreeSet::new() };
    let mut env = Variables::new();
    for &(name, default) in MANAGED {
        if let Some(folder) = user.place(name, default).filter(|it| search.readable.grant(it)) {
            env.insert(name.into(), folder.into());
        }
    }
    for &name in INSTALLATIONS {
        if let Some(folder) = user.path(name).filter(|it| search.programs(&it.join("bin"))) {
            env.insert(name.into(), folder.into());
        }
    }

    // Drop unreadable folders from PATH: a shell would find a program there, and fail to run it.
    let path = user.variable("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref());
    let open = split_paths(path).filter(|folder| folder.is_relative() || search.programs(folder));
    // `pip install` puts programs there when it can't write to the interpreter's own folder.
    let installed = Some(home.join(".local/bin")).filter(|folder| join_paths([folder]).is_ok());
    if let Ok(path) = join_paths(open.chain(installed)) {
        env.insert("PATH".into(), path);
    }
    env
}

/// Grants files that a command names, and the installations of those that are programs.
pub(super) fn grant_files(files: &[PathBuf], readable: &mut Readable) {
    let mut search = Search { readable, seen: BTreeSet::new() };
    for file in files {
        search.program(file);
        search.readable.grant(file);
        // A virtual environment's interpreter is a link that leads out of it.
        let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
        folder.inspect(|folder| search.surroundings(folder));
    }
}

struct Search<'a> {
    readable: &'a mut Readable,
    /// The installations already visited, since they can refer to each other in a cycle.
    seen: BTreeSet<PathBuf>,
}

impl Search<'_> {
    /// Grants a folder of programs with what they need, and says whether they can be run.
    fn programs(&mut self, name: &Path) -> bool {
        let Ok(folder) = name.canonicalize() else { return false };
        if SYSTEM.iter().any(|system| name == Path::new(system)) {
            return true;
        }
        if !self.readable.grant(name) {
            return false;
        }
        if SYSTEM.iter().any(|system| folder == Path::new(system)) {
            return true;
        }
        self.surroundings(&folder);
        // Homebrew's many links all lead into its own cellar.
        if !folder.with_file_name("Cellar").exists() {
            let links =
                entries(&folder).filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()));
            links.for_each(|link| self.program(&link.path()));
        }
        true
    }

    /// Grants a symlink's target and its installation. A standalone script's folder is not granted.
    fn program(&mut self, link: &Path) {
        let Ok(target) = link.canonicalize() else { return };
        let is_new = !self.readable.covers(&target);
        // A link that leaves its folder may pass through other links, which must be granted too.
        let is_far = link.read_link().is_ok_and(|text| text.components().count() > 1);
        let is_granted = (is_new || is_far) && target.is_file() && self.readable.grant(link);
        if is_granted && is_new {
            target.parent().into_iter().for_each(|folder| self.surroundings(folder));
        }
    }

    /// Grants the installation that a resolved folder of programs belongs to.
    fn surroundings(&mut self, folder: &Path) {
        if let Some(store) = STORES.iter().find(|store| folder.starts_with(store)) {
            self.readable.grant(Path::new(store));
        } else if let Some(modules) =
            folder.ancestors().filter(|it| it.ends_with("node_modules")).last()
        {
            self.readable.grant(modules);
        } else if ["bin", "sbin", "condabin"].iter().any(|name| folder.ends_with(name)) {
            folder.parent().into_iter().for_each(|prefix| self.installation(prefix));
        }
    }

    fn installation(&mut self, prefix: &Path) {
        if prefix == Path::new("/usr") || !self.seen.insert(prefix.to_owned()) {
            return;
        }
        if !self.readable.is_guarded(prefix) && MARKS.iter().any(|it| prefix.join(it).exists()) {
            // `var` is where the databases of Homebrew and conda keep their data.
            for entry in entries(prefix).filter(|entry| entry.file_name() != "var") {
                self.readable.grant(&entry.path());
            }
            return;
        }
        for part in PARTS {
            self.readable.grant(&prefix.join(part));
        }
        if let Some(settings) = read_text(&prefix.join("pyvenv.cfg")) {
            self.base_interpreter(prefix, &settings);
        }
    }

    fn base_interpreter(&mut self, environment: &Path, settings: &str) {
        self.program(&environment.join("bin/python"));
        let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
        let base = pairs.find(|(key, _)| key.trim() == "home").map(|(_, it)| Path::new(it.trim()));
        if let Some(Ok(base)) = base.filter(|base| base.is_absolute()).map(Path::canonicalize) {
            self.surroundings(&base);
        }
    }
}
