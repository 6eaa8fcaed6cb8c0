use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use super::text::quoted;
use super::wait::{eventually, until};

/// A place where commands and model replies wait until the test lets them pass.
///
/// It displays as a shell command that waits: `format!("{gate}; touch a")`. For a reply, see `Step::behind`.
/// A gate that has been opened stays open, and so does one whose world has ended.
#[derive(Clone)]
pub struct Gate {
    /// Exists while the gate is shut.
    bar: PathBuf,
    /// Grows by one byte for each arrival.
    arrivals: PathBuf,
}

impl Gate {
    pub(super) fn new(folder: PathBuf) -> Gate {
        let gate = Gate { bar: folder.join("bar"), arrivals: folder.join("arrivals") };
        fs::write(&gate.bar, "").unwrap();
        fs::write(&gate.arrivals, "").unwrap();
        gate
    }

    /// How many have come to the gate, whether or not they have passed.
    pub fn arrivals(&self) -> u64 {
        fs::metadata(&self.arrivals).unwrap().len()
    }

    #[track_caller]
    pub fn wait_for(&self, count: u64) -> &Gate {
        until(&format!("{count} had come to a gate"), || self.arrivals() >= count);
        self
    }

    pub fn open(&self) {
        fs::remove_file(&self.bar).unwrap();
    }

    pub(super) fn pass(&self) {
        if let Ok(mut arrivals) = File::options().append(true).open(&self.arrivals) {
            arrivals.write_all(b"\n").unwrap();
        }
        eventually(|| !self.bar.exists());
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (arrivals, bar) = (quoted(self.arrivals.display()), quoted(self.bar.display()));
        write!(f, "{{ echo >> {arrivals}; while [ -e {bar} ]; do sleep 0.02; done; }}")
    }
}
