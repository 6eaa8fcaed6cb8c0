//! The user's git hooks, for work that is pushed and never comes into their checkout.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::UserRepository;
use crate::GitError;
use crate::error::AtPath;
use crate::program::path_of;

pub(super) const MESSAGE_HOOKS: [&str; 2] = ["prepare-commit-msg", "commit-msg"];
const WORK_HOOKS: [&str; 2] = ["pre-commit", "pre-push"];
const MAX_DEPTH: usize = 3;

/// The hooks that look at the work's files, and so must run beside a copy of those.
pub struct Hooks {
    /// Where git is to find them, from the top of a worktree.
    pub folder: PathBuf,
    /// Their scripts: each one's path from the top of a worktree, its text, and whether it is executable.
    pub files: Vec<(PathBuf, String, bool)>,
}

impl UserRepository {
    /// Gives nothing if the user has neither a `pre-commit` nor a `pre-push` hook.
    pub async fn work_hooks(&self) -> Result<Option<Hooks>, GitError> {
        let folder = self.hooks_folder().await?;
        let is_own = |hook: &Path| {
            // Git LFS's stock `pre-push` hook does not count, since withy uploads the LFS objects itself.
            let is_command = |line: &&str| !line.trim().is_empty() && !line.starts_with('#');
            let text = String::from_utf8_lossy(&fs::read(hook).unwrap_or_default()).into_owned();
            let is_stock = text.contains("git lfs pre-push")
                && text.lines().filter(is_command).all(|line| line.contains("lfs"));
            can_run(hook) && !is_stock
        };
        if !WORK_HOOKS.iter().any(|name| is_own(&folder.join(name))) {
            return Ok(None);
        }
        let top = scripts_folder(&folder);
        let place = match top.strip_prefix(self.top()) {
            Ok(inside) if !top.starts_with(&self.common_dir) && top != self.top() => inside,
            _ => Path::new(".git/hooks"),
        };
        let moved = |path: &Path| place.join(path.strip_prefix(&top).unwrap_or(path));
        let mut files = Vec::new();
        for path in files_in(&top, MAX_DEPTH) {
            match fs::read_to_string(&path) {
                Ok(text) => files.push((
                    moved(&path),
                    text.replace("git lfs pre-push", "true"),
                    can_run(&path),
                )),
                Err(cause) if WORK_HOOKS.iter().any(|name| path.ends_with(name)) => {
                    return Err(GitError::Io { path, cause });
                }
                Err(_) => {}
            }
        }
        Ok(Some(Hooks { folder: moved(&folder), files }))
    }

    /// Runs the user's message hooks, in their own checkout, where the hooks see none of the work. Gives the message as they
    /// leave it, or else their reason for refusing it.
    pub async fn judge_message(&self, message: &str) -> Result<Result<String, String>, GitError> {
        let folder = self.hooks_folder().await?;
        let file = tempfile::NamedTempFile::new_in(&self.common_dir).at(&self.common_dir)?;
        fs::write(&file, message).at(file.path())?;
        for (name, source) in MESSAGE_HOOKS.into_iter().zip([Some("message"), None]) {
            if can_run(&folder.join(name)) {
                let call = self.git.clone().with("GIT_EDITOR", ":").call_with_hooks("hook run");
                let (_, is_accepted, said) =
                    call.args([name, "--"]).arg(file.path()).args(source).run_telling().await?;
                if !is_accepted {
                    return Ok(Err(said));
                }
            }
        }
        Ok(Ok(String::from_utf8_lossy(&fs::read(&file).at(file.path())?).into_owned()))
    }

    async fn hooks_folder(&self) -> Result<PathBuf, GitError> {
        let call = self.git.call_with_hooks("rev-parse --path-format=absolute --git-path hooks");
        Ok(path_of(call.run().await?.trim_ascii_end()))
    }
}

/// Husky's hooks are in `.husky/_`, and run those in `.husky`.
pub(super) fn scripts_folder(hooks: &Path) -> PathBuf {
    if hooks.ends_with("_") { hooks.with_file_name("") } else { hooks.to_owned() }
}

fn can_run(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

fn files_in(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let inside = |path: PathBuf| match path.is_dir() {
        true if depth > 1 => files_in(&path, depth - 1),
        true => Vec::new(),
        false => vec![path],
    };
    paths.filter(|path| path.extension().is_none_or(|it| it != "sample")).flat_map(inside).collect()
}
