use std::path::PathBuf;
use std::{fmt, fs};

use super::text::quoted;

/// A file outside every worktree, in which commands note that they ran: `format!("echo up >> {log}")`.
pub struct Log(PathBuf);

impl Log {
    pub(super) fn new(file: PathBuf) -> Log {
        fs::write(&file, "").unwrap();
        Log(file)
    }

    pub fn lines(&self) -> Vec<String> {
        fs::read_to_string(&self.0).unwrap().lines().map(str::to_owned).collect()
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quoted(self.0.display()))
    }
}
