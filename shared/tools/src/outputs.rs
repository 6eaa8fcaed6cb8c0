//! Results that are too large for the model's context. Each goes to a file that the agent can read and search.

use std::{
    collections::VecDeque,
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use withy_run::words::keep_ends_in_bytes;

use crate::{Outcome, content, file, target::Target};

/// The name of their folder.
pub const OUTPUTS: &str = "outputs";
/// Past this, the oldest are removed.
const KEPT_BYTES: usize = 128 << 20;

pub(crate) struct Outputs {
    folder: PathBuf,
    /// Each file and its size, oldest first.
    saved: Mutex<VecDeque<(PathBuf, usize)>>,
}

/// The file that a path names in a folder of outputs. It may be an earlier worker's folder, which a history still names.
pub(crate) fn name_in(path: &Path) -> Option<&OsStr> {
    let is_output = path.is_absolute() && path.parent()?.ends_with(OUTPUTS);
    path.file_name().filter(|_| is_output)
}

impl Outputs {
    pub(crate) fn new(folder: PathBuf) -> Outputs {
        Outputs { folder, saved: Mutex::default() }
    }

    /// Saves the output, and leaves `room` bytes of it and the file's name. It blocks.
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
            // What is left goes with the folder.
            let _ = std::fs::remove_file(oldest);
        }
    }
}
