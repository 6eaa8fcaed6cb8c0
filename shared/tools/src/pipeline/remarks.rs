//! Tells the agent what a command ran into: the sandbox, the user's checkout or its task's scope.

use std::sync::Arc;

use tower::ServiceExt;
use withy_policy::Places;
use withy_run::words::keep_ends;
use withy_sandbox::{explain_denial, hint_at_ports};

use super::{Decided, Handled, Stage, ToolState};
use crate::{changes::Scan, permission::Permission};

const PATH_CHARS: usize = 200;

pub(super) async fn add(
    tool_state: Arc<ToolState>,
    decided: Decided,
    next: Stage<Decided>,
) -> Handled {
    match decided.valid.invocation.permission.clone() {
        Permission::Run(command) | Permission::PowerShell(command) => {
            run_command(&tool_state, &command, decided, next).await
        }
        Permission::Served { is_local: true } => run_command(&tool_state, "", decided, next).await,
        Permission::Write(_) => {
            let target = decided.context.target.clone();
            let outcome = next.oneshot(decided).await;
            tool_state.changes.lock().await.note(&target);
            outcome
        }
        _ => next.oneshot(decided).await,
    }
}

async fn run_command(
    tool_state: &ToolState,
    command: &str,
    decided: Decided,
    next: Stage<Decided>,
) -> Handled {
    let workspace = &tool_state.workspace;
    let scan = Scan::from(&decided.context);
    let call_log = decided.context.call_log.clone();
    let mut changes = tool_state.changes.lock().await;
    if !changes.has_looked() {
        changes.look(&workspace.watch, &scan).await;
    }
    drop(changes);
    let mut outcome = next.oneshot(decided).await?;

    if let Some(remark) = about_checkout(command, &workspace.places) {
        outcome.remark(&remark);
    } else if outcome.is_error
        && workspace.places.is_sandboxed
        && let Some(denial) = explain_denial(&outcome.output)
    {
        outcome.remark(&denial.for_agent);
        workspace.run_link.warn(denial.for_user).await;
    } else if outcome.is_error
        && workspace.places.is_sandboxed
        && let Some(hint) = hint_at_ports(&outcome.output)
    {
        outcome.remark(&hint);
    }
    let mut changes = tool_state.changes.lock().await;
    let changed = changes.look(&workspace.watch, &scan).await;
    changed.iter().for_each(|path| call_log.touch(path.to_string_lossy().into_owned()));
    if let Some(remark) = changes.remark(&changed, &workspace.may_write) {
        outcome.remark(&remark);
    }
    Ok(outcome)
}

/// If the command names a path in the user's checkout, a remark that points the agent to the worktree's copy.
fn about_checkout(command: &str, places: &Places) -> Option<String> {
    let checkout = places.checkout.parent().and(places.checkout.to_str())?;
    let ends_word = |c: char| c.is_whitespace() || "\"'`;&|<>()=:".contains(c);
    let others = command.replace(&*places.worktree.to_string_lossy(), "worktree");
    let path = others.match_indices(checkout).find_map(|(at, _)| {
        let before = others.get(..at)?;
        let after = others.get(at + checkout.len()..)?;
        let rest = after.split(ends_word).next()?;
        let is_whole = before.chars().next_back().is_none_or(ends_word);
        (is_whole && (rest.is_empty() || rest.starts_with('/')))
            .then(|| rest.trim_start_matches('/'))
    })?;
    let path = keep_ends(if path.is_empty() { "." } else { path }.into(), PATH_CHARS);
    Some(format!(
        "The command names a path outside your worktree, which is not yours to use. Name files \
         relative to the worktree's root, as in `{path}`."
    ))
}
