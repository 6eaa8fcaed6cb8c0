//! withy's own stores of objects: making them, and moving commits in and out.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use withy_system::{blocking, durable};

use crate::error::AtPath;
use crate::objects::{Objects, secure, small};
use crate::program::Git;
use crate::{Borrowed, GitError, ObjectId, Spool, git_dir, pack};

/// A link to the lender's objects, for git2, which takes no path that is not UTF-8.
const LENDER: &str = "lender";

/// A bare repository of withy's own: the coordinator's store, or what a server's worker has been sent of that.
///
/// It has no config from the user or their repository, so nothing done in it runs their code. It owns every object that
/// it has made or been sent, since `git gc` spares only those of the lender's that a ref reaches
/// (`the_users_gc_takes_nothing_from_the_store`).
#[derive(Clone)]
pub struct Bare {
    pub(crate) path: PathBuf,
    pub(crate) git: Git,
    pub(crate) objects: Objects,
    /// The objects without the lender's.
    pub(crate) own_objects: Objects,
    pub(crate) borrowed: Borrowed,
}

impl Bare {
    /// A handle to the repository at `path`, which need not exist until `create`.
    pub fn at(path: PathBuf, borrowed: Borrowed) -> Self {
        let lender = borrowed.objects.as_ref().map(|_| path.join(LENDER));
        Self {
            git: Git::bare(&path).borrowing(borrowed.objects.as_slice()),
            objects: Objects::at(path.clone(), lender),
            own_objects: Objects::at(path.clone(), None),
            path,
            borrowed,
        }
    }

    /// Makes the repository, or brings what it borrows up to date.
    pub async fn create(&self) -> Result<(), GitError> {
        self.objects.forget();
        let path = self.path.clone();
        let borrowed = self.borrowed.clone();
        blocking(move || {
            let is_new = !fs::metadata(path.join("HEAD")).is_ok_and(|head| head.len() > 0);
            git_dir::write(&path, borrowed.is_sha256, &[("core.bare", "true")])?;
            if is_new {
                git_dir::sync(&path)?;
            }
            secure::remove_empty(&path.join("objects"));
            // A repository with no lender gets its shallow boundary with the packs that it is sent.
            let Some(objects) = &borrowed.objects else { return Ok(()) };
            let link = path.join(LENDER);
            if !fs::read_link(&link).is_ok_and(|target| target == *objects) {
                git_dir::remove(&link)?;
                symlink(objects, &link).at(&link)?;
            }
            // A format 1 store borrowed through `alternates`, which made its own objects look the same as the lender's.
            git_dir::remove(&path.join(git_dir::ALTERNATES))?;
            git_dir::write_shallow(&path, &borrowed.shallow)
        })
        .await
    }

    /// Packs what `wants` need beyond those of `haves` that are here.
    pub async fn pack(&self, wants: &[ObjectId], haves: &[ObjectId]) -> Result<Spool, GitError> {
        pack::make(&self.git, &self.path, wants, &self.present(haves.to_vec()).await?).await
    }

    /// Somewhere to collect a pack as it arrives.
    pub fn spool(&self) -> Spool {
        Spool::holding(&self.path, Vec::new())
    }

    /// Adds a pack's objects, if they are well formed and everything that they point to is here.
    pub async fn receive(&self, pack: &Spool) -> Result<(), GitError> {
        if let Some(bytes) = pack.in_memory().map(<[u8]>::to_vec)
            && let Ok(true) = self.objects.with(move |it| small::receive(it, &bytes)).await
        {
            return Ok(());
        }
        pack::receive(&self.git, pack, &["--strict"]).await
    }

    /// The changes from one commit to another, as a patch that `git apply` takes.
    pub async fn diff(
        &self,
        from: &ObjectId,
        to: &ObjectId,
        with_binary: bool,
    ) -> Result<Spool, GitError> {
        self.diff_around(from, to, with_binary, None).await
    }

    /// As `diff`, with `context` lines around each change.
    pub async fn diff_around(
        &self,
        from: &ObjectId,
        to: &ObjectId,
        with_binary: bool,
        context: Option<u32>,
    ) -> Result<Spool, GitError> {
        let patch = Spool::on_disk(&self.path)?;
        let call = self
            .git
            .call("diff-tree --patch --find-renames")
            .args(with_binary.then_some("--binary"))
            .args(context.map(|lines| format!("--unified={}", lines.min(1_000_000))))
            .args([from.as_str(), to.as_str()]);
        call.output_file(patch.handle().await?).run().await?;
        Ok(patch)
    }

    /// The changes to these files alone, for reading: binary ones are only named.
    pub async fn diff_of(
        &self,
        from: &ObjectId,
        to: &ObjectId,
        files: &[PathBuf],
    ) -> Result<Spool, GitError> {
        let patch = Spool::on_disk(&self.path)?;
        if !files.is_empty() {
            let git = self.git.clone().with("GIT_LITERAL_PATHSPECS", "1");
            let call = git
                .call("diff-tree --patch --no-renames")
                .args([from.as_str(), to.as_str(), "--"])
                .args(files);
            call.output_file(patch.handle().await?).run().await?;
        }
        Ok(patch)
    }

    /// Those of `texts`, which are single lines, that occur in some file of a commit.
    pub async fn texts_in(
        &self,
        commit: &ObjectId,
        texts: BTreeSet<Vec<u8>>,
    ) -> Result<BTreeSet<Vec<u8>>, GitError> {
        texts_in(&self.git, commit, texts).await
    }

    /// Whether the history of one of `tips` has `commit`.
    pub async fn is_reached(&self, commit: &ObjectId, tips: &[ObjectId]) -> Result<bool, GitError> {
        let call = self.git.call("rev-list --max-count=1").args([commit.as_str(), "--not"]);
        Ok(call.args(tips.iter().map(ObjectId::as_str)).run().await?.is_empty())
    }

    /// Points a ref at a commit. The last writer wins, and none waits for a lock.
    pub async fn set_ref(&self, name: &str, commit: &ObjectId) -> Result<(), GitError> {
        let path = self.path.join(name);
        let content = format!("{commit}\n");
        blocking(move || {
            fs::create_dir_all(path.parent().expect("a ref is in a folder")).at(&path)?;
            match fs::read(&path) {
                Ok(old) if old == content.as_bytes() => Ok(()),
                _ => durable::replace(&path, content.as_bytes()).at(&path),
            }
        })
        .await
    }

    /// Whether `set_ref` has set a ref of this name.
    pub fn has_ref(&self, name: &str) -> bool {
        self.path.join(name).is_file()
    }
}

pub(crate) async fn texts_in(
    git: &Git,
    commit: &ObjectId,
    mut texts: BTreeSet<Vec<u8>>,
) -> Result<BTreeSet<Vec<u8>>, GitError> {
    if texts.is_empty() {
        return Ok(texts);
    }
    let patterns: Vec<_> = texts.iter().flat_map(|text| [text, &b"\n"[..]].concat()).collect();
    let call = git.call("grep --text --only-matching -h --fixed-strings -f -");
    let (_, found) = call.arg(commit.as_str()).input(patterns).ask().await?;
    texts.retain(|text| memchr::memmem::find(&found, text).is_some());
    Ok(texts)
}
