//! Charges a run's events to its token's monthly limit, and counts them in the server's metrics.

use withy_telemetry::metrics;

use super::Context;
use crate::machine::{Admission, Event};

impl Context {
    pub(super) async fn meter(&self, events: &[Event]) {
        let mut usd = 0.0;
        for event in events {
            match event {
                Event::Charged { usage, .. } => usd += usage.usd.unwrap_or_default(),
                Event::TaskMoved { status, .. } if status.has_ended() => {
                    metrics::landing(status.as_str())
                }
                Event::RunMoved { status, .. } if status.has_ended() => {
                    metrics::ending(status.as_str())
                }
                _ => {}
            }
        }
        if let Some(account) = self.services.run_owner.account.as_ref().filter(|_| usd > 0.0) {
            let hosting = self.store.spec().hosting.as_ref();
            account.charge(hosting.map_or("", |it| it.name.as_str()), usd).await;
        }
    }

    /// Why the run's token can't pay for a call of `model`, if it can't.
    pub(super) fn payer_refusal(&self, model: &str) -> Option<Admission> {
        let account = self.services.run_owner.account.as_ref()?;
        if account.has_limit() && self.store.spec().plan.settings().price(model).is_none() {
            return Some(Admission::Forbidden(format!(
                "{model} has no price on this server, so a monthly limit can't be enforced"
            )));
        }
        account.refusal().map(Admission::Paused)
    }

    pub(super) async fn payer_revoked(&self) {
        match &self.services.run_owner.account {
            Some(account) => account.revoked().await,
            None => std::future::pending().await,
        }
    }
}
