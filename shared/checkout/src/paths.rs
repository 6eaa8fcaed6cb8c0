//! Where the user's state and config are, and the crate's other path helpers.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Component, Path, PathBuf};

use withy_config::Sources;
use withy_git::IncludedFile;
use withy_home::Home;

use crate::error::{Error, Result};

pub const HOME_VARIABLE: &str = "WITHY_HOME";
/// Where an organisation puts its settings for Claude Code.
const MANAGED_FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// Opens the state folder, and makes it if it is new.
pub fn open_home(checkout: Option<&Path>) -> Result<Home> {
    Ok(Home::open(&home_path(checkout)?)?)
}

/// Where the state folder is, or will be.
pub fn home_path(checkout: Option<&Path>) -> Result<PathBuf> {
    let Some(chosen) = variable(HOME_VARIABLE) else {
        // The default is never refused, since some people keep their whole home folder in git.
        let state = base_folder("XDG_STATE_HOME", ".local/state").ok_or(Error::NoHome)?;
        return Ok(state.join("withy"));
    };
    let chosen = resolve(&chosen);
    if checkout.is_some_and(|checkout| chosen.starts_with(checkout)) {
        return Err(Error::HomeInCheckout(chosen));
    }
    Ok(chosen)
}

/// The config and settings files of the user, and of the project at `checkout`.
pub fn sources(checkout: Option<&Path>) -> Sources {
    Sources {
        project: checkout.map(project_config),
        user: user_config(),
        home: user_home(),
        claude_folder: variable("CLAUDE_CONFIG_DIR").map(|folder| resolve(&folder)),
        managed_folder: Some(MANAGED_FOLDER.into()),
        ..Sources::default()
    }
}

pub fn user_home() -> Option<PathBuf> {
    variable("HOME").filter(|path| path.is_absolute())
}

/// The withy binary.
pub fn program() -> Result<PathBuf> {
    env::current_exe().map_err(Error::NoProgram)
}

fn user_config() -> Option<PathBuf> {
    Some(base_folder("XDG_CONFIG_HOME", ".config")?.join("withy/config.toml"))
}

pub fn project_config(checkout: &Path) -> PathBuf {
    checkout.join(withy_config::PROJECT_CONFIG)
}

/// The absolute path without links or `..`, also where its end does not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    let absolute = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    absolute.components().fold(PathBuf::new(), |mut resolved, component| {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
        resolved.canonicalize().unwrap_or(resolved)
    })
}

/// At most `limit` bytes of the file at `real`, for a job to have at `path`.
pub(crate) fn read_file(real: &Path, path: &Path, limit: u64) -> io::Result<IncludedFile> {
    let file = File::open(real)?;
    let is_executable = file.metadata()?.permissions().mode() & 0o100 != 0;
    let mut content = Vec::new();
    file.take(limit).read_to_end(&mut content)?;
    Ok(IncludedFile { path: path.to_owned(), content, is_executable })
}

/// Paths as text, for a message.
pub(crate) fn texts(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<String> {
    paths.into_iter().map(|path| path.as_ref().to_string_lossy().into_owned()).collect()
}

/// An XDG base folder. The specification says to ignore a relative one.
fn base_folder(name: &str, in_home: &str) -> Option<PathBuf> {
    variable(name)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(variable("HOME")?.join(in_home)))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_not_there_yet_resolves_through_links() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("checkout")).unwrap();
        std::os::unix::fs::symlink("checkout", root.join("link")).unwrap();
        assert_eq!(resolve(&root.join("new/../link/state")), root.join("checkout/state"));
    }
}
