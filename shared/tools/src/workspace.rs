//! What the tools of one job are given.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use withy_policy::Places;
use withy_run::ToolSettings;
use withy_sandbox::Sandbox;

use crate::{Hooks, RunLink, Toolset, Web};

/// Where the tools work.
#[derive(Clone)]
pub struct Workspace {
    pub places: Places,
    pub sandbox: Sandbox,
    pub may_write: MayWrite,
    pub watch: Watch,
    pub hooks: Hooks,
    pub run_link: Arc<dyn RunLink>,
    pub toolset: Toolset,
    pub settings: ToolSettings,
    /// An empty folder named [`OUTPUTS`](crate::OUTPUTS), which commands can read and not write.
    pub outputs: PathBuf,
    /// The commit that the job started from.
    pub start: String,
    /// The program whose `serve extractor` calls [`extract`](crate::extract). Commands must be able to run it.
    pub program: PathBuf,
    pub web: Web,
    pub variables: Variables,
}

/// What a `${NAME}` in `.mcp.json` can stand for.
#[derive(Clone, Default)]
pub struct Variables {
    /// The user's variables, for a remote server's address and headers, which no command sees.
    pub of_user: BTreeMap<String, String>,
    /// The variables that commands get, for a local server, which runs in the same sandbox as they do.
    pub of_commands: BTreeMap<String, String>,
}

/// Where to look, after each command, for changes that [`MayWrite`] would have refused.
#[derive(Clone)]
pub enum Watch {
    /// Check every file that git sees, which costs a git process each time.
    Everything,
    /// Check only these files.
    Files(Vec<PathBuf>),
}

/// Decides whether a resolved path, relative to the root, may be written. The model is told the reason for a refusal.
pub type MayWrite = Arc<dyn Fn(&Path) -> Result<(), String> + Send + Sync>;
