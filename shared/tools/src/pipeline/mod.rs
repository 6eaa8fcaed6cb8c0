//! The one path that every call takes. Each layer has a file beside this one.

mod audit;
mod hooked;
mod permit;
mod remarks;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32},
};

use serde_json::Value;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tower::{
    Layer, ServiceBuilder, ServiceExt, layer::layer_fn, service_fn, util::BoxCloneSyncService,
};
use withy_policy::Decision;

pub(crate) use audit::{Trail, skip};
pub(crate) use hooked::may_stop;

use crate::{
    Call, Outcome, Spec, Workspace,
    error::ToolError,
    input,
    strays::Strays,
    text,
    tool::{Context, Definition, Flags, Invocation},
    tools,
};

/// The pipeline from some height down. An error is a refusal: the tool has not run.
pub(crate) type Stage<Request> = BoxCloneSyncService<Request, Outcome, ToolError>;

type Handled = Result<Outcome, ToolError>;

/// What the layers share, from one call to the next.
pub(crate) struct Bench {
    pub(crate) tools: Vec<Definition>,
    /// How many of `tools`, from the first, a rule can hide.
    optional: usize,
    pub(crate) workspace: Workspace,
    /// Whether the agent has a plan, if it needs one.
    pub(crate) may_act: AtomicBool,
    /// How many sub-agents it has asked for.
    pub(crate) delegations: AtomicU32,
    strays: Mutex<Strays>,
    /// How often hooks have kept the agent from stopping.
    objections: AtomicU32,
}

struct Tracked {
    call: Call,
    trail: Trail,
}

struct Valid {
    tracked: Tracked,
    input: Value,
    flags: Flags,
    invocation: Invocation,
}

/// A call that nothing denies, though it may still need a person's leave.
struct Decided {
    valid: Valid,
    decision: Decision,
    context: Context,
}

pub(crate) fn build(bench: &Arc<Bench>) -> Stage<Call> {
    ServiceBuilder::new()
        // Outermost, so that no call escapes it, and it counts what the model is really given.
        .layer(around(bench, audit::audit))
        // Above the rest, so that it also bounds refusals, which quote what the model sent.
        .layer(around(bench, bound))
        // Above the permission, which is decided on typed fields and not on raw text.
        .layer(around(bench, validate))
        // Above the hooks, which can't lift a denial.
        .layer(around(bench, permit::decide))
        // Above the question, so that a person sees the final input, and no call that a hook blocks.
        .layer(around(bench, hooked::before))
        .layer(around(bench, permit::ask))
        .layer(around(bench, hooked::after))
        // Just above the tool, so that what a hook changes is not put down to this call.
        .layer(around(bench, remarks::add))
        .service(BoxCloneSyncService::new(service_fn(run)))
}

/// A layer that is given the rest of the pipeline, to hand the request on to or not.
fn around<In: 'static, Out: 'static, Work>(
    bench: &Arc<Bench>,
    step: fn(Arc<Bench>, In, Stage<Out>) -> Work,
) -> impl Layer<Stage<Out>, Service = Stage<In>>
where
    Work: Future<Output = Handled> + Send + 'static,
{
    layer_fn(move |next: Stage<Out>| {
        let bench = bench.clone();
        BoxCloneSyncService::new(service_fn(move |request| {
            step(bench.clone(), request, next.clone())
        }))
    })
}

impl Bench {
    pub(crate) fn new(workspace: Workspace) -> Bench {
        let (strays, objections, delegations) = Default::default();
        let (mut tools, may_act) =
            (tools::optional(&workspace.kit), AtomicBool::new(!workspace.kit.plans_first));
        let optional = tools.len();
        tools.extend(tools::essential(&workspace.kit));
        Bench { tools, optional, workspace, may_act, delegations, strays, objections }
    }

    pub(crate) fn offered(&self) -> impl Iterator<Item = &Spec> {
        let rules = self.workspace.liaison.rules();
        let (optional, essential) = self.tools.split_at(self.optional);
        let shown = optional.iter().filter(move |tool| !rules.hides_tool(&tool.spec.name));
        shown.chain(essential).map(|tool| &tool.spec)
    }

    fn definition(&self, name: &str) -> Result<&Definition, ToolError> {
        self.tools.iter().find(|tool| tool.spec.name == name).ok_or_else(|| {
            let known: Vec<_> = self.offered().map(|spec| spec.name.as_str()).collect();
            ToolError::UnknownTool { name: name.into(), known: known.join(", ") }
        })
    }

    fn bind(&self, tracked: Tracked, input: Value) -> Result<Valid, ToolError> {
        let tool = self.definition(&tracked.call.name)?;
        let invocation = (tool.bind)(input.clone()).map_err(|problem| ToolError::BadInput {
            problem,
            tool: tool.spec.name.clone(),
            fields: input::fields(&tool.spec),
        })?;
        Ok(Valid { tracked, input, flags: tool.flags, invocation })
    }
}

async fn bound(_: Arc<Bench>, tracked: Tracked, next: Stage<Tracked>) -> Handled {
    let outcome = next.oneshot(tracked).await.unwrap_or_else(Outcome::from);
    Ok(Outcome { output: text::keep_ends(outcome.output, text::OUTPUT_CHARS), ..outcome })
}

async fn validate(bench: Arc<Bench>, tracked: Tracked, next: Stage<Valid>) -> Handled {
    // An unknown tool is the greater fault, whatever its arguments are.
    bench.definition(&tracked.call.name)?;
    let input = input::parse(&tracked.call.arguments)?;
    next.oneshot(bench.bind(tracked, input)?).await
}

async fn run(decided: Decided) -> Handled {
    let Decided { valid: Valid { flags, invocation, .. }, mut context, .. } = decided;
    if !flags.interruptible {
        context.cancel = CancellationToken::new();
    }
    // A tool that fails may have written first, so its error is an outcome from here on.
    let outcome = (invocation.run)(context).await.unwrap_or_else(Outcome::from);
    Ok(Outcome { may_have_written: flags.destructive, ..outcome })
}
