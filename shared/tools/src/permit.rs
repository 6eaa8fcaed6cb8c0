//! The calls that an outside agent makes with tools of its own.

use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use withy_run::words::keep_ends;

use crate::{Call, Outcome, Record, Toolbox, Verdict, call_log::CallLog, pipeline::foreign::class};

/// How much of a result hooks are shown. It is less than the pipeline's own bound, which thus only adds to it.
const RESULT_CHARS: usize = 16_000;

/// Permission to make one call. It is audited when it is closed.
pub struct Permit {
    /// As the hooks have left it.
    pub input: Value,
    result: oneshot::Sender<Outcome>,
    rest: BoxFuture<'static, Outcome>,
}

impl Toolbox {
    /// Decides a call that an outside agent is about to make. An error is what to tell it in place of the result.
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
    /// Takes the call's result, and gives what withy and the hooks have to add to it, which may be nothing.
    pub async fn close(self, output: String, is_error: bool) -> Outcome {
        let output = keep_ends(output, RESULT_CHARS);
        let _ =
            self.result.send(Outcome { output: output.clone(), is_error, ..Outcome::default() });
        let outcome = self.rest.await;
        let remarks = outcome.output.strip_prefix(&output).unwrap_or_default().trim().to_owned();
        Outcome { output: remarks, ..outcome }
    }
}
