//! Keeps a run's spans with the run, and forwards them to its client's collector.

use std::path::PathBuf;
use std::time::SystemTime;

use tokio::sync::Mutex;
use withy_telemetry::{Exporter, FinishedSpan, Settings, SpanFile, Spans, names};

use super::Services;
use crate::machine::Run;
use crate::trace;

pub struct Tracer {
    settings: Settings,
    path: PathBuf,
    /// Its lock also keeps appends to the file apart.
    exporter: Mutex<Option<Exporter>>,
}

impl Tracer {
    /// Also gives warnings about the client's `OTEL_*` variables.
    pub fn start(run: &Run, services: &Services) -> (Self, Vec<String>) {
        let (settings, warnings) =
            Settings::from_env(|name| services.run_owner.inputs.variable(name));
        let exporter = Mutex::new(Some(Exporter::start(&settings, run.trace.trace_id)));
        (Self { settings, path: services.home.spans(&run.spec.id), exporter }, warnings)
    }

    pub fn captures_content(&self) -> bool {
        self.settings.captures_content()
    }

    /// Tracing never fails a run, so spans that can't be kept are only logged.
    pub async fn record(&self, mut spans: Spans) {
        if spans.is_empty() {
            return;
        }
        self.settings.label(&mut spans);
        let exporter = self.exporter.lock().await;
        exporter.iter().for_each(|exporter| exporter.send(spans.clone()));
        let file = SpanFile::new(self.path.clone());
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || file.append(&spans)).await {
            tracing::warn!(%error, path = %self.path.display(), "could not keep spans");
        }
    }

    pub async fn record_own(&self, spans: Vec<FinishedSpan>) {
        self.record(Spans::from_finished(names::COORDINATOR, spans)).await;
    }

    /// Records the spans of leases that ended with an earlier coordinator, so that their children have parents.
    pub async fn catch_up(&self, run: &Run) {
        if run.leases.ended().is_empty() {
            return;
        }
        let kept = trace::read(self.path.clone()).await.unwrap_or_default();
        let mut missing = trace::missing_spans(run, &kept, SystemTime::now());
        missing.retain(|span| span.context != run.trace);
        self.record_own(missing).await;
    }

    /// Records the last span and flushes. Gives a warning if the collector did not get everything.
    pub async fn finish(&self, last: FinishedSpan) -> Option<String> {
        self.record_own(vec![last]).await;
        self.exporter.lock().await.take()?.finish().await
    }
}
