//! Gives the audit one record of each call.

use std::{sync::Arc, time::Instant};

use tower::ServiceExt;

use super::{Handled, Stage, ToolState, Tracked};
use crate::{Call, Outcome, Verdict, trail::Trail};

pub(super) async fn audit(
    tool_state: Arc<ToolState>,
    tracked: Tracked,
    next: Stage<Tracked>,
) -> Handled {
    let began = Instant::now();
    let trail = tracked.trail.clone();
    let outcome = next.oneshot(tracked).await;
    let outcome = outcome.unwrap_or_else(Outcome::from);
    tool_state.workspace.run_link.audit(trail.close(began, &outcome)).await;
    Ok(outcome)
}

pub(crate) async fn skip(tool_state: &ToolState, call: &Call, reason: &str) -> Outcome {
    let outcome = Outcome { output: reason.into(), is_error: true, ..Outcome::default() };
    let trail = Trail::of(call);
    trail.decide(Verdict::Invalid, reason);
    tool_state.workspace.run_link.audit(trail.close(Instant::now(), &outcome)).await;
    outcome
}
