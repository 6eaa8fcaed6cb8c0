//! What a client asks for, checked.

use std::path::PathBuf;

use withy_git::{ObjectId, Profile, RepositoryName};
pub use withy_run::RunId;
use withy_run::{Plan, Round};

/// Everything that a run needs and that may be stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub id: RunId,
    pub repository: Profile,
    pub plan: Plan,
    pub base: ObjectId,
    /// Whether the base is a commit of the user's uncommitted edits.
    pub is_base_dirty: bool,
    pub branch: String,
    /// Files that the user has changed but not committed.
    pub uncommitted: Vec<String>,
    /// The ignored files that `.worktreeinclude` gave every job when the run began.
    pub included: Vec<String>,
    /// Whether it is planned from the report of a run in which an agent read outside content.
    pub is_exposed: bool,
    pub warnings: Vec<String>,
    pub hosting: Option<Hosting>,
    pub round: Option<Round>,
    /// Whether it only tries something out, so that nothing of it is remembered or counted.
    pub is_trial: bool,
}

/// What a run has on a team's server.
#[derive(Clone, Debug, PartialEq)]
pub struct Hosting {
    pub name: RepositoryName,
    /// The hooks' scripts, in the base.
    pub hook_paths: Vec<PathBuf>,
    /// The token that started the run.
    pub owner: String,
    pub trace_viewer: Option<String>,
}
