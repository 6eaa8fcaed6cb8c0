//! Confines single programs that this process starts itself.

use std::process;

#[cfg(target_os = "linux")]
use crate::linux::Lock as Means;
#[cfg(not(target_os = "linux"))]
use crate::seatbelt::Profile as Means;
use crate::{Confinement, SandboxError};

/// A confinement's file rules, with no network, no sockets and no capabilities.
///
/// It has no temporary folder and no `/proc`, and sets no resource limits. On Linux, a change to a
/// file's mode, owner, times or attributes does nothing.
#[derive(Clone)]
pub struct ProgramSandbox(Means);

impl ProgramSandbox {
    /// The rules hold for the folders that exist now, and not for others made at their paths later.
    pub fn new(confinement: &Confinement) -> Result<ProgramSandbox, SandboxError> {
        let means = Means::for_program(confinement);
        #[cfg(target_os = "linux")]
        let means = means.map_err(|cause| SandboxError::Confine(cause.to_string()))?;
        Ok(ProgramSandbox(means))
    }

    /// A command that is confined before it runs, or else fails to start.
    pub fn command(&self, program: &str) -> process::Command {
        self.0.command(program)
    }
}
