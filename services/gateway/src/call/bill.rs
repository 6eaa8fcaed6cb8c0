//! A call's reservation with the coordinator.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tonic::Status;
use withy_model::Meter;
use withy_proto::Link;
use withy_proto::v1;
use withy_proto::v1::admission::Answer;
use withy_proto::v1::gate_client::GateClient;

use crate::pass::{Pass, Unidentified};
use crate::refusal::Refusal;
use crate::upstream::Call;

/// About one turn's output tokens. Reserving a request's `max_tokens` would leave most of a budget unused.
pub const RESERVED_OUTPUT: u64 = 1000;
const SETTLE_LIMIT: Duration = Duration::from_secs(30);

/// An admitted call. Settling consumes it, so none is settled twice.
#[must_use]
pub(super) struct Bill {
    gate: GateClient<Link>,
    number: u64,
    pass: Arc<Pass>,
    call: Arc<Call>,
    input_by_size: u64,
    estimated_input: u64,
    failure: Option<u32>,
}

impl Bill {
    pub async fn open(
        mut gate: GateClient<Link>,
        pass: Arc<Pass>,
        call: Arc<Call>,
        input_by_size: u64,
    ) -> Result<Bill, Refusal> {
        let estimated_input = pass.correction.apply(input_by_size);
        // Assume that no input is cached: a cache can expire between any two calls.
        let estimate =
            v1::Tokens { input: estimated_input, output: RESERVED_OUTPUT, ..v1::Tokens::default() };
        let request = v1::AdmitRequest {
            token: pass.token.clone(),
            provider: call.provider().to_owned(),
            model: call.model.clone(),
            estimate: Some(estimate),
        };
        match gate.admit(request).await.map_err(Unidentified::from)?.into_inner().answer {
            Some(Answer::Call(number)) => {
                Ok(Bill { gate, number, pass, call, input_by_size, estimated_input, failure: None })
            }
            Some(Answer::Paused(why)) => Err(Refusal::paused(why)),
            Some(Answer::Forbidden(why)) => Err(Refusal::forbidden(why)),
            None => Err(Unidentified::from(Status::internal("its answer is empty")).into()),
        }
    }

    /// Settles a call that got no reply, and was answered with `status`.
    pub async fn fail(self, status: StatusCode) {
        Bill { failure: Some(status.as_u16().into()), ..self }.settle(None).await;
    }

    /// Charges for the reply that `meter` saw, if one began, and for the input of each attempt that was lost.
    pub async fn settle(mut self, meter: Option<Meter>) {
        let usage = meter.map(|meter| meter.finish(self.estimated_input));
        // If the provider gave no count, the meter returns the estimate, which must not be learned from.
        if let Some(usage) =
            usage.as_ref().filter(|usage| usage.input_tokens != self.estimated_input)
        {
            self.pass.correction.learn(self.input_by_size, usage.input_tokens);
        }
        let lost_input = self.call.lost_attempts() * self.estimated_input;
        let tokens = (usage.is_some() || lost_input > 0).then(|| {
            let usage = usage.unwrap_or_default();
            v1::Tokens { input: usage.input_tokens.saturating_add(lost_input), ..usage.into() }
        });
        let trace_id = &self.pass.trace_id;
        let provider = self.call.provider();
        let model = &self.call.model;
        let (input_tokens, output_tokens) = tokens.map(|it| (it.input, it.output)).unzip();
        tracing::info!(
            trace_id,
            provider,
            model,
            input_tokens,
            output_tokens,
            "a model call ended"
        );
        let settling =
            self.gate.settle(v1::Settlement { call: self.number, tokens, failure: self.failure });
        let settled = withy_system::timeout(SETTLE_LIMIT, settling).await;
        if !matches!(settled, Ok(Ok(_))) {
            tracing::warn!(call = self.number, ?settled, "a model call could not be settled");
        }
    }
}
