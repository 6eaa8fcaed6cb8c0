//! Where a worker's spans wait until it sends them to the coordinator.

#[cfg(test)]
mod tests;

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{Context, KeyValue};
use opentelemetry_proto::tonic::trace::v1 as otlp;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    Sampler, SdkTracer, SdkTracerProvider, SpanData, SpanLimits, SpanProcessor,
};
use prost::Message;

use crate::spans::SCOPE;
use crate::{Spans, names, value};

/// Whatever is drained at once must fit in a gRPC message, which holds 4 MiB.
const BUFFER_BYTES: usize = 3 * 1024 * 1024;

static INSTALLED: OnceLock<Recorder> = OnceLock::new();

/// Keeps the [`Span`](crate::Span)s of this process as they end.
///
/// It has no thread, needs no async runtime and has nothing to shut down.
#[derive(Clone, Debug)]
pub struct Recorder {
    service: &'static str,
    buffer: Buffer,
    pub(crate) tracer: SdkTracer,
    pub(crate) common: Vec<KeyValue>,
    pub(crate) captures_content: bool,
}

impl Recorder {
    /// Starts recording, with the `common` attributes on every span.
    ///
    /// A process has one recorder: a later call returns the first.
    pub fn install(
        service: &'static str,
        common: Vec<(&'static str, String)>,
        capture_content: bool,
    ) -> Recorder {
        let recorder = INSTALLED.get_or_init(|| {
            let buffer = Buffer::default();
            let tracer = tracer(buffer.clone());
            let common = common.into_iter().map(|(key, text)| KeyValue::new(key, text)).collect();
            Recorder { service, buffer, tracer, common, captures_content: capture_content }
        });
        recorder.clone()
    }

    /// The spans that have ended since the last call. They encode to less than 4 MiB.
    pub fn drain(&self) -> Option<Spans> {
        let Ended { mut spans, dropped, .. } = mem::take(&mut *self.buffer.lock());
        let last = spans.last_mut()?;
        if dropped > 0 {
            value::set(&mut last.attributes, names::DROPPED_SPANS, dropped);
        }
        Some(Spans::of_service(self.service, spans))
    }

    pub(crate) fn installed() -> Option<&'static Recorder> {
        INSTALLED.get()
    }
}

fn tracer(buffer: Buffer) -> SdkTracer {
    // The SDK would take its sampler, limits and resource from this process's environment.
    SdkTracerProvider::builder()
        .with_sampler(Sampler::AlwaysOn)
        .with_span_limits(SpanLimits::default())
        .with_resource(Resource::builder_empty().build())
        .with_span_processor(buffer)
        .build()
        .tracer(SCOPE)
}

#[derive(Clone, Debug, Default)]
struct Buffer(Arc<Mutex<Ended>>);

#[derive(Debug, Default)]
struct Ended {
    spans: Vec<otlp::Span>,
    bytes: usize,
    dropped: u64,
}

impl Buffer {
    fn lock(&self) -> MutexGuard<'_, Ended> {
        // Spans end during a panic too, when a second panic would abort the process.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SpanProcessor for Buffer {
    fn on_start(&self, _: &mut opentelemetry_sdk::trace::Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        let mut span = otlp::Span::from(span);
        // The SDK keeps both values of an attribute that was set twice.
        for attribute in mem::take(&mut span.attributes) {
            value::insert(&mut span.attributes, attribute);
        }
        let size = span.encoded_len();
        let mut ended = self.lock();
        if ended.bytes + size > BUFFER_BYTES {
            ended.dropped += 1;
        } else {
            ended.bytes += size;
            ended.spans.push(span);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}
