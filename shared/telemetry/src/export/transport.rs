//! Delivering one batch, whatever the protocol: the time limit and the retries.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::failure::ExportError;
use super::grpc::Grpc;
use super::http::Http;
use crate::Spans;
use crate::settings::{Collector, Protocol};

/// Short enough that every retry fits in the time that the end of a run allows.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(600)];
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const CERTIFICATE_BYTES: u64 = 4 * 1024 * 1024;

pub(super) struct Transport {
    client: Client,
    timeout: Duration,
}

enum Client {
    Grpc(Grpc),
    Http(Http),
}

impl Transport {
    pub fn new(collector: &Collector) -> Result<Transport, ExportError> {
        super::install_crypto();
        let certificate = collector.certificate.as_deref().filter(|_| collector.uses_tls());
        let roots = certificate.map(read_roots).transpose()?;
        let client = match collector.protocol {
            Protocol::Grpc => Client::Grpc(Grpc::new(collector, roots)?),
            Protocol::HttpProtobuf | Protocol::HttpJson => {
                Client::Http(Http::new(collector, roots)?)
            }
        };
        Ok(Transport { client, timeout: collector.timeout })
    }

    /// Gives the number of spans that arrived. Each failure is noted at once, as the run may end
    /// before the next try.
    pub async fn deliver(&self, batch: &Spans, note: impl Fn(ExportError)) -> usize {
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let failure = match self.send(batch).await {
                Ok(0) => return batch.len(),
                Ok(rejected) => {
                    note(ExportError::Rejected);
                    return batch.len().saturating_sub(rejected);
                }
                Err(failure) => failure,
            };
            let pause = pauses.next().filter(|_| failure.may_pass());
            let asked = failure.retry_after().unwrap_or_default();
            note(failure);
            let Some(pause) = pause else { return 0 };
            sleep(asked.clamp(pause, LONGEST_PAUSE)).await;
        }
    }

    /// Gives the number of spans that the collector rejected.
    pub async fn send(&self, batch: &Spans) -> Result<usize, ExportError> {
        let request = async {
            match &self.client {
                Client::Grpc(client) => client.send(batch).await,
                Client::Http(client) => client.send(batch).await,
            }
        };
        let rejected = timeout(self.timeout, request).await.map_err(|_| ExportError::Silent)??;
        Ok(usize::try_from(rejected).unwrap_or(0))
    }
}

fn read_roots(path: &Path) -> Result<Vec<u8>, ExportError> {
    let read = || {
        let mut pem = Vec::new();
        File::open(path)?.take(CERTIFICATE_BYTES).read_to_end(&mut pem)?;
        match reqwest::Certificate::from_pem_bundle(&pem) {
            Ok(roots) if !roots.is_empty() => Ok(pem),
            _ => Err(io::Error::other("it holds no PEM certificate")),
        }
    };
    read().map_err(|error| ExportError::Certificate {
        path: path.to_owned(),
        cause: error.to_string(),
    })
}
