//! What commands may reach beyond the defaults, and the values that each key may take.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::error::{PlanError, quote, quote_path};
use crate::limits::within;

pub const PORTS: RangeInclusive<u64> = 1..=65_535;
const MAX_ENTRIES: usize = 1000;

/// What commands may reach beyond the defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SandboxSettings {
    /// Whether commands run with no sandbox at all.
    pub is_off: bool,
    /// Whether a run may start without asking when the kernel leaves gaps in the sandbox. Only the client needs this.
    pub accepts_gaps: bool,
    /// Absolute paths that they may read.
    pub read: Vec<PathBuf>,
    /// Absolute paths that they may write.
    pub write: Vec<PathBuf>,
    /// The ports of this machine's loopback that they may reach.
    pub ports: Vec<u16>,
    /// The names of the user's variables that they see.
    pub env: Vec<String>,
    /// The most memory that one process may use, in MiB.
    pub memory_mib: Option<u64>,
    /// The most CPU time that one process may use, in seconds.
    pub cpu_seconds: Option<u64>,
    /// How many processes a job may have.
    pub processes: Option<u64>,
    /// The package registries and mirrors that `setup` may reach as well, in the form of `hosts`.
    pub setup_hosts: Vec<String>,
}

/// Adds `entry` to the list of the setting `key`, unless it is there.
pub fn add<T: PartialEq>(key: &str, list: &mut Vec<T>, entry: T) -> Result<(), PlanError> {
    if list.contains(&entry) {
        return Ok(());
    }
    if list.len() >= MAX_ENTRIES {
        let cause = format!("`{key}` has over 1,000 entries in all");
        return Err(PlanError::new(cause, "remove those that the run does not need"));
    }
    list.push(entry);
    Ok(())
}

pub fn path(path: PathBuf) -> Result<PathBuf, PlanError> {
    if path.is_absolute() && path.to_str().is_some_and(|text| !text.contains('\0')) {
        return Ok(path);
    }
    Err(PlanError::new(
        format!("the sandbox cannot give access to {}", quote_path(&path)),
        "give an absolute path in UTF-8, without a NUL character",
    ))
}

pub fn port(number: u64) -> Result<u16, PlanError> {
    within("ports", number, &PORTS)
}

pub fn variable(name: &str) -> Result<String, PlanError> {
    if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Ok(name.to_owned());
    }
    // What follows `=` is likely a secret.
    let shown = name.split_inclusive('=').next().unwrap_or_default();
    Err(PlanError::new(
        format!("{} is not the name of a variable", quote(shown)),
        "give each name in full and alone, such as \"DATABASE_URL\"; its value comes from your shell",
    ))
}
