//! Keeps denied files from a job. The sandbox can't hide a file inside a folder that it grants, so the file is left
//! out of the worktree, and the job's git gets a repository of its own that never had it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use withy_system::blocking;

use super::{COMMANDS, SNAPSHOTS};
use crate::program::{Git, fields, path_of};
use crate::{GitError, IncludedFile, ObjectId, Worktree, git_dir, pack};

/// How many commits are searched for a denied file that has since been deleted. A longer history is closed unsearched.
const MAX_SEARCHED_COMMITS: usize = 5000;

impl Worktree {
    /// The tracked files that were left out.
    pub fn hidden(&self) -> &[PathBuf] {
        &self.hidden
    }

    /// The object folders that the job's commands may read.
    pub fn open_objects(&self) -> Vec<PathBuf> {
        let submodules = self
            .checkout
            .repository
            .submodules
            .iter()
            .filter(|submodule| !self.is_marked_closed(&submodule.path));
        let own = (!self.is_marked_closed(Path::new(""))).then(|| self.checkout.mirror.lend());
        own.iter()
            .chain(submodules.filter_map(|submodule| submodule.borrowed.as_ref()))
            .flat_map(|borrowed| borrowed.folders())
            .collect()
    }

    /// Puts the denied files back, and those of `included` that were withheld. No agent may work here afterwards.
    pub async fn reveal(&mut self, included: &[IncludedFile]) -> Result<(), GitError> {
        let Some(hides) = self.checkout.hides.take() else { return Ok(()) };
        let tracked = self.stored_files().await?;
        let paths: Vec<_> = tracked
            .iter()
            .filter(|file| hides(file))
            .flat_map(|file| [file.as_os_str().as_bytes(), b"\0"].concat())
            .collect();
        if !paths.is_empty() {
            let git = self.git.clone().with("GIT_LITERAL_PATHSPECS", "1");
            let call = git.call(
                "restore --staged --worktree --pathspec-from-file=- --pathspec-file-nul --source",
            );
            call.arg(self.stored.as_str()).input(paths).run().await?;
        }
        self.include(&included.iter().filter(|file| hides(&file.path)).cloned().collect::<Vec<_>>())
            .await
    }

    pub(super) fn hides(&self, file: &Path) -> bool {
        self.checkout.hides.as_ref().is_some_and(|hides| hides(file))
    }

    /// Removes the denied files that the index has, and keeps them in every snapshot as they are.
    pub(super) async fn hide_files(&mut self) -> Result<(), GitError> {
        if self.checkout.hides.is_none() {
            return Ok(());
        }
        let tracked = self.tracked().await?;
        self.hidden = fields(&tracked).map(path_of).filter(|file| self.hides(file)).collect();
        let paths: Vec<_> = self.hidden.iter().map(|file| self.root.join(file)).collect();
        blocking(move || paths.iter().try_for_each(|path| git_dir::remove(path))).await?;
        self.disown_for_good(self.hidden.clone())
    }

    /// Whether a commit of the repository at `folder`, or one before it, has a denied file. It is then marked closed.
    pub(super) async fn closes(
        &self,
        git: &Git,
        folder: &Path,
        commit: &ObjectId,
    ) -> Result<bool, GitError> {
        if self.checkout.hides.is_none() {
            return Ok(false);
        }
        let count = git
            .call("rev-list --count")
            .arg(format!("-{MAX_SEARCHED_COMMITS}"))
            .arg(commit.as_str())
            .run()
            .await?;
        let mut is_closed = count.trim_ascii() == MAX_SEARCHED_COMMITS.to_string().as_bytes();
        if !is_closed {
            let log = git
                .call("log -m --root --format= --name-only --no-renames --diff-filter=A -z")
                .arg(commit.as_str());
            // A partial clone may lack the trees to tell.
            is_closed = log.run().await.map_or(true, |added| {
                fields(&added)
                    .any(|file| self.hides(&folder.join(path_of(file.trim_ascii_start()))))
            });
        }
        if is_closed {
            git_dir::replace(&self.closed_mark(folder), b"")?;
        }
        Ok(is_closed)
    }

    /// Gives the job's git one commit of the files that it may see, and no other objects. Gives that commit.
    pub(super) async fn give_own_history(&self) -> Result<ObjectId, GitError> {
        let (snapshots, commands) = (self.slot.path.join(SNAPSHOTS), self.slot.path.join(COMMANDS));
        let git = self.git.clone().with("GIT_INDEX_FILE", snapshots.join("index.visible"));
        git.call("read-tree").arg(self.checkout.start.as_str()).run().await?;
        let tracked = git.call("ls-files -z").run().await?;
        let hidden = fields(&tracked)
            .filter(|file| self.hides(&path_of(file)))
            .flat_map(|file| [file, b"\0"].concat());
        git.call("update-index --force-remove -z --stdin")
            .input(hidden.collect::<Vec<_>>())
            .run()
            .await?;
        let tree = git.call("write-tree").id().await?;
        let commit = git
            .call("commit-tree -m")
            .args(["The files at the start of this task", tree.as_str()])
            .id()
            .await?;

        let objects = pack::make(&git, &snapshots, std::slice::from_ref(&commit), &[]).await?;
        git_dir::remove(&commands.join("objects/info/alternates"))?;
        git_dir::remove(&commands.join("shallow"))?;
        pack::receive(&git.with("GIT_DIR", &commands), &objects, &[]).await?;
        git_dir::replace(&commands.join(git_dir::BRANCH), format!("{commit}\n").as_bytes())?;
        Ok(commit)
    }

    /// The marks are files, so that a worker that takes the slot over finds them.
    fn closed_mark(&self, folder: &Path) -> PathBuf {
        let name: String = folder
            .as_os_str()
            .as_bytes()
            .iter()
            .take(100)
            .map(|byte| format!("{byte:02x}"))
            .collect();
        self.slot.path.join(SNAPSHOTS).join(format!("closed-{name}"))
    }

    fn is_marked_closed(&self, folder: &Path) -> bool {
        self.closed_mark(folder).exists()
    }
}
