//! What a worker is started with.

use std::path::{Path, PathBuf};

use withy_proto::Remote;

pub struct Options {
    pub coordinator: Address,
    /// Where this machine's mirrors and slots are.
    pub folder: PathBuf,
    /// Identifies this worker to the coordinator, if it was started for one lease.
    pub ticket: String,
    /// The worker's name in a server's logs.
    pub name: String,
    /// The labels by which jobs can ask for this worker.
    pub labels: Vec<String>,
    /// Whether `keep_pool` started it.
    pub is_in_pool: bool,
    pub pulse: withy_proto::Pulse,
    /// The withy binary, to start keepers with.
    pub program: PathBuf,
    /// A file whose appearance means that the run was killed.
    pub kill_marker: Option<PathBuf>,
    /// Where outside agents' conversations are kept between jobs. Without it, each lease starts a new one.
    pub sessions: Option<PathBuf>,
}

/// Where the coordinator is.
pub enum Address {
    Socket(PathBuf),
    Server(Box<Remote>),
}

impl Options {
    /// The folder that holds all of withy's state on this machine.
    pub(crate) fn state(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }
}
