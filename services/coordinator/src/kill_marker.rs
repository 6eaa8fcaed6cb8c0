//! How a run is killed when its coordinator does not answer: by files, so that no process id is ever trusted.
//!
//! Each run's folder has a label, by which a client can find the run without the journal. The client leaves a marker
//! beside it. The run's workers exit when they see that, and the coordinator ends the run when it next looks.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use withy_run::RunId;

use crate::Home;
use crate::machine::{Cancellation, Run};

const MAX_FILE_BYTES: u64 = 1024;
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What a run's folder records about the run.
pub struct Label {
    id: RunId,
    pub repository: String,
    /// In microseconds since the Unix epoch.
    pub started_us: u128,
    /// Whether a live (though perhaps frozen) coordinator is driving the run.
    pub is_running: bool,
}

impl Label {
    /// The labels of all runs, in no order.
    pub fn all(home: &Home) -> Vec<Self> {
        let folders = fs::read_dir(home.runs()).into_iter().flatten().flatten();
        folders
            .filter_map(|folder| Self::read(home, folder.file_name().to_str()?.parse().ok()?))
            .collect()
    }

    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// Writes the kill marker, naming `by` as the killer.
    pub fn kill(&self, home: &Home, by: &str) -> io::Result<()> {
        let mut marker = File::create(path(home, &self.id))?;
        // An empty marker counts too, so on a full disk only the name is lost.
        let _ = marker.write_all(by.as_bytes());
        Ok(())
    }

    fn read(home: &Home, id: RunId) -> Option<Self> {
        let file = File::open(label_path(home, &id)).ok()?;
        let text = read_short(&file);
        let (repository, started_us) = text.split_once(' ')?;
        Some(Self {
            id,
            repository: repository.to_owned(),
            started_us: started_us.parse().ok()?,
            is_running: matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)),
        })
    }
}

/// Labels a run, which counts as running until the returned file is closed.
pub fn label(home: &Home, run: &Run) -> io::Result<File> {
    let mut file = File::create(label_path(home, &run.spec.id))?;
    write!(file, "{} {}", run.spec.repository.id, microseconds(run.started))?;
    file.try_lock()?;
    Ok(file)
}

/// Where a run's marker is left.
pub fn path(home: &Home, run: &RunId) -> PathBuf {
    home.run_folder(run).join("kill")
}

/// The order that a run's marker stands for, if it has one.
pub fn read(home: &Home, run: &RunId) -> Option<Cancellation> {
    Some(Cancellation::kill(&read_short(&File::open(path(home, run)).ok()?)))
}

pub async fn appears(marker: &Path) {
    while !marker.exists() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Removes a marker that has been acted on.
pub fn clear(home: &Home, run: &RunId) {
    let _ = fs::remove_file(path(home, run));
}

fn label_path(home: &Home, run: &RunId) -> PathBuf {
    home.run_folder(run).join("label")
}

fn read_short(file: &File) -> String {
    let mut text = String::new();
    let _ = file.take(MAX_FILE_BYTES).read_to_string(&mut text);
    text
}

fn microseconds(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros()
}
