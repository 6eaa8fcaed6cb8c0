//! OTLP over gRPC.

use std::error::Error;

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Extensions, Request};

use super::failure::ExportError;
use crate::Spans;
use crate::settings::Collector;

pub(super) struct Grpc {
    client: TraceServiceClient<Channel>,
    metadata: MetadataMap,
}

impl Grpc {
    pub fn new(collector: &Collector, roots: Option<Vec<u8>>) -> Result<Grpc, ExportError> {
        let endpoint = endpoint(collector, roots).map_err(|error| ExportError::setup(&error))?;
        let mut client = TraceServiceClient::new(endpoint.connect_lazy());
        if collector.gzip {
            client = client.send_compressed(CompressionEncoding::Gzip);
        }
        Ok(Grpc { client, metadata: MetadataMap::from_headers(collector.headers.clone()) })
    }

    /// Gives the number of spans that the collector rejected.
    pub async fn send(&self, batch: &Spans) -> Result<i64, ExportError> {
        let request =
            Request::from_parts(self.metadata.clone(), Extensions::new(), batch.to_request());
        match self.client.clone().export(request).await {
            Ok(reply) => Ok(reply.into_inner().partial_success.unwrap_or_default().rejected_spans),
            // Only a status that the local transport made has a source.
            Err(status) => Err(status
                .source()
                .map_or(ExportError::Grpc(status.code()), ExportError::connection)),
        }
    }
}

fn endpoint(
    collector: &Collector,
    roots: Option<Vec<u8>>,
) -> Result<Endpoint, tonic::transport::Error> {
    // The timeouts end a connection that hangs, so that the next batch starts a new one.
    let endpoint = Endpoint::from_shared(collector.origin())?.connect_timeout(collector.timeout);
    if !collector.uses_tls() {
        return Ok(endpoint);
    }
    let tls = ClientTlsConfig::new().timeout(collector.timeout);
    endpoint.tls_config(match roots {
        Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
        None => tls.with_native_roots(),
    })
}
