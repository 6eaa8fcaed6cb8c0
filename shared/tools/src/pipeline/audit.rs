//! Gives the audit one record of each call.

use std::{sync::Arc, time::Instant};

use tower::ServiceExt;

use super::{Handled, Stage, ToolState, Tracked};
use crate::{Call, Outcome, Verdict, call_log::CallLog};

pub(super) async fn audit(
    tool_state: Arc<ToolState>,
    tracked: Tracked,
    next: Stage<Tracked>,
) -> Handled {
    let began = Instant::now();
    let call_log = tracked.call_log.clone();
    let outcome = next.oneshot(tracked).await;
    let outcome = outcome.unwrap_or_else(Outcome::from);
    tool_state.workspace.run_link.audit(call_log.close(began, &outcome)).await;
    Ok(outcome)
}

pub(crate) async fn skip(tool_state: &ToolState, call: &Call, reason: &str) -> Outcome {
    let outcome = Outcome { output: reason.into(), is_error: true, ..Outcome::default() };
    let call_log = CallLog::of(call);
    call_log.decide(Verdict::Invalid, reason);
    tool_state.workspace.run_link.audit(call_log.close(Instant::now(), &outcome)).await;
    outcome
}
