//! Runs the user's commit hooks on the work, in the cases where git would run none, or would run hooks that the work changed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::scripts::{is_rooted, reached, run_by};
use super::trees::ScratchIndex;
use super::{Applier, ApplyError, Ending, HookWait, Method, Proposal};
use crate::error::AtPath;
use crate::program::{joined, path_of};
use crate::user::dirty::copy_with_time;
use crate::user::hooks::{MESSAGE_HOOKS, scripts_folder};
use crate::{GitError, ObjectId};

/// Name prefixes of hook managers' config files, without a leading dot.
const SETTINGS: [&str; 9] = [
    "commitlint",
    "cz.",
    "gitlint",
    "huskyrc",
    "lefthook",
    "lint-staged.config",
    "lintstagedrc",
    "overcommit",
    "pre-commit-config",
];

/// The user's hooks, as they stand before the work is applied.
pub(super) struct Hooks {
    /// Whether any of them runs on a commit, and so could refuse or change it.
    pub judge_commits: bool,
    /// The hooks' scripts and config files that the work changes.
    pub touched: Vec<PathBuf>,
}

impl Applier<'_> {
    /// Inspects the user's hooks. `files` are those that the work changes.
    pub(super) async fn hooks(
        &self,
        files: &[PathBuf],
        wait: &mut HookWait<'_>,
    ) -> Result<Hooks, ApplyError> {
        let ask = self.command(&["rev-parse", "--path-format=absolute", "--git-path", "hooks"]);
        let folder = path_of(wait.run("finding your hooks", ask, "").await?.trim_ascii_end());
        let can_run = |name: &&str| {
            fs::metadata(folder.join(name)).is_ok_and(|it| it.permissions().mode() & 0o111 != 0)
        };
        let judge_commits =
            ["pre-commit", "pre-merge-commit"].iter().chain(&MESSAGE_HOOKS).any(can_run);

        let top = scripts_folder(&folder);
        let scripts = fs::read_dir(&top).into_iter().flatten().flatten().map(|entry| entry.path());
        let scripts = scripts.filter(|path| path.extension().is_none_or(|it| it != "sample"));
        let scripts: Vec<_> = scripts.filter_map(|path| path.canonicalize().ok()).collect();
        let texts = scripts.iter().filter(|path| path.is_file()).flat_map(fs::read_to_string);
        let managers =
            files_at_top(self.root).filter(|file| is_setting(file) && !scripts.is_empty());
        let text: String = texts.chain(managers.flat_map(fs::read_to_string)).collect();
        let run = run_by(&text);
        let reached = reached(self.root, &top, &run);
        let is_hooks = |file: &&PathBuf| {
            let path = self.root.join(file);
            path.starts_with(&top) && top != self.root
                || scripts.contains(&path)
                || reached.contains(&path)
                || !scripts.is_empty() && is_setting(file)
                || run.iter().any(|word| word.ends_with(file) && (word == *file || is_rooted(word)))
        };
        Ok(Hooks { judge_commits, touched: files.iter().filter(is_hooks).cloned().collect() })
    }

    /// `tree`, with these paths as they are in `other`.
    async fn with_paths_of(
        &self,
        tree: &ObjectId,
        other: &ObjectId,
        paths: &[PathBuf],
    ) -> Result<ObjectId, GitError> {
        if paths.is_empty() {
            return Ok(tree.clone());
        }
        let index = self.scratch_index()?;
        let git = index.git.clone().with("GIT_LITERAL_PATHSPECS", "1");
        git.call("read-tree").arg(tree.as_str()).run().await?;
        let paths = joined(paths.iter().map(|path| path.as_os_str().as_encoded_bytes()));
        let reset = git.call("reset --quiet --pathspec-from-file=- --pathspec-file-nul");
        reset.arg(other.as_str()).input(paths).run().await?;
        git.call("write-tree").id().await
    }
}

impl Proposal<'_> {
    /// Writes the work's `files`, except the hooks' own, and runs the hooks on them and on each of `messages`, which they may
    /// change. Gives the result's tree with the hooks' edits. The caller must restore the files.
    pub(super) async fn run_hooks(
        &self,
        hooks: &Hooks,
        files: &[PathBuf],
        messages: Vec<&mut String>,
        wait: &mut HookWait<'_>,
    ) -> Result<ObjectId, ApplyError> {
        let applier = self.applier;
        let judged = applier.with_paths_of(&self.after, &self.before, &hooks.touched).await?;
        let dirty = applier.repository.uncommitted().await?;
        let index = self.stage_apart(&judged, wait).await?;
        let verdict = self.ask_hooks(hooks, &index, messages, wait).await;

        let staged = index.git.call("write-tree").id().await?;
        let altered = applier.changes(&judged, &staged).await?.into_iter().map(|it| it.path);
        let is_users = |path: &PathBuf| dirty.iter().any(|dirty| path.starts_with(dirty));
        let altered: Vec<_> =
            altered.filter(|path| !hooks.touched.contains(path) && !is_users(path)).collect();
        // Remove the files that a hook generated. They are committed with the work, and until then are not the user's.
        let generated =
            Vec::from_iter(altered.iter().filter(|path| !files.contains(path)).cloned());
        if !generated.is_empty() {
            let without = applier.with_paths_of(&staged, &judged, &generated).await?;
            let mut command =
                applier.command(&["read-tree", "-m", "-u", staged.as_str(), without.as_str()]);
            command.env("GIT_INDEX_FILE", &index.path);
            wait.run("putting files back", command, "").await?;
        }
        verdict?;
        Ok(applier.with_paths_of(&self.after, &staged, &altered).await?)
    }

    async fn ask_hooks(
        &self,
        hooks: &Hooks,
        index: &ScratchIndex,
        messages: Vec<&mut String>,
        wait: &mut HookWait<'_>,
    ) -> Result<(), ApplyError> {
        let applier = self.applier;
        let hook = |name: &str| {
            let mut command = applier.command(&["hook", "run", "--ignore-missing", name, "--"]);
            command.env("GIT_INDEX_FILE", &index.path).env("GIT_EDITOR", ":");
            command
        };
        wait.run("your `pre-commit` hook", hook("pre-commit"), "").await?;
        if self.method() == Method::Merge && !hooks.touched.is_empty() {
            wait.run("your `pre-merge-commit` hook", hook("pre-merge-commit"), "").await?;
        }

        let file = index.path.with_file_name("COMMIT_EDITMSG");
        for message in messages {
            fs::write(&file, &*message).at(&file)?;
            let [mut prepare, mut judge] = MESSAGE_HOOKS.map(hook);
            prepare.arg(&file).arg("message");
            judge.arg(&file);
            wait.run("your `prepare-commit-msg` hook", prepare, "").await?;
            wait.run("`commit-msg`", judge, "").await.map_err(|failure| match failure.how {
                Ending::Failed => {
                    let subject = message.lines().next().unwrap_or_default().to_owned();
                    ApplyError::Message { subject, failure }
                }
                _ => failure.into(),
            })?;
            *message = String::from_utf8_lossy(&fs::read(&file).at(&file)?).into_owned();
        }
        Ok(())
    }

    /// Writes the files of `tree` into the checkout, using a scratch index in which nothing else is staged.
    async fn stage_apart(
        &self,
        tree: &ObjectId,
        wait: &mut HookWait<'_>,
    ) -> Result<ScratchIndex, ApplyError> {
        let applier = self.applier;
        let before = self.before.as_str();
        let index = applier.scratch_index()?;
        let users = applier.git_dir.join("index");
        // A copy knows what a sparse checkout leaves out, and which files need not be read again.
        if users.exists() {
            copy_with_time(&users, &index.path).at(&users)?;
        }
        for arguments in [
            &["read-tree", "--reset", before][..],
            &["update-index", "-q", "--refresh"],
            &["read-tree", "-m", "-u", "--no-recurse-submodules", before, tree.as_str()],
        ] {
            let mut command = applier.command(arguments);
            command.env("GIT_INDEX_FILE", &index.path);
            wait.run("writing the files", command, "").await?;
        }
        Ok(index)
    }
}

fn is_setting(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    SETTINGS.iter().any(|start| name.trim_start_matches('.').starts_with(start))
}

fn files_at_top(root: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path())
}
