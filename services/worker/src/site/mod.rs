//! Where a job is done: its worktree, its sandbox and its stream.

mod access;
mod agent_home;
pub mod checkout;
mod commands;
pub mod denied;
pub mod environment;
mod fixed_path;
pub mod hooks;
mod ports;
pub mod seed;
mod services;
mod setup;
mod sites;
mod snapshots;

use std::path::{Path, PathBuf};

use withy_git::Worktree;
use withy_policy::Places;
use withy_run::job::Job;
use withy_sandbox::{Sandbox, SandboxError};

pub use self::agent_home::AgentHome;
pub use self::commands::{MAX_LOG_BYTES, Step, end_of};
use self::environment::Environment;
pub use self::sites::Sites;
use crate::WorkerError;
use crate::stream::Stream;

pub struct Site<'a> {
    pub job: &'a Job,
    pub stream: &'a mut Stream,
    pub sandbox: Sandbox,
    /// Where the hooks of a project that is not trusted run, if there are any.
    pub read_only: Option<Sandbox>,
    pub worktree: Worktree,
    pub places: Places,
    /// Where worktree files are moved aside while hooks run with the user's copies in their place.
    pub project: PathBuf,
    /// Where an agent's transcript and its large results are, for it to read.
    pub outputs: PathBuf,
    /// Where a check's runners report their tests.
    pub probes: PathBuf,
    /// The commands' environment.
    pub env: Environment,
    /// The path of the withy binary.
    pub program: &'a Path,
    /// Set if the job is an outside agent's.
    pub agent_home: Option<&'a AgentHome>,
}

impl Site<'_> {
    /// Fails if the worktree or the keeper is gone, since any result seen after that says nothing about the job's work.
    pub fn check_intact(&self) -> Result<(), WorkerError> {
        if self.worktree.is_lost() {
            return Err(WorkerError::WorktreeLost);
        }
        if self.sandbox.is_gone() {
            return Err(SandboxError::KeeperGone.into());
        }
        Ok(())
    }
}
