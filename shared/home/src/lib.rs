//! Where things are in the state folder, which a coordinator and the clients on its machine share.
//!
//! It makes the folders, and keeps them private. It knows nothing of what the files in them hold.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use withy_git::{Bare, Borrowed, Pool, RepositoryId};
use withy_run::{RunId, TaskId};

/// A socket's path must fit in 108 bytes on Linux and 104 on macOS, with its terminator.
const MAX_SOCKET_PATH_BYTES: usize = 100;

/// The state folder, `WITHY_HOME`.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    socket: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    #[error("could not use {} for withy's state: {cause}", path.display())]
    Unusable { path: PathBuf, cause: io::Error },
    #[error("{} should hold withy's socket, but it is not a folder that only you can open", path.display())]
    SharedSocketFolder { path: PathBuf },
}

impl Home {
    /// Opens the folder, and makes it if need be so that only its owner can enter.
    pub fn open(path: &Path) -> Result<Self, HomeError> {
        let path = make_private(path)?.canonicalize().map_err(unusable(path))?;
        close_to_others(&path);
        let socket = path.join("coordinator.sock");
        let socket = if socket.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
            socket
        } else {
            short_socket(&path)?
        };
        Ok(Self { path, socket })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Where a coordinator that was started on demand writes its log.
    pub fn log_file(&self) -> PathBuf {
        self.path.join("coordinator.log")
    }

    pub fn lock_file(&self) -> PathBuf {
        self.path.join("coordinator.lock")
    }

    pub fn journal(&self) -> PathBuf {
        self.path.join("journal")
    }

    /// Whether a folder of the home is a journal that was set aside.
    pub fn is_damaged_journal(folder: &Path) -> bool {
        folder.file_name().is_some_and(|name| name.as_bytes().starts_with(b"journal.damaged-"))
    }

    pub fn stores(&self) -> PathBuf {
        self.path.join("stores")
    }

    pub fn runs(&self) -> PathBuf {
        self.path.join("runs")
    }

    pub fn store(&self, repository: &RepositoryId) -> PathBuf {
        self.stores().join(format!("{repository}.git"))
    }

    /// The store of a repository whose objects are all uploaded, so that it borrows none.
    pub fn sent_store(&self, repository: &RepositoryId, is_sha256: bool) -> Bare {
        Bare::at(self.store(repository), Borrowed { objects: None, shallow: Vec::new(), is_sha256 })
    }

    pub fn memories(&self) -> PathBuf {
        self.path.join("memory")
    }

    pub fn memory(&self, repository: &RepositoryId) -> PathBuf {
        self.memories().join(repository.to_string())
    }

    pub fn tokens(&self) -> PathBuf {
        self.path.join("tokens.json")
    }

    /// The mirrors and slots of this machine's workers.
    pub fn worktrees(&self) -> PathBuf {
        self.path.join("worktrees")
    }

    pub fn pool(&self, repository: &RepositoryId) -> Pool {
        Pool(self.worktrees().join(repository.to_string()))
    }

    pub fn run_folder(&self, run: &RunId) -> PathBuf {
        self.path.join(format!("runs/{run}"))
    }

    pub fn transcripts(&self, run: &RunId) -> PathBuf {
        self.path.join(format!("runs/{run}/transcripts"))
    }

    pub fn transcript(&self, run: &RunId, task: &TaskId) -> PathBuf {
        self.transcripts(run).join(format!("{task}.jsonl"))
    }

    /// The whole outputs of checks that were too long for the journal.
    pub fn check_logs(&self, run: &RunId) -> PathBuf {
        self.run_folder(run).join("checks")
    }

    pub fn pictures(&self, run: &RunId, task: &TaskId) -> PathBuf {
        self.run_folder(run).join("pictures").join(task.as_str())
    }

    /// Where outside agents keep their conversations.
    pub fn sessions(&self, run: &RunId) -> PathBuf {
        self.run_folder(run).join("sessions")
    }

    pub fn audit(&self, run: &RunId) -> PathBuf {
        self.path.join(format!("runs/{run}/audit.jsonl"))
    }

    pub fn found_keys(&self, run: &RunId) -> PathBuf {
        self.path.join(format!("runs/{run}/found-keys"))
    }

    pub fn spans(&self, run: &RunId) -> PathBuf {
        self.path.join(format!("runs/{run}/spans.jsonl"))
    }

    /// Makes the folders that hold users' code and transcripts private, also in a home that is not the user's own.
    pub fn make_folders(&self) -> Result<(), HomeError> {
        let folders = ["journal", "stores", "worktrees", "runs", "memory"];
        folders.iter().try_for_each(|folder| make_private(&self.path.join(folder)).map(drop))
    }
}

/// A socket path for a home whose own is too long. It is under `/tmp` and not `TMPDIR`, which clients may not share.
fn short_socket(home: &Path) -> Result<PathBuf, HomeError> {
    let user = rustix::process::geteuid().as_raw();
    let folder = PathBuf::from(format!("/tmp/withy-{user}"));
    let metadata = fs::symlink_metadata(make_private(&folder)?).map_err(unusable(&folder))?;
    if !metadata.is_dir() || metadata.uid() != user || metadata.mode() & 0o077 != 0 {
        return Err(HomeError::SharedSocketFolder { path: folder });
    }
    Ok(folder
        .join(hex::encode(&Sha256::digest(home.as_os_str().as_bytes())[..12]))
        .with_extension("sock"))
}

/// Removes other users' access. A shared (sticky) folder such as `/tmp` is left alone, and another user's can't be changed.
fn close_to_others(path: &Path) {
    const STICKY: u32 = 0o1000;
    if let Ok(mode) = fs::metadata(path).map(|it| it.mode())
        && mode & 0o077 != 0
        && mode & STICKY == 0
    {
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode & !0o077));
    }
}

fn make_private(path: &Path) -> Result<&Path, HomeError> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map(|()| path)
        .map_err(unusable(path))
}

fn unusable(path: &Path) -> impl FnOnce(io::Error) -> HomeError {
    move |cause| HomeError::Unusable { path: path.to_owned(), cause }
}
