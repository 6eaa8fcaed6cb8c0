//! Lets what Cargo or Go built in one slot be used in another.
//!
//! The job's commands see links to their own slot: one that has the same path for every job, and one in place of each slot
//! that a seed may have been built in, for the paths that compilers have written into binaries.

use std::path::{Path, PathBuf};

use withy_git::{Pool, Slot};
use withy_sandbox::{Aliases, Confinement};

use super::environment::Environment;

/// The variables that say where the dependencies' sources are.
const SOURCES: [&str; 2] = ["CARGO_HOME", "GOPATH"];

pub struct FixedPath {
    slot: PathBuf,
    fixed: PathBuf,
    lenders: Vec<PathBuf>,
}

impl FixedPath {
    pub fn of(pool: &Pool, slot: &Slot) -> Self {
        let lenders = pool.check_slots();
        Self { slot: slot.path().to_owned(), fixed: pool.0.join("slot"), lenders }
    }

    pub fn apply(&self, confinement: &mut Confinement, env: &mut Environment) {
        let aliases = self.lenders.iter().chain([&self.fixed]).cloned();
        confinement.aliases = Some(Aliases::new(&self.slot, aliases));
        for (_, value) in env.iter_mut().filter(|(name, _)| SOURCES.iter().any(|it| name == it)) {
            if let Ok(inside) = Path::new(value).strip_prefix(&self.slot) {
                *value = self.fixed.join(inside).into();
            }
        }
    }
}
