//! Decides and audits the calls that an outside agent makes with its own tools.

use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use withy_run::words::keep_ends;

use crate::{Call, Outcome, Record, Toolbox, Verdict, call_log::CallLog, pipeline::foreign::class};

/// How much of a result hooks are shown. Below the pipeline's own limit, so the pipeline only appends to it and never cuts it.
const RESULT_CHARS: usize = 16_000;

/// Permission to make one call. It is audited when it is closed.
pub struct Permit {
    /// The call's input, after any changes by hooks.
    pub input: Value,
    result: oneshot::Sender<Outcome>,
    rest: BoxFuture<'static, Outcome>,
}

impl Toolbox {
    /// Decides a call that an outside agent is about to make. `Err` is the refusal to give the agent in place of a result.
    pub async fn permit(&self, call: Call) -> Result<Permit, Outcome> {
        let (handover, mut handed) = mpsc::channel(1);
        let mut rest = self.begin(call, Some(handover));
        tokio::select! {
            refusal = &mut rest => Err(refusal),
            Some((input, result)) = handed.recv() => Ok(Permit { input, result, rest }),
        }
    }

    /// Audits a call that an outside agent has made without asking.
    pub async fn audit_unasked(&self, call: &Call, duration: Duration, outcome: &Outcome) {
        let call_log = CallLog::of(call);
        call_log.decide(Verdict::Allowed, "the agent did not ask");
        let input = serde_json::from_str(&call.arguments).unwrap_or_default();
        if let Some(path) = class(&call.name, &input).0.path() {
            call_log.touch(path.to_owned());
        }
        self.audit(Record { duration, ..call_log.close(std::time::Instant::now(), outcome) }).await;
    }
}

impl Permit {
    /// Reports the call's result, and returns only the remarks that withy and the hooks add to it, which may be empty.
    pub async fn close(self, output: String, is_error: bool) -> Outcome {
        let output = keep_ends(output, RESULT_CHARS);
        let _ =
            self.result.send(Outcome { output: output.clone(), is_error, ..Outcome::default() });
        let outcome = self.rest.await;
        let remarks = outcome.output.strip_prefix(&output).unwrap_or_default().trim().to_owned();
        Outcome { output: remarks, ..outcome }
    }
}
