//! The folder that `CLAUDE_PROJECT_DIR` names: the user's scripts, among links to the worktree.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use withy_policy::Places;

use crate::{file, permission::Target};

const LINKS_PER_FOLDER: usize = 10_000;

/// These hold the user's files alone, as a new file beside a script can stand in for one that the
/// script imports.
const SEALED: [&str; 2] = [".claude/hooks", ".withy/hooks"];

const SCRIPT_ENDINGS: [&str; 10] =
    ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "awk"];

/// A file of a hook, as the user has it.
pub struct Script {
    /// From the top of the project, with no `..` in it.
    pub path: PathBuf,
    pub content: Vec<u8>,
    pub is_executable: bool,
}

impl Script {
    fn can_run(&self) -> bool {
        let ending = self.path.extension().unwrap_or_default();
        self.is_executable
            || self.content.starts_with(b"#!")
            || SCRIPT_ENDINGS.iter().any(|known| ending == *known)
    }

    /// `None` at the top of the project.
    fn folder(&self) -> Option<&Path> {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty())
    }
}

pub(super) struct Project {
    folder: PathBuf,
    scripts: Vec<Script>,
    places: Places,
    /// It also keeps two hooks from preparing at once.
    is_filled: Mutex<bool>,
}

impl Project {
    pub(super) fn new(folder: PathBuf, mut scripts: Vec<Script>, places: Places) -> Project {
        // Data that lies apart from any script, such as a changelog, is the work that a hook checks.
        let homes = scripts.iter().filter(|file| file.can_run()).filter_map(Script::folder);
        let homes: BTreeSet<PathBuf> = homes.map(PathBuf::from).collect();
        scripts.retain(|file| {
            file.can_run()
                || file.path.starts_with(".claude")
                || file.path.starts_with(".withy")
                || file.folder().is_some_and(|folder| homes.contains(folder))
        });
        Project { folder, scripts, places, is_filled: Mutex::new(false) }
    }

    /// Brings the folder up to date with the worktree, and names it. It blocks.
    pub(super) fn prepare(&self) -> io::Result<PathBuf> {
        // With no script to protect, the real folder serves better than links to it.
        if self.scripts.is_empty() {
            return Ok(self.places.worktree.clone());
        }
        let mut is_filled = self.is_filled.lock().unwrap_or_else(PoisonError::into_inner);
        if !*is_filled {
            self.scripts.iter().try_for_each(|script| self.write(script))?;
            *is_filled = true;
        }
        let top = Target::top(&self.places).map_err(io::Error::other)?;
        let folders = self.scripts.iter().flat_map(|script| script.path.ancestors().skip(1));
        for folder in BTreeSet::from_iter(folders) {
            if !SEALED.iter().any(|sealed| folder.starts_with(sealed)) {
                self.link(&top.at(folder))?;
            }
        }
        Ok(self.folder.clone())
    }

    /// The paths that lead to something else here than in the worktree.
    pub(super) fn own_paths(&self) -> Vec<&str> {
        let paths = || self.scripts.iter().map(|script| script.path.as_path());
        let sealed =
            SEALED.into_iter().filter(|sealed| paths().any(|path| path.starts_with(sealed)));
        paths().filter_map(Path::to_str).chain(sealed).collect()
    }

    fn write(&self, script: &Script) -> io::Result<()> {
        let path = self.folder.join(&script.path);
        fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
        let _ = fs::remove_file(&path);
        let mode = if script.is_executable { 0o700 } else { 0o600 };
        File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?
            .write_all(&script.content)
    }

    fn link(&self, source: &Target) -> io::Result<()> {
        let here = self.folder.join(source.relative());
        let names = BTreeSet::from_iter(file::names(source, LINKS_PER_FOLDER).unwrap_or_default());
        for entry in fs::read_dir(&here)? {
            let entry = entry?;
            if entry.file_type()?.is_symlink() && !names.contains(&entry.file_name()) {
                fs::remove_file(entry.path())?;
            }
        }
        for name in names {
            match symlink(source.absolute().join(&name), here.join(&name)) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
