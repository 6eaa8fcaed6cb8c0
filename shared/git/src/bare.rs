use std::path::PathBuf;

use withy_system::blocking;

use crate::error::AtPath;
use crate::objects::{Objects, small};
use crate::program::{Git, path_of};
use crate::{GitError, ObjectId, Spool, git_dir, pack};

/// Git itself follows a chain of alternates only five deep.
const MAX_LENDERS: usize = 32;

/// The objects that a repository of withy's borrows instead of copying.
#[derive(Clone, Debug, PartialEq)]
pub struct Borrowed {
    /// The lender's object folder. `None` on a team's server, which is sent the objects.
    pub objects: Option<PathBuf>,
    /// The commits at which the lender's history stops.
    pub shallow: Vec<ObjectId>,
    pub is_sha256: bool,
}

impl Borrowed {
    /// The lender's object folder, and those that it borrows from in turn.
    pub fn folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::from_iter(self.objects.clone());
        for position in 0..MAX_LENDERS {
            let Some(folder) = folders.get(position).cloned() else { break };
            let alternates = std::fs::read(folder.join("info/alternates")).unwrap_or_default();
            let lines = alternates
                .split(|byte| *byte == b'\n')
                .filter(|line| !line.is_empty() && !line.starts_with(b"#"));
            folders.extend(lines.map(|line| folder.join(path_of(line))));
        }
        folders
    }
}

/// A bare repository of withy's own: the coordinator's store, or a worker's mirror.
///
/// It has no config from the user or their repository, so nothing done in it runs their code.
#[derive(Clone)]
pub struct Bare {
    pub(crate) path: PathBuf,
    pub(crate) git: Git,
    pub(crate) objects: Objects,
    borrowed: Borrowed,
}

impl Bare {
    /// Names the repository at `path`, which `create` makes.
    pub fn at(path: PathBuf, borrowed: Borrowed) -> Self {
        let git =
            Git::isolated(&path, &path, std::env::vars_os().filter(|(name, _)| name != "HOME"));
        Self { objects: Objects::at(path.clone()), path, git, borrowed }
    }

    /// Makes the repository, or brings what it borrows up to date.
    pub async fn create(&self) -> Result<(), GitError> {
        self.objects.forget();
        let (path, borrowed) = (self.path.clone(), self.borrowed.clone());
        blocking(move || git_dir::write(&path, &borrowed, &[("core.bare", "true")])).await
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
    pub async fn receive(&self, pack: Spool) -> Result<(), GitError> {
        if let Some(bytes) = pack.in_memory().map(<[u8]>::to_vec)
            && let Ok(true) = self.objects.with(move |it| small::receive(it, &bytes)).await
        {
            return Ok(());
        }
        pack::receive(&self.git, &pack, &["--strict"]).await
    }

    /// The changes from one commit to another, as a patch that `git apply` takes.
    pub async fn diff(
        &self,
        from: &ObjectId,
        to: &ObjectId,
        with_binary: bool,
    ) -> Result<Spool, GitError> {
        let patch = Spool::on_disk(&self.path)?;
        let call = self
            .git
            .call("diff-tree --patch --find-renames")
            .args(with_binary.then_some("--binary"))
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

    /// Points a ref at a commit. The last writer wins, and none waits for a lock.
    pub async fn set_ref(&self, name: &str, commit: &ObjectId) -> Result<(), GitError> {
        let (path, content) = (self.path.join(name), format!("{commit}\n"));
        blocking(move || {
            std::fs::create_dir_all(path.parent().expect("a ref is in a folder")).at(&path)?;
            git_dir::replace(&path, content.as_bytes())
        })
        .await
    }

    /// Reads a ref that `set_ref` wrote.
    pub async fn get_ref(&self, name: &str) -> Option<ObjectId> {
        ObjectId::from_output(&tokio::fs::read(self.path.join(name)).await.ok()?).ok()
    }

    /// What a git directory needs in order to borrow from this one.
    pub fn lend(&self) -> Borrowed {
        Borrowed { objects: Some(self.path.join("objects")), ..self.borrowed.clone() }
    }
}
