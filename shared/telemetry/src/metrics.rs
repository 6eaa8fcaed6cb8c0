//! A team's server's metrics. Until [`Export::start`], recording one does nothing.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use opentelemetry::metrics::{Counter, Histogram, UpDownCounter};
use opentelemetry::{KeyValue, global};
use opentelemetry_otlp::{MetricExporter, Protocol, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use tonic::transport::ClientTlsConfig;

use crate::names;

const FLUSH_LIMIT: Duration = Duration::from_secs(2);

struct Instruments {
    tokens: Histogram<u64>,
    call_time: Histogram<f64>,
    check_time: Histogram<f64>,
    queue: UpDownCounter<i64>,
    workers: UpDownCounter<i64>,
    landings: Counter<u64>,
}

static INSTRUMENTS: LazyLock<Instruments> = LazyLock::new(|| {
    let meter = global::meter("withy");
    let steps = |first: f64, factor: f64| (0..14).map(|step| first * factor.powi(step)).collect();
    let seconds = |name, first| {
        meter.f64_histogram(name).with_unit("s").with_boundaries(steps(first, 2.0)).build()
    };
    Instruments {
        tokens: meter
            .u64_histogram(names::TOKEN_USAGE)
            .with_unit("{token}")
            .with_boundaries(steps(1.0, 4.0))
            .build(),
        call_time: seconds(names::OPERATION_DURATION, 0.01),
        check_time: seconds(names::CHECK_DURATION, 0.25),
        queue: meter.i64_up_down_counter(names::QUEUE_DEPTH).with_unit("{job}").build(),
        workers: meter.i64_up_down_counter(names::WORKERS).with_unit("{worker}").build(),
        landings: meter.u64_counter(names::LANDINGS).with_unit("{task}").build(),
    }
});

/// How many runs, and how many tasks, have ended with each status.
static OUTCOMES: Mutex<[BTreeMap<&str, u64>; 2]> = Mutex::new([BTreeMap::new(), BTreeMap::new()]);

/// Sends the metrics over OTLP, and once more when it is dropped.
pub struct Export(SdkMeterProvider);

/// Adds one to a counter until it is dropped.
pub struct Counted(&'static UpDownCounter<i64>, Vec<KeyValue>);

impl Export {
    /// Follows this process's `OTEL_*` variables. Gives nothing if they name no endpoint for metrics.
    pub fn start() -> Result<Option<Self>, String> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let otlp = |name| {
            variable(&format!("OTEL_EXPORTER_OTLP_METRICS_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is = |name, word| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        let is_off = is("OTEL_METRICS_EXPORTER", "none") || is("OTEL_SDK_DISABLED", "true");
        let Some(endpoint) = otlp("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
        crate::export::install_crypto();
        let over_http =
            |protocol| MetricExporter::builder().with_http().with_protocol(protocol).build();
        let over_grpc = || MetricExporter::builder().with_tonic();
        let exporter = match otlp("PROTOCOL").as_deref() {
            Some("grpc") if endpoint.starts_with("https") => {
                over_grpc().with_tls_config(ClientTlsConfig::new().with_native_roots()).build()
            }
            Some("grpc") => over_grpc().build(),
            Some("http/json") => over_http(Protocol::HttpJson),
            _ => over_http(Protocol::HttpBinary),
        };
        let exporter = exporter.map_err(|error| format!("metrics can't be exported: {error}"))?;
        let resource = Resource::builder().with_service_name(names::COORDINATOR).build();
        let provider = SdkMeterProvider::builder()
            .with_resource(resource)
            .with_periodic_exporter(exporter)
            .build();
        global::set_meter_provider(provider.clone());
        // Touch each counter, so that a series that has never changed reads as zero and is not missing.
        drop((queued_job(), idle_worker(), busy_worker()));
        Ok(Some(Self(provider)))
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(FLUSH_LIMIT);
    }
}

/// `model` is `PROVIDER/ID`, and `tokens` are the input and the output, unless the provider refused the call.
pub fn model_call(model: &str, took: Duration, tokens: Option<[u64; 2]>) {
    let (provider, id) = model.split_once('/').unwrap_or(("", model));
    let with = |more: Option<KeyValue>| {
        let own = [
            (names::OPERATION, names::CHAT),
            (names::PROVIDER, provider),
            (names::REQUEST_MODEL, id),
        ];
        Vec::from_iter(
            own.map(|(key, value)| KeyValue::new(key, value.to_owned())).into_iter().chain(more),
        )
    };
    let failure = tokens.is_none().then(|| KeyValue::new(names::ERROR_TYPE, "refused"));
    INSTRUMENTS.call_time.record(took.as_secs_f64(), &with(failure));
    for (kind, count) in ["input", "output"].into_iter().zip(tokens.into_iter().flatten()) {
        INSTRUMENTS.tokens.record(count, &with(Some(KeyValue::new(names::TOKEN_TYPE, kind))));
    }
}

pub fn check(took: Duration, has_passed: bool) {
    let outcome = KeyValue::new(names::OUTCOME, if has_passed { "passed" } else { "failed" });
    INSTRUMENTS.check_time.record(took.as_secs_f64(), &[outcome]);
}

/// Counts a task that has ended, by its status.
pub fn landing(outcome: &'static str) {
    INSTRUMENTS.landings.add(1, &[KeyValue::new(names::OUTCOME, outcome)]);
    *OUTCOMES.lock().unwrap_or_else(PoisonError::into_inner)[1].entry(outcome).or_default() += 1;
}

/// Counts a run that has ended, by its status.
pub fn ending(outcome: &'static str) {
    *OUTCOMES.lock().unwrap_or_else(PoisonError::into_inner)[0].entry(outcome).or_default() += 1;
}

/// The counts by status: first of runs, then of tasks.
pub fn outcomes() -> [Vec<(&'static str, u64)>; 2] {
    OUTCOMES.lock().unwrap_or_else(PoisonError::into_inner).clone().map(Vec::from_iter)
}

pub fn queued_job() -> Counted {
    Counted::new(&INSTRUMENTS.queue, Vec::new())
}

pub fn idle_worker() -> Counted {
    Counted::new(&INSTRUMENTS.workers, vec![KeyValue::new(names::WORKER_STATE, "idle")])
}

pub fn busy_worker() -> Counted {
    Counted::new(&INSTRUMENTS.workers, vec![KeyValue::new(names::WORKER_STATE, "busy")])
}

impl Counted {
    fn new(counter: &'static UpDownCounter<i64>, attributes: Vec<KeyValue>) -> Self {
        counter.add(1, &attributes);
        Self(counter, attributes)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.add(-1, &self.1);
    }
}
