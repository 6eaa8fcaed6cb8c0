//! The one path that every call takes.

use std::sync::Arc;

use futures::future::ready;
use tokio_util::sync::CancellationToken;
use tower::{
    Layer, Service, ServiceBuilder, ServiceExt, layer::layer_fn, service_fn,
    util::BoxCloneSyncService,
};

use crate::{
    Call, Outcome, Workspace,
    error::ToolError,
    input, text,
    tool::{Context, Definition, Flags, Invocation},
};

/// The pipeline from some height down. An error is a refusal: the tool has not run.
pub(crate) type Stage<Request> = BoxCloneSyncService<Request, Outcome, ToolError>;

struct Valid {
    call: Call,
    flags: Flags,
    invocation: Invocation,
}

struct Permitted {
    flags: Flags,
    invocation: Invocation,
    context: Context,
}

pub(crate) fn build(tools: Arc<[Definition]>, workspace: Workspace) -> Stage<Call> {
    let service = ServiceBuilder::new()
        // Outermost, so that it also bounds refusals, which quote what the model sent.
        .map_result(|result| Ok(bound(result)))
        // Above the permission, which is decided on typed fields and not on raw text.
        .layer(gate(move |call| ready(validate(&tools, call))))
        // Just above the tool, which gets the very path that was decided on.
        .layer(gate(move |valid| permit(workspace.clone(), valid)))
        .service(service_fn(run));
    BoxCloneSyncService::new(service)
}

/// A layer that either hands a request on in a further checked form, or refuses it.
fn gate<S, In, Out, Checked>(
    check: impl Fn(In) -> Checked + Clone + Send + Sync + 'static,
) -> impl Layer<S, Service = Stage<In>>
where
    S: Service<Out, Response = Outcome, Error = ToolError, Future: Send>,
    S: Clone + Send + Sync + 'static,
    Checked: Future<Output = Result<Out, ToolError>> + Send + 'static,
    Out: Send + 'static,
{
    layer_fn(move |inner: S| {
        let check = check.clone();
        BoxCloneSyncService::new(service_fn(move |request| {
            let (checked, inner) = (check(request), inner.clone());
            async move { inner.oneshot(checked.await?).await }
        }))
    })
}

fn validate(tools: &[Definition], call: Call) -> Result<Valid, ToolError> {
    let Some(tool) = tools.iter().find(|tool| tool.spec.name == call.name) else {
        let known: Vec<_> = tools.iter().map(|tool| tool.spec.name.as_str()).collect();
        return Err(ToolError::UnknownTool { name: call.name, known: known.join(", ") });
    };
    let invocation = (tool.bind)(input::parse(&call.arguments)?).map_err(|problem| {
        ToolError::BadInput { problem, tool: call.name.clone(), fields: input::fields(&tool.spec) }
    })?;
    Ok(Valid { call, flags: tool.flags, invocation })
}

async fn permit(workspace: Workspace, valid: Valid) -> Result<Permitted, ToolError> {
    let Valid { call, flags, invocation } = valid;
    let (permission, sandbox) = (invocation.permission.clone(), workspace.sandbox.clone());
    let target = tokio::task::spawn_blocking(move || permission.decide(&workspace)).await??;
    let context = Context { target, sandbox, traceparent: call.traceparent, cancel: call.cancel };
    Ok(Permitted { flags, invocation, context })
}

async fn run(permitted: Permitted) -> Result<Outcome, ToolError> {
    let Permitted { flags, invocation, mut context } = permitted;
    if !flags.interruptible {
        context.cancel = CancellationToken::new();
    }
    // A tool that fails may have written first, so its error is an outcome from here on.
    let outcome = (invocation.run)(context).await.unwrap_or_else(Outcome::from);
    Ok(Outcome { may_have_written: flags.destructive, ..outcome })
}

fn bound(result: Result<Outcome, ToolError>) -> Outcome {
    let outcome = result.unwrap_or_else(Outcome::from);
    Outcome { output: text::keep_ends(outcome.output, text::OUTPUT_CHARS), ..outcome }
}
