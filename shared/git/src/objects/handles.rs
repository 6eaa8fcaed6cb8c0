//! Keeps a repository open between calls, as opening it costs more than most of them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use git2::Repository;
use withy_system::blocking;

use crate::{GitError, ObjectId};

/// A handle caches what it has read, so one that is older than this is not used again.
const LIFE: Duration = Duration::from_secs(1);
const MAX_IDLE: usize = 4;

/// The objects of one git directory.
#[derive(Clone)]
pub(crate) struct Objects {
    path: PathBuf,
    /// An object folder that is read too.
    lender: Option<PathBuf>,
    idle: Arc<Mutex<Vec<(Repository, Instant)>>>,
}

impl Objects {
    pub fn at(path: PathBuf, lender: Option<PathBuf>) -> Self {
        Self { path, lender, idle: Arc::default() }
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repository) -> Result<T, git2::Error> + Send + 'static,
    ) -> Result<T, GitError> {
        let objects = self.clone();
        blocking(move || objects.lend(work).map_err(|error| objects.failure(&error))).await
    }

    /// Whether all of `commits` can be read. It blocks.
    pub fn has_commits<'a>(&self, mut commits: impl Iterator<Item = &'a ObjectId>) -> bool {
        self.lend(|objects| {
            commits.try_for_each(|it| objects.find_commit(super::oid(it)?).map(drop))
        })
        .is_ok()
    }

    /// Drops the cached handles, so that the next call sees the disk as it is.
    pub fn forget(&self) {
        self.idle().clear();
    }

    pub(super) fn lend<T>(
        &self,
        work: impl FnOnce(&Repository) -> Result<T, git2::Error>,
    ) -> Result<T, git2::Error> {
        self.idle().retain(|(_, opened)| opened.elapsed() < LIFE);
        let idle = self.idle().pop();
        let (repository, opened) = match idle {
            Some(idle) => idle,
            None => (self.open()?, Instant::now()),
        };
        let done = work(&repository)?;
        let mut idle = self.idle();
        if idle.len() < MAX_IDLE {
            idle.push((repository, opened));
        }
        Ok(done)
    }

    pub(super) fn open(&self) -> Result<Repository, git2::Error> {
        static OPTIONS: Once = Once::new();
        // Otherwise git2 reads every object in a tree to write it. The store already checks what it is sent.
        OPTIONS.call_once(|| git2::opts::strict_object_creation(false));
        let repository = Repository::open_bare(&self.path)?;
        if let Some(lender) = &self.lender {
            repository.odb()?.add_disk_alternate(&lender.to_string_lossy())?;
        }
        Ok(repository)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Repository, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn failure(&self, error: &git2::Error) -> GitError {
        GitError::Objects { path: self.path.clone(), message: error.message().to_owned() }
    }
}
