//! Keeps denied files from a job. The sandbox can't hide a file inside a folder that it grants, so the file is left
//! out of the worktree, and the job's git gets a repository of its own that never had it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use withy_system::blocking;

use super::SNAPSHOTS;
use crate::program::{Git, fields, joined, path_of};
use crate::{GitError, IncludedFile, ObjectId, Refs, Worktree, git_dir, pack};

/// How many commits are searched for a denied file that was later deleted. A longer history is hidden without a search.
const MAX_SEARCHED_COMMITS: usize = 5000;

impl Worktree {
    /// The tracked files that were left out.
    pub fn hidden(&self) -> &[PathBuf] {
        &self.hidden
    }

    /// The folders outside the worktree that the job's git may read.
    pub fn open_to_git(&self) -> Vec<PathBuf> {
        let mirror = (!self.is_closed()).then(|| self.checkout.mirror.path.clone());
        let (_, lists) = Self::git_folders_in(&self.slot, &self.checkout.repository);
        self.submodule_lenders().into_iter().chain(mirror).chain([lists]).collect()
    }

    /// Puts the denied files back for `setup`, with those of `included` that were withheld. Says whether there are any.
    pub async fn reveal(&mut self, included: &[IncludedFile]) -> Result<bool, GitError> {
        let Some(hides) = self.checkout.hides.clone() else { return Ok(false) };
        let tracked = self.stored_files().await?;
        let paths =
            joined(tracked.iter().filter(|it| hides(it)).map(|it| it.as_os_str().as_bytes()));
        let has_tracked = !paths.is_empty();
        if has_tracked {
            let git = self.git.clone().with("GIT_LITERAL_PATHSPECS", "1");
            let call = git.call(
                "restore --staged --worktree --ignore-skip-worktree-bits --pathspec-from-file=- --pathspec-file-nul --source",
            );
            call.arg(self.stored.as_str()).input(paths).run().await?;
        }
        let withheld: Vec<_> = included.iter().filter(|file| hides(&file.path)).cloned().collect();
        self.copy_in(withheld.iter(), &tracked)?;
        Ok(has_tracked || !withheld.is_empty())
    }

    /// Removes what `reveal` restored, and any denied files that `setup` made beside tracked ones, such as copies.
    pub async fn conceal(&mut self, included: &[IncludedFile]) -> Result<(), GitError> {
        self.hide_files().await?;
        let mut files = self.untracked().await?;
        files.retain(|file| !self.root.join(file).is_dir());
        files.extend(included.iter().map(|file| file.path.clone()));
        self.remove_inside(files.into_iter().filter(|file| self.hides(file))).await
    }

    /// Whether the real history is hidden from the job's git, which then has a one-commit history of its own.
    pub(super) fn is_closed(&self) -> bool {
        self.closed_mark(Path::new("")).exists()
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
        self.remove_inside(self.hidden.iter().cloned()).await?;
        self.disown_for_good(self.hidden.clone())
    }

    /// Removes files without following symlinks, which commands may have made.
    async fn remove_inside(&self, files: impl Iterator<Item = PathBuf>) -> Result<(), GitError> {
        let mut paths: Vec<_> = files.map(|file| self.root.join(file)).collect();
        let root = self.root.clone();
        blocking(move || {
            let is_past_link = |path: &Path| {
                path.ancestors().skip(1).take_while(|it| *it != root).any(Path::is_symlink)
            };
            paths.retain(|path| !is_past_link(path));
            paths.iter().try_for_each(|path| git_dir::remove(path))
        })
        .await
    }

    /// Whether anything that the job's refs would reach has a denied file.
    pub(super) async fn closes_history(&self) -> Result<bool, GitError> {
        if self.checkout.hides.is_none() {
            return Ok(false);
        }
        let branches = self.checkout.repository.refs.branches().map(|(_, tip)| tip.clone());
        let tips: Vec<_> = branches.chain([self.checkout.start.clone()]).collect();
        self.closes(&self.git, Path::new(""), &tips).await
    }

    /// Whether the history of `tips`, in the repository at `folder`, has a denied file. If so, the repository is marked closed.
    pub(super) async fn closes(
        &self,
        git: &Git,
        folder: &Path,
        tips: &[ObjectId],
    ) -> Result<bool, GitError> {
        if self.checkout.hides.is_none() {
            return Ok(false);
        }
        let count = git
            .call("rev-list --count --ignore-missing")
            .arg(format!("-{MAX_SEARCHED_COMMITS}"))
            .args(tips.iter().map(ObjectId::as_str))
            .run()
            .await?;
        let mut is_closed = count.trim_ascii() == MAX_SEARCHED_COMMITS.to_string().as_bytes();
        if !is_closed {
            let log = git
                .call("log -m --root --format= --name-only --no-renames --diff-filter=A -z --ignore-missing")
                .args(tips.iter().map(ObjectId::as_str));
            // A partial clone may lack the trees for this, so a failure counts as closed.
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

    /// Gives the job's git only one commit, of the files that it may see, with every branch pointing to it. Returns that commit.
    pub(super) async fn give_own_history(&self) -> Result<ObjectId, GitError> {
        let snapshots = self.slot.path.join(SNAPSHOTS);
        let commands = self.jobs_git_dir();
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
        git_dir::remove(&commands.join(git_dir::ALTERNATES))?;
        git_dir::remove(&commands.join("shallow"))?;
        pack::receive(&self.jobs_git(), &objects, &[]).await?;
        let refs = &self.checkout.repository.refs;
        let tips = refs.branches().map(|(name, _)| (name.clone(), commit.clone())).collect();
        self.write_refs(Refs { tips, ..refs.clone() }, &commit)?;
        Ok(commit)
    }

    /// The file that marks the repository at `folder` as closed, so that a worker that takes the slot over knows.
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
}
