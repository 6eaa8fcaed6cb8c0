//! What one agent's tools keep between calls.

use std::sync::atomic::{AtomicBool, AtomicU32};

use tokio::sync::Mutex;

use super::{bash::Background, catalogue::Catalogue, lsp::Languages, mcp::Servers};
use crate::{
    Workspace, changes::ChangeTracker, content::Contents, outputs::Outputs, stand_in::StandIns,
};

/// What the tools and the layers above them share, from one call to the next.
pub(crate) struct ToolState {
    pub(crate) catalogue: Catalogue,
    pub(crate) contents: Contents,
    pub(crate) background: Background,
    pub(crate) languages: Languages,
    pub(crate) servers: Servers,
    pub(crate) outputs: Outputs,
    pub(crate) stand_ins: StandIns,
    pub(crate) workspace: Workspace,
    /// Whether the agent has a plan, if it needs one.
    pub(crate) may_act: AtomicBool,
    /// How many sub-agents it has asked for.
    pub(crate) delegations: AtomicU32,
    pub(crate) changes: Mutex<ChangeTracker>,
    /// How often hooks have kept the agent from stopping.
    pub(crate) objections: AtomicU32,
}

impl ToolState {
    pub(crate) fn new(workspace: Workspace) -> ToolState {
        ToolState {
            catalogue: Catalogue::new(&workspace),
            contents: Contents::default(),
            background: Background::default(),
            languages: Languages::default(),
            servers: Servers::new(&workspace.settings),
            outputs: Outputs::new(workspace.outputs.clone()),
            stand_ins: StandIns::default(),
            may_act: AtomicBool::new(!workspace.toolset.plans_first),
            delegations: AtomicU32::default(),
            changes: Mutex::default(),
            objections: AtomicU32::default(),
            workspace,
        }
    }
}
