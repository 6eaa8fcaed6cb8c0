//! The tokens that jobs show the gateway, each valid for one lease, and the calls made with them.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Instant, SystemTime};

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use withy_run::words;
use withy_telemetry::{Spans, metrics, names};

use super::Context;
use super::outside_calls::{OutsideCalls, Settlement, is_outage};
use crate::machine::{Admission, Call, CallId, Input, Lease, Usage};
use crate::providers::Access;
use crate::secret;

/// Every run's tokens.
pub struct Passes {
    /// The gateway's HTTP address.
    pub gateway_url: String,
    passes: Mutex<HashMap<String, Arc<Pass>>>,
    calls: Mutex<HashMap<CallId, OpenCall>>,
    next_call: AtomicU64,
    /// The providers whose last call failed, each with its HTTP status.
    outages: Mutex<BTreeMap<String, u32>>,
}

/// What one lease may do.
pub struct Pass {
    pub access: Access,
    /// Fires when the lease ends.
    pub ended: CancellationToken,
    lease: Lease,
    context: Arc<Context>,
    outside: Option<Arc<OutsideCalls>>,
    holder: Holder,
}

#[derive(PartialEq)]
pub enum Holder {
    /// An agent, which may read the content that it fetches.
    Agent,
    /// The `setup` command, which fetches only what the user chose.
    Setup,
}

/// A token, which is revoked when this is dropped.
pub struct Token {
    pub secret: String,
    pass: Arc<Pass>,
    passes: Arc<Passes>,
}

struct OpenCall {
    context: Weak<Context>,
    lease: Lease,
    outside: Option<Arc<OutsideCalls>>,
    /// Where to send the machine's answer. `None` once it has been sent.
    answer: Option<oneshot::Sender<Admission>>,
    model: String,
    /// When the call was admitted.
    granted: Option<Instant>,
}

impl Passes {
    pub fn new(gateway_url: String) -> Self {
        Self {
            gateway_url,
            passes: Mutex::default(),
            calls: Mutex::default(),
            next_call: AtomicU64::new(1),
            outages: Mutex::default(),
        }
    }

    pub(super) fn issue(
        self: &Arc<Self>,
        context: Arc<Context>,
        lease: Lease,
        access: Access,
        holder: Holder,
        outside: Option<Arc<OutsideCalls>>,
    ) -> Result<Token, String> {
        let secret = format!("withy-{}", secret::new()?);
        let pass = Arc::new(Pass {
            access,
            ended: CancellationToken::new(),
            lease,
            context,
            outside,
            holder,
        });
        lock(&self.passes).insert(secret.clone(), pass.clone());
        Ok(Token { secret, pass, passes: self.clone() })
    }

    pub fn find(&self, secret: &str) -> Option<Arc<Pass>> {
        lock(&self.passes).get(secret).cloned()
    }

    /// Asks the pass's run whether a call may be made. One that is granted must be settled.
    pub async fn admit(&self, pass: &Pass, model: String, estimate: Usage) -> (CallId, Admission) {
        let id = CallId(self.next_call.fetch_add(1, Ordering::Relaxed));
        let refusal = pass.outside.as_ref().and_then(|outside| outside.take_turn().err());
        let admission = match refusal.or_else(|| pass.context.payer_refusal(&model)) {
            Some(refusal) => refusal,
            None => self.ask(id, pass, model, estimate).await,
        };
        pass.outside.iter().for_each(|outside| outside.note(&admission));
        (id, admission)
    }

    async fn ask(&self, id: CallId, pass: &Pass, model: String, estimate: Usage) -> Admission {
        let (answer, answered) = oneshot::channel();
        lock(&self.calls).insert(
            id,
            OpenCall {
                context: Arc::downgrade(&pass.context),
                lease: pass.lease,
                outside: pass.outside.clone(),
                answer: Some(answer),
                model: model.clone(),
                granted: None,
            },
        );
        pass.context.tell(Input::Call(Call { id, lease: pass.lease, model, estimate })).await;
        let admission = pass.ended.run_until_cancelled(answered).await.and_then(Result::ok);
        let admission = admission.unwrap_or_else(Admission::lease_ended);
        if admission != Admission::Granted {
            self.settle(id, Settlement::default()).await;
        }
        admission
    }

    pub fn outages(&self) -> BTreeMap<String, u32> {
        lock(&self.outages).clone()
    }

    /// Resolves once the charge is stored.
    pub async fn settle(&self, id: CallId, settlement @ Settlement { usage, .. }: Settlement) {
        let Some(call) = lock(&self.calls).remove(&id) else { return };
        if let Some(granted) = call.granted {
            let provider = call.model.split('/').next().unwrap_or_default().to_owned();
            match settlement.failure.filter(|status| is_outage(*status)) {
                Some(status) => _ = lock(&self.outages).insert(provider, status),
                None if usage.is_some() => _ = lock(&self.outages).remove(&provider),
                None => {}
            }
            metrics::model_call(
                &call.model,
                granted.elapsed(),
                usage.map(|it| [it.input_tokens, it.output_tokens]),
            );
        }
        let Some(context) = call.context.upgrade() else { return };
        if let Some((outside, granted)) = call.outside.zip(call.granted) {
            let span = outside.settle(
                &context.keys.hidden.redact(&call.model),
                SystemTime::now() - granted.elapsed(),
                settlement,
            );
            context.tracer.record(Spans::from_finished(names::GATEWAY, vec![span])).await;
            if usage.is_some() {
                context.tell(Input::Replied(call.lease)).await;
            }
        }
        context.tell_and_store(Input::Settled { call: id, usage }).await;
    }

    pub(super) fn answer(&self, id: CallId, admission: Admission) {
        if let Some(call) = lock(&self.calls).get_mut(&id)
            && let Some(answer) = call.answer.take()
        {
            call.granted = (admission == Admission::Granted).then(Instant::now);
            let _ = answer.send(admission);
        }
    }
}

impl Pass {
    pub fn trace_id(&self) -> String {
        self.context.trace_id.to_string()
    }

    pub fn kept_from_models(&self) -> Vec<String> {
        self.context.keys.kept_from_models.clone()
    }

    pub async fn record_connection(&self) {
        if self.holder == Holder::Agent {
            self.context.tell_and_store(Input::Fetched(self.lease)).await;
        }
    }

    pub async fn record_refusal(&self, target: &str, reason: &str) {
        let line = |text, limit| words::one_line(&self.context.keys.hidden.redact(text), limit);
        let target = line(target, 200);
        let reason = line(reason, 300);
        self.context.tell(Input::Refused { lease: self.lease, target, reason }).await;
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        lock(&self.passes.passes).remove(&self.secret);
        self.pass.ended.cancel();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
