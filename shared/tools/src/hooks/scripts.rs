//! Temporarily puts the user's versions of the hook scripts in the worktree while hooks run.

use std::{
    collections::BTreeSet,
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use withy_policy::Places;

use super::swap::Swap;
use crate::{file, target::Target};

const NAMES_PER_FOLDER: usize = 10_000;

/// In these folders only the user's code is left visible, since a new file beside a script could shadow one of its imports.
const SEALED: [&str; 2] = [".claude/hooks", ".withy/hooks"];

/// Names that stay visible in sealed folders, because hooks and `setup` keep their data there.
const KEPT: [&str; 3] = ["logs", "node_modules", ".venv"];
const KEPT_ENDINGS: [&str; 4] = ["log", "txt", "json", "jsonl"];

const SCRIPT_ENDINGS: [&str; 10] =
    ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "awk"];

/// The user's version of a file that a hook uses.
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

    fn is_at(&self, target: &Target) -> bool {
        let Ok((file, size)) = file::open(target) else { return false };
        let mode = file.metadata().map(|found| found.permissions().mode());
        let mut content = Vec::new();
        size == self.content.len() as u64
            && mode.is_ok_and(|mode| (mode & 0o100 != 0) == self.is_executable)
            && file.take(size).read_to_end(&mut content).is_ok()
            && content == self.content
    }

    /// `None` at the top of the project.
    fn folder(&self) -> Option<&Path> {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty())
    }
}

pub(super) struct Scripts {
    shelf: PathBuf,
    scripts: Vec<Script>,
    places: Places,
}

impl Scripts {
    pub(super) fn new(shelf: PathBuf, mut scripts: Vec<Script>, places: Places) -> Scripts {
        // Skip data files that are not near a script, such as a changelog: they are the work that the hook checks.
        let homes = scripts.iter().filter(|file| file.can_run()).filter_map(Script::folder);
        let homes: BTreeSet<PathBuf> = homes.map(PathBuf::from).collect();
        scripts.retain(|file| {
            file.can_run()
                || file.path.starts_with(".claude")
                || file.path.starts_with(".withy")
                || file.path.ancestors().any(|folder| homes.contains(folder))
        });
        Scripts { shelf, scripts, places }
    }

    /// Takes out any copies that a process left in the worktree when it died. It blocks.
    pub(super) fn restore(&self) -> io::Result<Swap> {
        let top = Target::top(&self.places).map_err(io::Error::other)?;
        Swap::begin(top.root().into(), self.shelf.clone())
    }

    /// Swaps in the user's copy of each script that differs in the worktree. It blocks.
    pub(super) fn install(&self) -> io::Result<Swap> {
        let top = Target::top(&self.places).map_err(io::Error::other)?;
        let mut swap = self.restore()?;
        for script in self.scripts.iter().filter(|script| !script.is_at(&top.at(&script.path))) {
            swap.put(&script.path, &script.content, script.is_executable)?;
        }
        let paths = || self.scripts.iter().map(|script| &script.path);
        let known: BTreeSet<_> = paths().flat_map(|path| path.ancestors()).collect();
        for folder in BTreeSet::from_iter(paths().flat_map(|path| path.ancestors().skip(1))) {
            // Python would run a compiled file in place of the script.
            let compiled = folder.join("__pycache__");
            if file::confirm_found(&top.at(&compiled)).is_ok() {
                swap.hide(&compiled)?;
            }
            if SEALED.iter().any(|sealed| folder.starts_with(sealed)) {
                let names = file::names(&top.at(folder), NAMES_PER_FOLDER)?;
                if names.len() == NAMES_PER_FOLDER {
                    let fault = format!("{} holds too many files", folder.display());
                    return Err(io::Error::other(fault));
                }
                for path in names.iter().map(|name| folder.join(name)) {
                    if !known.contains(path.as_path()) && !is_kept(&path) {
                        swap.hide(&path)?;
                    }
                }
            }
        }
        Ok(swap)
    }
}

fn is_kept(path: &Path) -> bool {
    KEPT.iter().any(|name| path.ends_with(name))
        || path.extension().is_some_and(|ending| KEPT_ENDINGS.iter().any(|it| ending == *it))
}
