//! Keeps a run's spans with the run, and forwards them to its client's collector.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{MutexGuard, PoisonError};
use std::time::SystemTime;

use tokio::sync::Mutex;
use withy_telemetry::{Exporter, FinishedSpan, Settings, SpanFile, SpanId, Spans, names};

use super::Services;
use crate::machine::Run;
use crate::trace;

pub struct Tracer {
    settings: Settings,
    path: PathBuf,
    /// This lock also serializes appends to the file.
    exporter: Mutex<Option<Exporter>>,
    began: SystemTime,
    /// For each span that has not ended, the start and end times of its children.
    children: std::sync::Mutex<HashMap<SpanId, Vec<[SystemTime; 2]>>>,
}

impl Tracer {
    /// Also returns warnings about the client's `OTEL_*` variables.
    pub fn start(run: &Run, services: &Services) -> (Self, Vec<String>) {
        let (settings, warnings) =
            Settings::from_env(|name| services.run_owner.inputs.variable(name));
        let exporter = Mutex::new(Some(Exporter::start(&settings, run.trace.trace_id)));
        let path = services.home.spans(&run.spec.id);
        (
            Self {
                settings,
                path,
                exporter,
                began: SystemTime::now(),
                children: Default::default(),
            },
            warnings,
        )
    }

    pub fn captures_content(&self) -> bool {
        self.settings.captures_content()
    }

    /// Tracing never fails a run, so spans that can't be kept are only logged.
    pub async fn record(&self, spans: Spans) {
        for row in spans.rows() {
            if let Some(parent) = row.parent {
                self.children().entry(parent).or_default().push([row.start, row.end]);
            }
        }
        self.keep(spans, true).await;
    }

    async fn keep(&self, mut spans: Spans, is_exported: bool) {
        if spans.is_empty() {
            return;
        }
        self.settings.label(&mut spans);
        let exporter = self.exporter.lock().await;
        exporter.iter().filter(|_| is_exported).for_each(|exporter| exporter.send(spans.clone()));
        let file = SpanFile::new(self.path.clone());
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || file.append(&spans)).await {
            tracing::warn!(%error, path = %self.path.display(), "could not keep spans");
        }
    }

    pub async fn record_own(&self, spans: Vec<FinishedSpan>) {
        self.record(Spans::from_finished(names::COORDINATOR, spans)).await;
    }

    pub async fn record_leases(&self, leases: Vec<FinishedSpan>) {
        let mut spans = Vec::new();
        for lease in leases {
            spans.extend(trace::gaps(
                &lease,
                self.children().remove(&lease.context.span_id).unwrap_or_default(),
            ));
            spans.push(lease);
        }
        self.record_own(spans).await;
    }

    /// Records that a run has paused or ended, and flushes. A collector accepts a span only once, so the root is sent at the end.
    pub async fn finish_run(&self, run: &Run) -> Option<String> {
        let now = SystemTime::now();
        let root = trace::run_span(run, &self.settings, now);
        if !run.status.has_ended() {
            return self
                .finish(trace::under(FinishedSpan { end: now, ..root }, names::PAUSE, now))
                .await;
        }
        if !self.has(root.context.span_id).await {
            return self.finish(root).await;
        }
        self.keep(Spans::from_finished(names::COORDINATOR, vec![root.clone()]), false).await;
        self.finish(trace::under(root, names::RETRY, self.began)).await
    }

    pub async fn has(&self, span: SpanId) -> bool {
        let kept = trace::read(self.path.clone()).await.unwrap_or_default();
        kept.rows().iter().any(|row| row.span_id == span)
    }

    fn children(&self) -> MutexGuard<'_, HashMap<SpanId, Vec<[SystemTime; 2]>>> {
        self.children.lock().unwrap_or_else(PoisonError::into_inner)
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

    /// Records the last span and flushes. Returns a warning if the collector did not get everything.
    pub async fn finish(&self, last: FinishedSpan) -> Option<String> {
        self.record_own(vec![last]).await;
        self.exporter.lock().await.take()?.finish().await
    }
}
