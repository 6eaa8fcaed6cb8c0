//! Runs the hooks before and after a call, and those that may keep an agent from stopping.

use std::sync::{Arc, atomic::Ordering};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use withy_policy::{
    Decision, Effect,
    hooks::{Hook, HookDecision, HookEvent},
};
use withy_telemetry::TraceParent;

use super::{
    Decided, Handled, Stage, ToolState,
    permit::{hide_checkout_path, judge},
};
use crate::{Duty, Verdict, error::ToolError, permission::Permission};

/// How many times an agent is sent back to satisfy its Stop hooks.
const CORRECTIONS: u32 = 3;

pub(super) async fn before(
    tool_state: Arc<ToolState>,
    mut decided: Decided,
    next: Stage<Decided>,
) -> Handled {
    let call_log = decided.context.call_log.clone();
    let trace = decided.context.trace;
    let cancel = decided.context.cancel.clone();
    if let Permission::Finish { summary: Some(summary) } = &decided.valid.invocation.permission {
        let allowed = may_stop(&tool_state, summary, trace, &cancel).await;
        allowed.inspect_err(|_| call_log.decide(Verdict::Blocked, "a Stop hook"))?;
    }
    let hooks = matching(&tool_state, HookEvent::PreToolUse, &decided);
    if hooks.is_empty() {
        return next.oneshot(decided).await;
    }
    let mut found = tool_state.workspace.hooks.run(&hooks, facts(&decided), trace, &cancel).await;
    if let Some(refusal) = match (&found.halt, &found.objection) {
        _ if cancel.is_cancelled() => Some(ToolError::Cancelled),
        (Some(reason), _) => Some(halted(&tool_state, &found.by, reason)),
        (None, Some(reason)) => Some(ToolError::Blocked(reason.clone())),
        (None, None) => None,
    } {
        call_log.decide(Verdict::Blocked, &found.by);
        return Err(refusal);
    }
    if let Some(input) = found.updated_input.take() {
        call_log.replace_input(input.clone());
        call_log.decide(Verdict::Invalid, &found.by);
        let valid = tool_state.bind(decided.valid.tracked, input).map_err(|error| {
            ToolError::Blocked(format!("it replaced the input with one that is not valid. {error}"))
        })?;
        decided = judge(tool_state, valid).await?;
        found.context.push("A hook changed this call's input.".into());
    }
    match (found.decision, &mut decided.decision) {
        (Some(HookDecision::Ask(reason)), decision) if decision.effect == Effect::Allow => {
            decision.effect = Effect::Ask;
            decision.why = format!("{}: {reason}", found.by);
        }
        // A hook's approval can override a default `ask`, but never a rule.
        (Some(HookDecision::Allow), Decision { effect: effect @ Effect::Ask, rule: None, .. })
            if !decided.context.rules.is_default_firm =>
        {
            *effect = Effect::Allow;
            call_log.decide(Verdict::Allowed, &found.by);
        }
        _ => {}
    }
    let mut outcome = next.oneshot(decided).await?;
    found.context.iter().for_each(|context| outcome.remark(context));
    Ok(outcome)
}

pub(super) async fn after(
    tool_state: Arc<ToolState>,
    decided: Decided,
    next: Stage<Decided>,
) -> Handled {
    let hooks = matching(&tool_state, HookEvent::PostToolUse, &decided);
    if hooks.is_empty() {
        return next.oneshot(decided).await;
    }
    let trace = decided.context.trace;
    let cancel = decided.context.cancel.clone();
    let mut facts = facts(&decided);
    let (text_field, mut response) = match decided.valid.invocation.permission {
        Permission::Run(_) | Permission::PowerShell(_) => {
            ("stdout", json!({"stderr": "", "interrupted": false}))
        }
        _ => (
            "output",
            json!({"filePath": decided.context.target.absolute().to_string_lossy(), "success": true}),
        ),
    };
    let mut outcome = next.oneshot(decided).await?;
    if outcome.is_error {
        return Ok(outcome);
    }
    response[text_field] = outcome.output.clone().into();
    facts["tool_response"] = response;
    let found = tool_state.workspace.hooks.run(&hooks, facts, trace, &cancel).await;
    found.context.iter().for_each(|context| outcome.remark(context));
    if let Some(reason) = found.objection {
        outcome
            .remark(&format!("The call was made, but a hook asks you to correct this: {reason}"));
        outcome.is_error = true;
    }
    outcome.halt = found.halt.map(|reason| why_halted(&tool_state, &found.by, &reason));
    Ok(outcome)
}

/// Asks the Stop and SubagentStop hooks whether the agent's work is done.
pub(crate) async fn may_stop(
    tool_state: &ToolState,
    last_text: &str,
    trace: TraceParent,
    cancel: &CancellationToken,
) -> Result<(), ToolError> {
    let hooks = tool_state.workspace.hooks.on(&[HookEvent::Stop, HookEvent::SubagentStop]);
    // Helpers skip Stop hooks, since they can't change anything to satisfy them.
    if hooks.is_empty() || tool_state.workspace.toolset.duty != Duty::Work {
        return Ok(());
    }
    let is_again = tool_state.objections.load(Ordering::Relaxed) > 0;
    let facts = json!({"stop_hook_active": is_again, "last_assistant_message": last_text});
    let found = tool_state.workspace.hooks.run(&hooks, facts, trace, cancel).await;
    match (found.halt, found.objection) {
        _ if cancel.is_cancelled() => Err(ToolError::Cancelled),
        (Some(reason), _) if !reason.is_empty() => Err(halted(tool_state, &found.by, &reason)),
        (Some(_), Some(reason)) => Err(halted(tool_state, &found.by, &reason)),
        // No objection. A halt without a reason only tells the agent to stop, which it is doing already.
        (_, None) => Ok(()),
        (None, Some(reason))
            if tool_state.objections.fetch_add(1, Ordering::Relaxed) < CORRECTIONS =>
        {
            Err(ToolError::NotFinished(reason))
        }
        (None, Some(reason)) => {
            let by = hide_checkout_path(&found.by, &tool_state.workspace.places);
            Err(ToolError::Halted(format!(
                "{by} still objected after {CORRECTIONS} corrections: {reason}"
            )))
        }
    }
}

/// The hooks for this call. `Finish` gets the Stop hooks instead, since scripts written for tool calls don't know it.
fn matching(tool_state: &ToolState, event: HookEvent, decided: &Decided) -> Vec<Hook> {
    let tool = &decided.valid.tracked.call.name;
    match &decided.valid.invocation.permission {
        Permission::Own | Permission::Finish { .. } => Vec::new(),
        permission => tool_state.workspace.hooks.for_call(event, tool, &permission.request(tool)),
    }
}

/// The call as JSON for hooks. Its path is made absolute, as scripts expect, and resolved, so that no link hides a file from
/// them.
fn facts(decided: &Decided) -> Value {
    let call = &decided.valid.tracked.call;
    let mut input = decided.valid.input.clone();
    let is_elsewhere = decided.valid.tracked.handover.is_some() && decided.context.target.is_top();
    if decided.valid.invocation.permission.path().is_some() && !is_elsewhere {
        for field in ["file_path", "path"] {
            if let Some(path @ Value::String(_)) = input.get_mut(field) {
                *path = decided.context.target.absolute().to_string_lossy().into();
            }
        }
    }
    json!({"tool_name": call.name, "tool_input": input, "tool_use_id": call.id})
}

fn halted(tool_state: &ToolState, by: &str, reason: &str) -> ToolError {
    ToolError::Halted(why_halted(tool_state, by, reason))
}

fn why_halted(tool_state: &ToolState, by: &str, reason: &str) -> String {
    let stopped =
        format!("{} stopped the agent", hide_checkout_path(by, &tool_state.workspace.places));
    if reason.is_empty() { stopped } else { format!("{stopped}: {reason}") }
}
