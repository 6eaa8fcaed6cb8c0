//! Keeps a repository's pool of slots from growing without end.

use tokio::sync::RwLock;

use crate::Home;
use crate::machine::Run;

/// How many idle slots of each kind stay, unless the run used more at once.
const IDLE_SLOTS: usize = 8;

/// Frees the idle slots beyond the cap, if the run has ended.
pub async fn trim(home: &Home, run: &RwLock<Run>) {
    let spec = match &*run.read().await {
        run if run.status.has_ended() => run.spec.clone(),
        _ => return,
    };
    let parallel = spec.plan.settings().parallel;
    if let Err(cause) = home.pool(&spec.repository.id).trim(IDLE_SLOTS.max(parallel)).await {
        tracing::warn!(%cause, "idle worktrees were not removed");
    }
}
