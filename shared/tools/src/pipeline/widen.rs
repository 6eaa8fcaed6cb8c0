//! Asks for approval to widen the task's scope when a tool writes a file outside its `writes`.

use std::sync::{Arc, PoisonError, atomic::Ordering};

use serde_json::json;
use tokio::task::spawn_blocking;
use tower::ServiceExt;
use withy_policy::Effect;
use withy_run::words::keep_ends;
use withy_run::{WHY_WIDEN, WIDEN_WRITES};

use super::permit::by_rules;
use super::{Handled, Stage, ToolState, Valid};
use crate::{Question, Watch, error::ToolError, permission::Permission, target::Target};

const CALL_CHARS: usize = 4000;

pub(super) async fn ask(tool_state: Arc<ToolState>, valid: Valid, next: Stage<Valid>) -> Handled {
    let has_writes = matches!(tool_state.workspace.watch, Watch::Everything);
    let permission = valid.invocation.permission.clone();
    if !has_writes
        || !matches!(permission, Permission::Write(_))
        || !tool_state.may_act.load(Ordering::Relaxed)
    {
        return next.oneshot(valid).await;
    }
    let (state, tool) = (tool_state.clone(), valid.tracked.call.name.clone());
    let Some(target) = spawn_blocking(move || refused(&state, &tool, &permission)).await? else {
        return next.oneshot(valid).await;
    };
    let call = keep_ends(format!("{} {}", valid.tracked.call.name, valid.input), CALL_CHARS);
    let input = json!({ "files": [target.name()], "call": call }).to_string();
    let answer =
        tool_state.ask(Question { tool: WIDEN_WRITES.into(), input, why: WHY_WIDEN.into() });
    let approval =
        valid.tracked.call.cancel.run_until_cancelled(answer).await.ok_or(ToolError::Cancelled)?;
    valid.tracked.call_log.answered_by(approval.by.clone());
    if approval.is_approved {
        tool_state
            .widened
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(target.relative().into());
    }
    match (next.oneshot(valid).await, approval.by) {
        (Err(ToolError::Refused { path, reason }), Some(by)) if !approval.is_approved => {
            Err(ToolError::Refused {
                path,
                reason: format!("{reason}. It was put to {by}, who said no. {}", approval.reason),
            })
        }
        (handled, _) => handled,
    }
}

/// The target file, if the write is refused only because of the task's scope. It blocks.
fn refused(tool_state: &ToolState, tool: &str, permission: &Permission) -> Option<Target> {
    let workspace = &tool_state.workspace;
    let Err(ToolError::Refused { .. }) = permission.decide(workspace) else { return None };
    let target = Target::find(&workspace.places, permission.path()?).ok()?;
    let decision =
        by_rules(&workspace.run_link.rules(), tool, permission, Some(&target), &workspace.places);
    (decision.effect != Effect::Deny).then_some(target)
}
