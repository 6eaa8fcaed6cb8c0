//! One run's own copy of what its refs reach, which is all the history that its jobs can read.
//!
//! The bulk of it is the default branch's. That is packed once, in the pool's `trunk` folder, and linked into each mirror.

use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::OnceCell;
use withy_system::blocking;

use crate::error::AtPath;
use crate::moved::link_all;
use crate::objects::{Objects, secure};
use crate::program::Git;
use crate::refs::PACKED;
use crate::{
    Bare, Borrowed, CommitFiles, GitError, ObjectId, Pool, Refs, Spool, folders_in, git_dir, pack,
};

/// A marker file, written once the mirror has all that its refs and the base reach.
const COMPLETE: &str = "complete";
/// A file of the refs that jobs get. The mirror's own refs are those of the jobs' `origin`.
const JOBS_REFS: &str = "jobs-refs";
/// A file that names the last start commit that was copied in.
const LATEST: &str = "latest";
/// Every job that uses the mirror shares a lock on it.
const LOCK: &str = "lock";
/// The most commits that a run copies for itself beyond the packed trunk. Past that, the trunk is repacked.
const MAX_BEYOND_TRUNK: usize = 1000;
/// How many unused mirrors a pool keeps. One that is needed again is made again.
const MAX_IDLE: usize = 8;
const POLL: Duration = Duration::from_millis(10);

/// A mirror as one job needs it. Opening it copies nothing, so that a job can begin while [`Mirror::fill`] is at work.
#[derive(Clone)]
pub struct Mirror {
    /// The repository to copy from. It has every object, so no job may read it.
    pub(crate) source: Bare,
    pub(crate) path: PathBuf,
    pub(crate) start: ObjectId,
    pub(crate) pool: Pool,
    pub(crate) base: ObjectId,
    refs: Refs,
    filled: Arc<OnceCell<()>>,
    _in_use: Arc<File>,
}

impl Mirror {
    /// Whether the mirror `name` needs nothing more from its source than a job's start.
    pub fn is_complete(pool: &Pool, name: &str) -> bool {
        pool.mirror(name).join(COMPLETE).exists()
    }

    pub async fn open(
        pool: &Pool,
        name: &str,
        source: Bare,
        refs: &Refs,
        [base, start]: [&ObjectId; 2],
    ) -> Result<Self, GitError> {
        let path = pool.mirror(name);
        let borrowed = source.borrowed.clone();
        let folder = path.clone();
        let needed = base.clone();
        fs::create_dir_all(pool.modules()).at(&pool.modules())?;
        let in_use = blocking(move || {
            let lock = hold(&folder)?;
            if folder.join(COMPLETE).exists() && is_damaged(&folder, &needed) {
                git_dir::remove(&folder.join(COMPLETE))?;
            }
            if !folder.join(COMPLETE).exists() {
                git_dir::write_shallow(&folder, &borrowed.shallow)?;
                git_dir::write(&folder, borrowed.is_sha256, &[("core.bare", "true")])?;
            }
            Ok::<_, GitError>(Arc::new(lock))
        });
        Ok(Self {
            _in_use: in_use.await?,
            source,
            path,
            start: start.clone(),
            pool: pool.clone(),
            base: base.clone(),
            refs: refs.clone(),
            filled: Arc::default(),
        })
    }

    /// Copies in whatever the job lacks. It is safe to cancel, and to call again or from several processes.
    pub async fn fill(&self) -> Result<(), GitError> {
        let fill = || async {
            if !self.path.join(COMPLETE).exists() {
                let _alone = lock_folder(&self.pool.mirrors()).await?;
                if !self.path.join(COMPLETE).exists() {
                    self.copy_history().await?;
                    if is_damaged(&self.path, &self.base) {
                        git_dir::remove(&self.pool.trunks())?;
                        self.copy_history().await?;
                    }
                    let path = self.path.clone();
                    blocking(move || git_dir::sync(&path)).await?;
                    git_dir::replace(&self.path.join(COMPLETE), b"")?;
                }
            }
            self.copy_start().await
        };
        self.filled.get_or_try_init(fill).await.map(drop)
    }

    /// Somewhere to collect a pack as it arrives.
    pub fn spool(&self) -> Spool {
        Spool::holding(&self.path, Vec::new())
    }

    pub fn base_files(&self) -> Result<CommitFiles, GitError> {
        CommitFiles::open(&self.source.objects, &self.base)
    }

    /// The folder that whoever borrows from the mirror must be able to read.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub async fn base_reaches(&self, commit: &str) -> bool {
        let call =
            self.source.git.call("merge-base --is-ancestor").args([commit, self.base.as_str()]);
        commit == self.base.as_str() || call.run().await.is_ok()
    }

    /// The folder that has the submodules' histories.
    pub fn modules(&self) -> PathBuf {
        self.pool.modules()
    }

    /// The object folders that git must be able to read until the mirror is filled.
    pub fn source_folders(&self) -> Vec<PathBuf> {
        [self.source.path.join("objects")]
            .into_iter()
            .chain(self.source.borrowed.folders())
            .collect()
    }

    /// What a git directory needs in order to borrow from the mirror.
    pub(crate) fn lend(&self) -> Result<Borrowed, GitError> {
        Ok(Borrowed {
            objects: Some(self.path.join("objects")),
            shallow: git_dir::shallow(&self.path)?,
            is_sha256: self.base.is_sha256(),
        })
    }

    /// The refs that a filled mirror has the objects of.
    pub(crate) fn refs(&self) -> Refs {
        Refs {
            default_branch: self.refs.default_branch.clone(),
            ..Refs::read(&self.path.join(JOBS_REFS))
        }
    }

    async fn copy_history(&self) -> Result<(), GitError> {
        let git = self.git().borrowing(&self.source_folders());
        let mut refs = self.refs.clone();
        // The user may have deleted a branch since the run began, and collected its commits.
        let present = self.source.present(refs.ids().cloned().collect()).await?;
        refs.tips.retain(|_, id| present.contains(id));
        refs.write(&self.path.join(PACKED))?;
        refs.drop_unreached_tags(&git, &self.base).await?;
        refs.write(&self.path.join(JOBS_REFS))?;
        refs.of_origin().write(&self.path.join(PACKED))?;

        let packs = self.path.join("objects/pack");
        let mut haves = Vec::new();
        git_dir::remove(&self.path.join(LATEST))?;
        // Remove only the packs, not the folder: another job that opens the mirror may be creating it.
        for pack in fs::read_dir(&packs).at(&packs)?.flatten() {
            git_dir::remove(&pack.path())?;
        }
        if let Some(trunk) = refs.trunk() {
            let (folder, commit) = self.packed_trunk(&git, trunk).await?;
            link_all(&folder, &packs)?;
            haves.push(commit);
        }
        let wants = refs.ids().chain([&self.base]).filter(|id| !haves.contains(id));
        let wants: Vec<_> = wants.cloned().collect();
        if !wants.is_empty() {
            pack::write(&git, &packs, pack::revisions(&wants, &haves), self.is_partial()).await?;
        }
        if self.is_partial() {
            self.copy_missing_files(&git, &packs).await?;
        }
        let pool = self.pool.clone();
        blocking(move || remove_idle(&pool)).await
    }

    /// Finds or makes a pack of the history of `trunk` or a recent ancestor. Returns its folder and that commit.
    async fn packed_trunk(
        &self,
        git: &Git,
        trunk: &ObjectId,
    ) -> Result<(PathBuf, ObjectId), GitError> {
        let mut hasher = DefaultHasher::new();
        git_dir::shallow(&self.path)?.hash(&mut hasher);
        let trunks = self.pool.trunks();
        let cuts = format!("-{:x}", hasher.finish());
        for folder in folders_in(&trunks)? {
            let name = folder.file_name().and_then(|name| name.to_str()?.strip_suffix(&cuts));
            if let Some(commit) = name.and_then(|name| name.parse().ok())
                && is_shortly_before(git, &commit, trunk).await
            {
                return Ok((folder, commit));
            }
        }
        git_dir::remove(&trunks)?;
        let draft = trunks.join("draft");
        let folder = trunks.join(format!("{trunk}{cuts}"));
        fs::create_dir_all(&draft).at(&draft)?;
        pack::write(git, &draft, format!("{trunk}\n"), self.is_partial()).await?;
        fs::rename(&draft, &folder).at(&folder)?;
        Ok((folder, trunk.clone()))
    }

    /// Copies the base's files that the mirror lacks. A partial clone may have fetched them only after the trunk was packed.
    async fn copy_missing_files(&self, git: &Git, packs: &Path) -> Result<(), GitError> {
        let call = self.git().call("rev-list --objects --quiet --no-walk --missing=print");
        let missing = call.arg(self.base.as_str()).run().await?;
        pack::write(git, packs, String::from_utf8_lossy(&missing).replace('?', ""), true).await
    }

    async fn copy_start(&self) -> Result<(), GitError> {
        let latest = fs::read(self.path.join(LATEST)).unwrap_or_default();
        let haves: Vec<_> =
            ObjectId::from_output(&latest).into_iter().chain([self.base.clone()]).collect();
        if haves.contains(&self.start) {
            return Ok(());
        }
        let objects = self.source.pack(std::slice::from_ref(&self.start), &haves).await?;
        pack::receive(&self.git(), &objects, &[]).await?;
        git_dir::replace(&self.path.join(LATEST), self.start.as_str().as_bytes())
    }

    fn is_partial(&self) -> bool {
        self.source.borrowed.is_partial()
    }

    fn git(&self) -> Git {
        Git::bare(&self.path)
    }
}

/// Whether a mirror has lost objects, or can't read the base or a branch.
fn is_damaged(folder: &Path, base: &ObjectId) -> bool {
    let objects = Objects::at(folder.to_owned(), None);
    let refs = Refs::read(&folder.join(JOBS_REFS));
    let commits = refs.branches().map(|(_, tip)| tip).chain([base]);
    secure::remove_empty(&folder.join("objects")) || !objects.has_commits(commits)
}

async fn is_shortly_before(git: &Git, commit: &ObjectId, later: &ObjectId) -> bool {
    if commit == later {
        return true;
    }
    let call = git.call("rev-list --left-right --count").arg(format!("{commit}...{later}"));
    let counts = String::from_utf8_lossy(&call.run().await.unwrap_or_default()).into_owned();
    let beyond = counts.trim_end().strip_prefix("0\t").and_then(|count| count.parse().ok());
    beyond.is_some_and(|count: usize| count <= MAX_BEYOND_TRUNK)
}

/// Makes a mirror's folder, and keeps it from being removed while the file is open.
fn hold(folder: &Path) -> Result<File, GitError> {
    let path = folder.join(LOCK);
    loop {
        fs::create_dir_all(folder).at(folder)?;
        let lock = File::create(&path).at(&path)?;
        lock.lock_shared().at(&path)?;
        // Whoever had the lock may have been removing the mirror.
        if path.exists() {
            return lock.set_modified(SystemTime::now()).map(|()| lock).at(&path);
        }
    }
}

/// Locks a folder by polling, since a thread that is blocked on a lock would keep the process from exiting.
async fn lock_folder(folder: &Path) -> Result<File, GitError> {
    let lock = File::open(folder).at(folder)?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            Err(TryLockError::Error(error)) => return Err(error).at(folder),
        }
    }
}

fn remove_idle(pool: &Pool) -> Result<(), GitError> {
    let mut mirrors = folders_in(&pool.mirrors())?;
    mirrors.sort_by_cached_key(|it| fs::metadata(it.join(LOCK)).and_then(|it| it.modified()).ok());
    for mirror in mirrors.iter().rev().skip(MAX_IDLE) {
        if let Ok(lock) = File::open(mirror.join(LOCK))
            && lock.try_lock().is_ok()
        {
            // Rename it first, so that nobody finds a half-removed mirror.
            let gone = pool.0.join("removed");
            git_dir::remove(&gone)?;
            fs::rename(mirror, &gone).at(mirror)?;
            git_dir::remove(&gone)?;
        }
    }
    Ok(())
}
