//! Tracks a round's tool calls, from when each is first reported until it is in the audit, the trace and the transcript.

use std::collections::HashMap;
use std::time::Instant;

use serde_json::Value;
use tokio_util::sync::CancellationToken;
use withy_run::transcript::OutsideEvent;
use withy_run::words::keep_ends_in_bytes;
use withy_telemetry::{Span, TraceParent, names};
use withy_tools::{Call, Outcome, Permit, Toolbox};

use crate::dialect::Action;

/// How much of an input or a result the transcript keeps. The program has all of it.
const KEPT_BYTES: usize = 32_000;
const MAX_NAME_BYTES: usize = 64;
const NOT_MADE: &str = "Not run: another part of this call was refused.";

pub(crate) struct Calls {
    tools: Toolbox,
    trace: TraceParent,
    stop: CancellationToken,
    open: HashMap<String, Open>,
}

enum Open {
    /// The program has reported the call, but has not asked for permission so far.
    Reported {
        actions: Vec<Action>,
        span: Span,
        began: Instant,
    },
    /// It is being decided, or was refused. The program may yet report its end.
    Asked,
    Permitted(Permitted),
}

/// A call that may be made.
pub(crate) struct Permitted {
    actions: Vec<(Action, Permit)>,
    span: Span,
}

/// A call that is over.
#[derive(Default)]
pub(crate) struct Closed {
    pub deeds: Vec<OutsideEvent>,
    /// withy's remarks on each action, or its refusal.
    pub outcomes: Vec<Outcome>,
}

impl Calls {
    pub fn new(tools: Toolbox, trace: TraceParent, stop: CancellationToken) -> Self {
        Self { tools, trace, stop, open: HashMap::new() }
    }

    pub fn report(&mut self, id: String, actions: Vec<Action>) {
        let trace = self.trace;
        let reported = |id: &String| Open::Reported {
            span: Span::tool(trace, label(&actions), id),
            began: Instant::now(),
            actions: Vec::new(),
        };
        if let Open::Reported { actions: known, .. } =
            self.open.entry(id).or_insert_with_key(reported)
        {
            *known = actions;
        }
    }

    /// Decides whether a call may be made. The future may wait for a person, so it must not hold up the rest of the round.
    pub fn decide(
        &mut self,
        id: &str,
        actions: Vec<Action>,
    ) -> impl Future<Output = Result<Permitted, Closed>> + use<> {
        let span = match self.open.insert(id.to_owned(), Open::Asked) {
            Some(Open::Reported { span, .. }) => span,
            _ => Span::tool(self.trace, label(&actions), id),
        };
        let tools = self.tools.clone();
        let calls = Vec::from_iter(actions.iter().map(|action| self.call(id, action, &span)));
        async move {
            let mut permitted = Permitted { actions: Vec::new(), span };
            for (action, call) in actions.into_iter().zip(calls) {
                match tools.permit(call).await {
                    Ok(permit) => permitted.actions.push((action, permit)),
                    Err(refusal) => {
                        let mut deeds = permitted.close(NOT_MADE, true).await.deeds;
                        deeds.push(event(&action, &refusal.output, true));
                        return Err(Closed { deeds, outcomes: vec![refusal] });
                    }
                }
            }
            Ok(permitted)
        }
    }

    pub fn permit(&mut self, id: String, permitted: Permitted) {
        self.open.insert(id, Open::Permitted(permitted));
    }

    pub async fn close(&mut self, id: &str, output: &str, is_error: bool) -> Closed {
        let (actions, span, began) = match self.open.insert(id.to_owned(), Open::Asked) {
            Some(Open::Reported { actions, span, began }) => (actions, span, began),
            Some(Open::Permitted(permitted)) => return permitted.close(output, is_error).await,
            Some(Open::Asked) | None => return Closed::default(),
        };
        let outcome = Outcome { output: output.to_owned(), is_error, ..Outcome::default() };
        for action in &actions {
            self.tools
                .audit_unasked(&self.call(id, action, &span), began.elapsed(), &outcome)
                .await;
        }
        end(span, actions.first(), output, is_error);
        Closed {
            deeds: actions.iter().map(|action| event(action, output, is_error)).collect(),
            outcomes: Vec::new(),
        }
    }

    /// Forgets a call, so that its id can be reused.
    pub fn forget(&mut self, id: &str) {
        self.open.remove(id);
    }

    pub fn unclosed(&self) -> Vec<String> {
        self.open
            .iter()
            .filter(|(_, open)| !matches!(open, Open::Asked))
            .map(|(id, _)| id.clone())
            .collect()
    }

    fn call(&self, id: &str, action: &Action, span: &Span) -> Call {
        Call {
            id: id.to_owned(),
            name: action.tool.clone(),
            arguments: if action.input.is_object() {
                action.input.to_string()
            } else {
                "{}".to_owned()
            },
            trace: span.traceparent(),
            cancel: self.stop.clone(),
            room: usize::MAX,
        }
    }
}

impl Permitted {
    /// The input that a hook has put in place of the program's.
    pub fn changed_input(&self) -> Option<Value> {
        self.actions
            .iter()
            .find(|(action, permit)| action.input.is_object() && action.input != permit.input)
            .map(|(_, permit)| permit.input.clone())
    }

    async fn close(self, output: &str, is_error: bool) -> Closed {
        let mut closed = Closed::default();
        let first = self.actions.first().map(|(action, _)| action.clone());
        for (action, permit) in self.actions {
            closed.deeds.push(event(&action, output, is_error));
            closed.outcomes.push(permit.close(output.to_owned(), is_error).await);
        }
        end(self.span, first.as_ref(), output, is_error);
        closed
    }
}

/// A name that is safe for spans and progress lines.
pub(crate) fn label(actions: &[Action]) -> &str {
    let is_name = |name: &&str| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    actions.first().map(|action| action.tool.as_str()).filter(is_name).unwrap_or("unknown")
}

fn end(span: Span, action: Option<&Action>, output: &str, is_error: bool) {
    span.record_content(names::TOOL_ARGUMENTS, || {
        action.map(|action| action.input.to_string()).unwrap_or_default()
    });
    span.record_content(names::TOOL_RESULT, || output.to_owned());
    if is_error {
        span.fail("tool_error");
    }
}

pub(crate) fn event(action: &Action, output: &str, is_error: bool) -> OutsideEvent {
    let kept = |text| keep_ends_in_bytes(text, KEPT_BYTES);
    OutsideEvent::Called {
        tool: label(std::slice::from_ref(action)).to_owned(),
        input: kept(action.input.to_string()),
        output: kept(output.to_owned()),
        is_error,
    }
}
