//! The user's uncommitted edits as a commit, made without touching their index, files or stash.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::UserRepository;
use crate::error::AtPath;
use crate::program::{Git, fields, path_of};
use crate::{GitError, Identity, ObjectId};

const MESSAGE: &str = "Record the uncommitted changes that a withy run started from";

const MAX_SEARCHED_BYTES: u64 = 64 << 20;

/// Without these, git would write a shared index into the user's git directory, or refuse a file for its line ends.
const CONFIG: [(&str, &str); 2] = [("core.splitIndex", "false"), ("core.safecrlf", "false")];

/// A checkout's files as a commit.
#[derive(Debug)]
pub struct Edits {
    /// `None` if they are just as in the parent.
    pub commit: Option<ObjectId>,
    /// The repositories inside the checkout that have files which the commit lacks.
    pub nested: Vec<PathBuf>,
    /// The files with an unresolved conflict, which are taken as they are.
    pub conflicted: Vec<PathBuf>,
}

impl UserRepository {
    /// Commits the tracked files, and the untracked ones that are neither ignored nor in `left_out`, which has
    /// absolute paths. A file that is `withheld`, by its path from the top, stays as in `parent`. No ref points at the
    /// commit.
    pub async fn commit_edits(
        &self,
        parent: &ObjectId,
        author: &Identity,
        left_out: &HashSet<PathBuf>,
        withheld: &[PathBuf],
    ) -> Result<Edits, GitError> {
        let scratch = tempfile::tempdir().at(&std::env::temp_dir())?;
        let git = self.on_copy_of_index(&scratch.path().join("index")).await?;
        let unmerged = git.call("ls-files -z --unmerged").run().await?;
        let mut conflicted: Vec<_> = fields(&unmerged).filter_map(super::path_after_tab).collect();
        conflicted.dedup();

        let pathspecs = |magic: &'static str| {
            withheld.iter().map(move |file| OsString::from_iter([magic.as_ref(), file.as_os_str()]))
        };
        git.call("add --update --sparse --").args(pathspecs(":(exclude,literal)")).run().await?;
        if !withheld.is_empty() {
            git.call("reset --quiet")
                .args([parent.as_str(), "--"])
                .args(pathspecs(":(literal)"))
                .run()
                .await?;
        }
        let mut nested = edited_submodules(&git).await?;
        let untracked = git.call("ls-files -z --others --exclude-standard").run().await?;
        let mut added = Vec::new();
        for path in fields(&untracked) {
            // Only a nested repository is listed as a folder. Adding it would record a commit that nobody can fetch.
            if path.ends_with(b"/") {
                nested.push(path_of(path));
            } else if !left_out.contains(&self.top().join(path_of(path)))
                && !withheld.contains(&path_of(path))
            {
                added.extend(path.iter().chain(b"\0"));
            }
        }
        git.call("update-index --add --remove --replace -z --stdin").input(added).run().await?;

        let tree = git.call("write-tree").id().await?;
        if tree == git.call("rev-parse").arg(format!("{parent}^{{tree}}")).id().await? {
            return Ok(Edits { commit: None, nested, conflicted });
        }
        let git = git
            .with("GIT_AUTHOR_NAME", &author.name)
            .with("GIT_AUTHOR_EMAIL", &author.email)
            .with("GIT_COMMITTER_NAME", &author.name)
            .with("GIT_COMMITTER_EMAIL", &author.email);
        let call = git.call("commit-tree --no-gpg-sign");
        let commit = call.args([tree.as_str(), "-p", parent.as_str(), "-m", MESSAGE]).id().await?;
        Ok(Edits { commit: Some(commit), nested, conflicted })
    }

    /// The uncommitted files in which `find` finds a line that no file of `parent` has.
    pub async fn edits_holding(
        &self,
        parent: &ObjectId,
        find: impl Fn(&Path, &[u8]) -> BTreeSet<Vec<u8>>,
    ) -> Result<Vec<PathBuf>, GitError> {
        let status =
            self.git.call("status --porcelain -z --no-renames --untracked-files=all").run().await?;
        let read = |file: PathBuf| {
            let path = self.top().join(&file);
            let is_fit = path
                .symlink_metadata()
                .is_ok_and(|it| it.is_file() && it.len() <= MAX_SEARCHED_BYTES);
            let found = find(&file, &fs::read(Some(path).filter(|_| is_fit)?).ok()?);
            Some((file, found))
        };
        let mut files: Vec<_> =
            super::output::uncommitted_in(&status).into_iter().filter_map(read).collect();
        let found = files.iter().flat_map(|(_, lines)| lines.clone()).collect();
        let known = crate::objects::texts_in(&self.without_fetching(), parent, found).await?;
        files.retain(|(_, lines)| !lines.is_subset(&known));
        Ok(files.into_iter().map(|(file, _)| file).collect())
    }

    /// Git on a copy of the index, which knows what is staged, what a sparse checkout leaves out, and which files are unchanged.
    async fn on_copy_of_index(&self, copy: &Path) -> Result<Git, GitError> {
        let output =
            self.git.call("rev-parse --path-format=absolute --git-path index").run().await?;
        let index = path_of(output.strip_suffix(b"\n").unwrap_or(&output));
        match copy_with_time(&index, copy) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            copied => copied.at(&index)?,
        }
        // Append to any config that the user already passes through `GIT_CONFIG_COUNT`.
        let given =
            std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse::<u16>().ok());
        let given = usize::from(given.unwrap_or(0));
        let git = self.without_fetching().with("GIT_INDEX_FILE", copy);
        let git = git.with("GIT_CONFIG_COUNT", (given + CONFIG.len()).to_string());
        Ok(CONFIG.iter().zip(given..).fold(git, |git, ((key, value), number)| {
            git.with(&format!("GIT_CONFIG_KEY_{number}"), key)
                .with(&format!("GIT_CONFIG_VALUE_{number}"), value)
        }))
    }
}

/// Copies an index with its mtime, by which git finds the files that may have changed just as the index was written.
pub(super) fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = File::open(from)?;
    let mut copy = File::create(to)?;
    io::copy(&mut source, &mut copy)?;
    copy.set_modified(source.metadata()?.modified()?)
}

/// The submodules with uncommitted edits. The index must already have each one's commit, so that only edits differ.
async fn edited_submodules(git: &Git) -> Result<Vec<PathBuf>, GitError> {
    let output = git.call("diff-files -z --ignore-submodules=none").run().await?;
    let fields: Vec<_> = fields(&output).collect();
    let submodules = fields.chunks_exact(2).filter(|entry| entry[0].starts_with(b":160000"));
    Ok(submodules.map(|entry| path_of(entry[1])).collect())
}
