//! Records which token pays for a run, in a file that lets the next coordinator resume the run after a restart.

use std::fs;
use std::path::PathBuf;

use withy_run::RunId;

use crate::Home;

pub fn write(home: &Home, run: &RunId, token: &str) {
    if let Err(error) = fs::write(path(home, run), token) {
        tracing::warn!(%run, %error, "a run will not resume automatically after a restart");
    }
}

pub fn read(home: &Home, run: &RunId) -> Option<String> {
    fs::read_to_string(path(home, run)).ok()
}

pub fn clear(home: &Home, run: &RunId) {
    let _ = fs::remove_file(path(home, run));
}

/// The runs that were running when the last coordinator stopped, each with its token.
pub fn all(home: &Home) -> Vec<(RunId, String)> {
    let folders = fs::read_dir(home.runs()).into_iter().flatten().flatten();
    let runs = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok());
    runs.filter_map(|run| read(home, &run).map(|token| (run, token))).collect()
}

fn path(home: &Home, run: &RunId) -> PathBuf {
    home.run_folder(run).join("payer")
}
