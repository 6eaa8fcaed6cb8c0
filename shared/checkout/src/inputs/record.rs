//! What a later command must know to gather the same inputs for a run, without reading its plan.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_client::view::Run;
use withy_home::Home;
use withy_run::Settings;

use crate::error::{Error, Result};
use crate::hook_files::HookFiles;

const FOLDER: &str = "launches";

/// How a run was started. Most runs have the default record, for which no file is written.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchRecord {
    pub is_sandbox_off: bool,
    /// Whether some of its hooks come from a trusted project, which must still be trusted for their scripts to be sent.
    pub has_project_hooks: bool,
    pub hook_files: Vec<String>,
    /// The folder whose settings files the run uses.
    pub folder: PathBuf,
}

impl LaunchRecord {
    pub fn new(settings: &Settings, hook_files: &HookFiles) -> Self {
        let paths = hook_files.iter().filter_map(|file| file.path.to_str());
        Self {
            is_sandbox_off: settings.sandbox.is_off,
            has_project_hooks: settings
                .hooks
                .iter()
                .any(|it| !it.is_untrusted && withy_config::is_project_file(&it.source)),
            hook_files: paths.map(str::to_owned).collect(),
            folder: settings.folder.clone(),
        }
    }

    pub fn write(&self, home: &Home, run: &str) -> Result<()> {
        if *self == Self::default() {
            return Ok(());
        }
        let text = serde_json::to_vec(self).expect("a record is plain data");
        let written = fs::create_dir_all(home.path().join(FOLDER))
            .and_then(|()| fs::write(path(home, run), text));
        written.map_err(Error::file("write", &path(home, run)))
    }

    pub fn remove(home: &Home, run: &str) -> Result<()> {
        match fs::remove_file(path(home, run)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(Error::file("remove", &path(home, run))),
        }
    }

    /// Reads a run's record. A round that the coordinator started has none, and uses its loop's.
    pub fn of(home: &Home, run: &Run) -> Result<Self> {
        let round = run.round.as_ref().filter(|_| !path(home, &run.id).exists());
        Self::read(home, round.map_or(&run.id, |round| &round.loop_id))
    }

    fn read(home: &Home, run: &str) -> Result<Self> {
        match fs::read(path(home, run)).and_then(|text| Ok(serde_json::from_slice(&text)?)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            read => read.map_err(Error::file("read", &path(home, run))),
        }
    }
}

fn path(home: &Home, run: &str) -> PathBuf {
    home.path().join(FOLDER).join(format!("{run}.json"))
}
