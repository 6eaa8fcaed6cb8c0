//! Decides a call by the rules and the task's scope, and asks a person where the rules say to.

use std::sync::{Arc, atomic::Ordering};

use tokio::task::spawn_blocking;
use tower::ServiceExt;
use withy_policy::{Decision, Effect, Places, Request, Rules};

use super::{Decided, Handled, Stage, ToolState, Valid};
use crate::{
    Question, Verdict, error::ToolError, permission::Permission, target::Target, text,
    tools::Context,
};

pub(super) async fn decide(
    tool_state: Arc<ToolState>,
    valid: Valid,
    next: Stage<Decided>,
) -> Handled {
    next.oneshot(judge(tool_state, valid).await?).await
}

pub(super) async fn ask(
    tool_state: Arc<ToolState>,
    decided: Decided,
    next: Stage<Decided>,
) -> Handled {
    if decided.decision.effect != Effect::Ask {
        return next.oneshot(decided).await;
    }
    let Decided { valid, decision: Decision { why, .. }, context } = decided;
    let call_log = context.call_log;
    let tool = valid.tracked.call.name.clone();
    call_log.decide(Verdict::Denied, &why);
    let question = Question { tool, input: valid.input.to_string(), why: why.clone() };
    let answer = tool_state.ask(question);
    let approval = context.cancel.run_until_cancelled(answer).await.ok_or(ToolError::Cancelled)?;
    call_log.answered_by(approval.by);
    if !approval.is_approved {
        let reason = match approval.reason.trim().trim_end_matches('.') {
            "" => "it was denied".to_owned(),
            reason => reason.to_owned(),
        };
        return Err(ToolError::Unapproved {
            why: hide_checkout_path(&why, &tool_state.workspace.places),
            reason,
        });
    }
    // A deny rule may have been added while the call waited.
    let decided = judge(tool_state, valid).await?;
    if decided.context.target.relative() != context.target.relative() {
        let why = "its path points somewhere else than when approval was requested";
        call_log.decide(Verdict::Denied, why);
        return Err(ToolError::Denied(why.into()));
    }
    call_log.decide(Verdict::Approved, &why);
    next.oneshot(decided).await
}

/// Checks a call against the rules and scope, and fails if it is denied. Uses a blocking thread to follow links and parse shell.
pub(super) async fn judge(tool_state: Arc<ToolState>, valid: Valid) -> Result<Decided, ToolError> {
    spawn_blocking(move || {
        let workspace = &tool_state.workspace;
        let rules = tool_state.workspace.run_link.rules();
        let call = &valid.tracked.call;
        let call_log = valid.tracked.call_log.clone();
        let permission = &valid.invocation.permission;
        let places = workspace.places.clone();
        if valid.mode.may_write() && !tool_state.may_act.load(Ordering::Relaxed) {
            call_log.decide(Verdict::Denied, "the task must plan first");
            return Err(ToolError::Unplanned);
        }
        let target = match permission.decide(workspace) {
            // An outside agent keeps files of its own elsewhere, and its tools are inside the sandbox.
            Err(ToolError::Outside { in_full: None, .. })
                if valid.tracked.handover.is_some() && places.is_sandboxed =>
            {
                Target::top(&places)
            }
            target => target,
        };
        if let Some(given) = permission.path() {
            let is_found = |target: &&Target| valid.tracked.handover.is_none() || !target.is_top();
            call_log.touch(
                target.as_ref().ok().filter(is_found).map_or_else(|| given.into(), Target::name),
            );
        }
        let decision = by_rules(&rules, &call.name, permission, target.as_ref().ok(), &places);
        if decision.effect == Effect::Deny {
            call_log.decide(Verdict::Denied, &decision.why);
            return Err(ToolError::Denied(hide_checkout_path(&decision.why, &places)));
        }
        let target = target.inspect_err(|error| match error {
            ToolError::Outside { .. } => call_log.decide(Verdict::Denied, "outside the worktree"),
            ToolError::GitData(_) => call_log.decide(Verdict::Denied, "git's own data"),
            ToolError::Refused { reason, .. } => call_log.decide(Verdict::Denied, reason),
            _ => {}
        })?;
        call_log.decide(Verdict::Allowed, &decision.why);
        let sandbox = workspace.sandbox.clone();
        let trace = call.trace;
        let cancel = call.cancel.clone();
        // Path rules apply to the project's files, not to saved outputs.
        let rules = if target.is_output() { Arc::default() } else { rules };
        let room = text::content_bytes(call.room);
        let context = Context {
            tool_state: tool_state.clone(),
            target,
            sandbox,
            rules,
            places,
            call_log,
            trace,
            cancel,
            room,
        };
        Ok(Decided { valid, decision, context })
    })
    .await?
}

pub(super) fn by_rules(
    rules: &Rules,
    tool: &str,
    permission: &Permission,
    target: Option<&Target>,
    places: &Places,
) -> Decision {
    let request = permission.request(tool);
    // A link may change between two looks at it, so the path that will be opened is judged too.
    let opened = match (permission, target.map(Target::relative)) {
        (Permission::Finish { .. }, _) => {
            let why = "an agent may always end its task".into();
            return Decision { effect: Effect::Allow, rule: None, why };
        }
        (Permission::Own, _) => {
            let why = "it is a step of withy's own".into();
            return Decision { effect: Effect::Allow, rule: None, why };
        }
        _ if target.is_some_and(Target::is_output) => {
            return rules.decide(&Request::Harmless(tool), places);
        }
        (_, Some(path)) if path.as_os_str().is_empty() => None,
        (Permission::Read(_), Some(path)) => Some(Request::Read { tool, path }),
        (Permission::Write(_), Some(path)) => Some(Request::Edit { tool, path }),
        _ => None,
    };
    let given = rules.decide(&request, places);
    match (given.effect, opened.map(|opened| rules.decide(&opened, places))) {
        (Effect::Allow, Some(opened)) if opened.effect != Effect::Allow => opened,
        (Effect::Ask, Some(opened)) if opened.effect == Effect::Deny => opened,
        _ => given,
    }
}

/// Strips the checkout's path, which a rule's source may contain, from text that the model will see.
pub(super) fn hide_checkout_path(text: &str, places: &Places) -> String {
    match places.checkout.parent() {
        Some(_) => text.replace(&format!("{}/", places.checkout.display()), ""),
        None => text.to_owned(),
    }
}
