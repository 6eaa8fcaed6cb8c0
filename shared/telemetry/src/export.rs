//! Forwarding a run's spans to its collector, without ever holding the run up.
//!
//! The messages and the gRPC client are `opentelemetry-proto`'s. The exporter of `opentelemetry-otlp` can't serve here:
//! it adds this process's `OTEL_EXPORTER_OTLP_HEADERS` to every request, which would send one client's key to another's
//! collector; it has one resource, and a run has several; and it does not say how many spans were rejected.

mod failure;
mod grpc;
mod http;
mod queue;
mod transport;

#[cfg(test)]
mod receiver;
#[cfg(test)]
mod tests;

use std::thread;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::settings::Collector;
use crate::{Settings, Spans, TraceId};
use failure::ExportError;
use queue::Queue;
use transport::Transport;

/// A collector may delay the end of a run by 2 s at most. This leaves a margin for a busy machine.
const FINISH_WITHIN: Duration = Duration::from_millis(1500);

/// Sends one run's spans over OTLP. Dropping it abandons those that are still waiting.
#[derive(Debug)]
pub struct Exporter(Option<Active>);

#[derive(Debug)]
struct Active {
    origin: String,
    queue: Queue,
    /// The thread holds the sender, and ends as soon as this is dropped.
    ended: oneshot::Receiver<()>,
}

impl Exporter {
    /// Starts an exporter, which does nothing unless there is a collector and `trace` is sampled.
    pub fn start(settings: &Settings, trace: TraceId) -> Exporter {
        let collector = settings.collector.clone().filter(|_| settings.samples(trace));
        Exporter(collector.map(Active::start))
    }

    /// Queues spans, and never waits. Those that find the queue full are counted as lost.
    pub fn send(&self, spans: Spans) {
        if let Some(active) = &self.0 {
            active.queue.push(spans);
        }
    }

    /// Sends what is left, for 1.5 s at most. Gives a warning if any span did not arrive.
    pub async fn finish(self) -> Option<String> {
        self.0?.finish(FINISH_WITHIN).await
    }
}

/// Sends the collector an empty batch, and gives its origin. Gives `None` if there is no collector.
pub async fn greet_collector(settings: &Settings) -> Result<Option<String>, String> {
    let Some(collector) = &settings.collector else { return Ok(None) };
    let sent = async { Transport::new(collector)?.send(&Spans::default()).await };
    match sent.await {
        Ok(_) => Ok(Some(collector.origin())),
        Err(failure) => Err(format!("{} does not accept spans: {failure}", collector.origin())),
    }
}

impl Active {
    /// Reading certificates, looking up a name and encoding all block. On a thread of its own
    /// they hold up neither the coordinator's tasks nor its exit.
    fn start(collector: Collector) -> Active {
        let (alive, ended) = oneshot::channel();
        let queue = Queue::new(collector.batching);
        let active = Active { origin: collector.origin(), queue: queue.clone(), ended };
        let spawned = thread::Builder::new().name("withy-export".to_owned()).spawn(move || {
            run(&collector, &queue, alive);
        });
        if let Err(error) = spawned {
            active.queue.note(ExportError::setup(&error));
        }
        active
    }

    async fn finish(self, within: Duration) -> Option<String> {
        let Active { origin, queue, ended } = self;
        queue.close();
        // Whether the thread ended or the time ran out, the queue knows what arrived.
        let _ = timeout(within, ended).await;
        let tally = queue.tally();
        let lost = tally.offered - tally.delivered;
        (lost > 0).then(|| {
            format!(
                "{lost} of {} spans did not reach the collector at {origin}: {}. \
                 `withy trace` still shows them.",
                tally.offered,
                tally.cause(),
            )
        })
    }
}

fn run(collector: &Collector, queue: &Queue, mut alive: oneshot::Sender<()>) {
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return queue.note(ExportError::setup(&error)),
    };
    runtime.block_on(async {
        tokio::select! {
            () = forward(collector, queue) => {}
            () = alive.closed() => {}
        }
    });
    // A plain drop would wait for a name lookup that hangs.
    runtime.shutdown_background();
}

async fn forward(collector: &Collector, queue: &Queue) {
    let transport = Transport::new(collector);
    while let Some(batch) = queue.next_batch().await {
        match &transport {
            Ok(transport) => {
                let arrived = transport.deliver(&batch, |failure| queue.note(failure)).await;
                queue.settle(&batch, arrived);
            }
            Err(failure) => queue.note(failure.clone()),
        }
    }
}

pub(crate) fn install_crypto() {
    // This fails only if a provider is already installed, and any provider will do.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds quickly")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
