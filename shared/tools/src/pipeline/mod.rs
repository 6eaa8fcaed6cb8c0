//! The one path that every call takes. Each layer has a file beside this one.

mod audit;
pub(crate) mod foreign;
mod hooked;
mod permit;
mod remarks;
mod widen;

use std::sync::Arc;

use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use tower::{
    Layer, ServiceBuilder, ServiceExt, layer::layer_fn, service_fn, util::BoxCloneSyncService,
};
use withy_policy::Decision;
use withy_policy::tool::Mode;
use withy_run::words::keep_ends;

pub(crate) use audit::skip;
pub(crate) use hooked::may_stop;

use self::foreign::Handover;
use crate::{
    Call, Outcome, Verdict,
    call_log::CallLog,
    error::ToolError,
    input,
    permission::Permission,
    text,
    tools::{Context, Definition, Invocation, ToolState},
};

/// The pipeline from some layer down to the tool. An error is a refusal: the tool has not run.
pub(crate) type Stage<Request> = BoxCloneSyncService<Request, Outcome, ToolError>;

type Handled = Result<Outcome, ToolError>;

pub(crate) struct Tracked {
    pub(crate) call: Call,
    pub(crate) call_log: CallLog,
    /// Set if the call is an outside agent's.
    pub(crate) handover: Option<Handover>,
}

struct Valid {
    tracked: Tracked,
    input: Value,
    mode: Mode,
    invocation: Invocation,
}

/// A call that nothing denies, though it may still need a person's approval.
struct Decided {
    valid: Valid,
    decision: Decision,
    context: Context,
}

pub(crate) fn build(tool_state: &Arc<ToolState>) -> Stage<Tracked> {
    ServiceBuilder::new()
        // Outermost, so that no call escapes it, and it counts what the model is really given.
        .layer(around(tool_state, audit::audit))
        // Above the rest, so that it also bounds refusals, which quote what the model sent.
        .layer(around(tool_state, bound))
        // Above the permission, which is decided on typed fields and not on raw text.
        .layer(around(tool_state, validate))
        // Above the permission decision, so that it sees the widened scope.
        .layer(around(tool_state, widen::ask))
        // Above the hooks, which can't lift a denial.
        .layer(around(tool_state, permit::decide))
        // Above the approval request, so that a person sees the final input, and no call that a hook blocks.
        .layer(around(tool_state, hooked::before))
        .layer(around(tool_state, permit::ask))
        .layer(around(tool_state, hooked::after))
        // Below the hooks, so that files that a hook changes are not blamed on this call.
        .layer(around(tool_state, remarks::add))
        // Lowest, so that what is saved is the tool's own output, and no remark is cut.
        .layer(around(tool_state, spill))
        .service(BoxCloneSyncService::new(service_fn(run)))
}

/// Makes a layer from `step`, which is given the rest of the pipeline and decides whether to call it.
fn around<In: 'static, Out: 'static, Work>(
    tool_state: &Arc<ToolState>,
    step: fn(Arc<ToolState>, In, Stage<Out>) -> Work,
) -> impl Layer<Stage<Out>, Service = Stage<In>>
where
    Work: Future<Output = Handled> + Send + 'static,
{
    layer_fn(move |next: Stage<Out>| {
        let tool_state = tool_state.clone();
        BoxCloneSyncService::new(service_fn(move |request| {
            step(tool_state.clone(), request, next.clone())
        }))
    })
}

impl ToolState {
    fn definition(&self, name: &str) -> Result<Arc<Definition>, ToolError> {
        self.catalogue
            .find(name)
            .ok_or_else(|| self.catalogue.unknown(name, &self.workspace.run_link.rules()))
    }

    fn bind(&self, tracked: Tracked, input: Value) -> Result<Valid, ToolError> {
        if let Some(handover) = tracked.handover.clone() {
            let bound = foreign::bind(&self.workspace, &tracked.call.name, &input, handover);
            let (mode, invocation) = bound.inspect_err(|_| {
                tracked.call_log.decide(Verdict::Denied, "its role lacks the tool")
            })?;
            return Ok(Valid { tracked, input, mode, invocation });
        }
        let tool = self.definition(&tracked.call.name)?;
        let mut invocation = (tool.bind)(input.clone()).map_err(|problem| ToolError::BadInput {
            problem,
            tool: tool.spec.name.clone(),
            fields: input::fields(&tool.spec),
        })?;
        if self.workspace.settings.is_powershell
            && let Permission::Run(command) = invocation.permission
        {
            invocation.permission = Permission::PowerShell(command);
        }
        Ok(Valid { tracked, input, mode: tool.mode, invocation })
    }
}

async fn bound(_: Arc<ToolState>, tracked: Tracked, next: Stage<Tracked>) -> Handled {
    let outcome = next.oneshot(tracked).await.unwrap_or_else(Outcome::from);
    Ok(Outcome { output: keep_ends(outcome.output, text::OUTPUT_CHARS), ..outcome })
}

async fn validate(tool_state: Arc<ToolState>, tracked: Tracked, next: Stage<Valid>) -> Handled {
    // Report an unknown tool before any error in its arguments.
    if tracked.handover.is_none() {
        tool_state.definition(&tracked.call.name)?;
    }
    let input = input::parse(&tracked.call.arguments)?;
    next.oneshot(tool_state.bind(tracked, input)?).await
}

async fn spill(tool_state: Arc<ToolState>, decided: Decided, next: Stage<Decided>) -> Handled {
    let room = decided.context.room;
    let outcome = next.oneshot(decided).await?;
    if outcome.output.len() <= room + text::REMARK_CHARS / 2 {
        return Ok(outcome);
    }
    Ok(spawn_blocking(move || tool_state.outputs.spill(outcome, room)).await?)
}

async fn run(decided: Decided) -> Handled {
    let Decided { valid: Valid { tracked, input, mode, invocation }, mut context, .. } = decided;
    if let Some(stand_in) = context.tool_state.workspace.settings.stand_ins.get(&tracked.call.name)
    {
        return Ok(context.tool_state.stand_ins.answer(&tracked.call.name, stand_in, &input));
    }
    if mode == Mode::Writes {
        context.cancel = CancellationToken::new();
    }
    // A tool that fails may have written first, so its error is an outcome from here on.
    let outcome = (invocation.run)(context).await.unwrap_or_else(Outcome::from);
    Ok(Outcome { may_have_written: mode.may_write() || outcome.may_have_written, ..outcome })
}
