//! Results that are too large for the model's context. Each goes to a file that the agent can read and search.

use std::{
    collections::VecDeque,
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use withy_run::words::keep_ends_in_bytes;

use crate::{Outcome, content, file, target::Target};

/// The name of the folder that holds saved outputs.
pub const OUTPUTS: &str = "outputs";
/// When saved outputs exceed this total, the oldest are removed.
const KEPT_BYTES: usize = 128 << 20;

pub(crate) struct Outputs {
    folder: PathBuf,
    /// Each file and its size, oldest first.
    saved: Mutex<VecDeque<(PathBuf, usize)>>,
}

/// The file name, if `path` is in an outputs folder. That includes an earlier worker's, which the transcript may still name.
pub(crate) fn name_in(path: &Path) -> Option<&OsStr> {
    let is_output = path.is_absolute() && path.parent()?.ends_with(OUTPUTS);
    path.file_name().filter(|_| is_output)
}

impl Outputs {
    pub(crate) fn new(folder: PathBuf) -> Outputs {
        Outputs { folder, saved: Mutex::default() }
    }

    /// Saves the whole output to a file, cuts it to `room` bytes and appends the file's path. It blocks.
    pub(crate) fn spill(&self, mut outcome: Outcome, room: usize) -> Outcome {
        // A name that comes from the content is the same in a replay, and never stands for two outputs.
        let name = format!("{:016x}.txt", content::digest(outcome.output.as_bytes()));
        let target = Target::output(&self.folder, name.as_ref());
        let remark = match file::save(&target, outcome.output.as_bytes()) {
            Ok(saved) => {
                if matches!(saved, file::Saved::Created) {
                    self.count(target.absolute(), outcome.output.len());
                }
                let lines = outcome.output.lines().count();
                format!("Read or Grep finds the rest, {lines} lines in all, in `{}`", target.name())
            }
            Err(error) => format!("The rest could not be saved. {error}"),
        };
        outcome.output = keep_ends_in_bytes(outcome.output, room);
        outcome.remark(&remark);
        outcome
    }

    fn count(&self, file: PathBuf, bytes: usize) {
        let mut saved = self.saved.lock().unwrap_or_else(PoisonError::into_inner);
        saved.push_back((file, bytes));
        while saved.iter().map(|(_, bytes)| bytes).sum::<usize>() > KEPT_BYTES
            && let Some((oldest, _)) = saved.pop_front()
        {
            // If this fails, the file is deleted later with its folder.
            let _ = std::fs::remove_file(oldest);
        }
    }
}
