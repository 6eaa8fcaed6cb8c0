//! What one agent's tools keep between calls.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use tokio::sync::{Mutex, Notify};

use super::{bash::Background, catalogue::Catalogue, lsp::Languages, mcp::Servers};
use crate::{
    Approval, Question, Workspace, changes::ChangeTracker, content::Contents, outputs::Outputs,
    stand_in::StandIns,
};

/// How long an agent waits for a person's answer before it gives up its worker.
const WAIT_BEFORE_YIELDING: Duration = Duration::from_secs(3);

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
    /// False until an agent that must plan first has stated its plan.
    pub(crate) may_act: AtomicBool,
    /// How many sub-agents it has asked for.
    pub(crate) delegations: AtomicU32,
    pub(crate) changes: Mutex<ChangeTracker>,
    /// How often hooks have kept the agent from stopping.
    pub(crate) objections: AtomicU32,
    /// The files outside the task's `writes` that have been approved since.
    pub(crate) widened: Arc<std::sync::Mutex<HashSet<PathBuf>>>,
    pub(crate) long_wait: Notify,
}

impl ToolState {
    /// Waits for a person's answer.
    pub(crate) async fn ask(&self, question: Question) -> Approval {
        let mut answer = self.workspace.run_link.ask(question);
        if let Ok(answer) = tokio::time::timeout(WAIT_BEFORE_YIELDING, &mut answer).await {
            return answer;
        }
        // Keep the worker if background commands or local MCP servers would die with it: the call may need them.
        if !self.background.is_busy()
            && !self.workspace.settings.servers.values().any(|it| it.is_local())
        {
            self.long_wait.notify_waiters();
        }
        answer.await
    }

    pub(crate) fn new(mut workspace: Workspace) -> ToolState {
        let widened = Arc::new(std::sync::Mutex::new(HashSet::new()));
        let (more, may_write) = (widened.clone(), workspace.may_write);
        workspace.may_write = Arc::new(move |file| {
            let more = more.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
            match may_write(file) {
                Err(_) if more.contains(file) => Ok(()),
                Err(why) if !more.is_empty() => Err(format!(
                    "{why}; it has also been given {}",
                    withy_run::words::list(more.iter())
                )),
                decided => decided,
            }
        });
        ToolState {
            widened,
            long_wait: Notify::new(),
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
