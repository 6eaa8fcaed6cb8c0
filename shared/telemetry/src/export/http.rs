//! OTLP over HTTP, as protobuf or as JSON.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Certificate, Client, Response, Url, redirect};

use super::failure::ExportError;
use crate::Spans;
use crate::settings::{Collector, Protocol};

const REPLY_BYTES: usize = 64 * 1024;

pub(super) struct Http {
    client: Client,
    url: Url,
    headers: HeaderMap,
    json: bool,
    gzip: bool,
}

impl Http {
    pub fn new(collector: &Collector, roots: Option<Vec<u8>>) -> Result<Http, ExportError> {
        let json = collector.protocol == Protocol::HttpJson;
        let content_type = if json { "application/json" } else { "application/x-protobuf" };
        let mut headers = collector.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        if collector.gzip {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let client = client(collector, roots).map_err(|error| ExportError::setup(&error))?;
        Ok(Http { client, url: collector.url.clone(), headers, json, gzip: collector.gzip })
    }

    /// Gives the number of spans that the collector rejected.
    pub async fn send(&self, batch: &Spans) -> Result<i64, ExportError> {
        let body = if self.json { batch.to_json().into_bytes() } else { batch.encode() };
        let body = if self.gzip { gzip(&body) } else { body };
        let request = self.client.post(self.url.clone()).headers(self.headers.clone()).body(body);
        let response =
            request.send().await.map_err(|error| ExportError::connection(&error.without_url()))?;
        let status = response.status();
        if !status.is_success() {
            return Err(ExportError::Http { status, retry_after: retry_after(&response) });
        }
        // The status has said that the spans arrived, so a reply that makes no sense is no error.
        let reply = read_reply(response).await;
        Ok(if self.json { rejected_in_json(&reply) } else { rejected_in_protobuf(&reply) }
            .unwrap_or(0))
    }
}

fn client(collector: &Collector, roots: Option<Vec<u8>>) -> reqwest::Result<Client> {
    // A redirect could take the headers to another host, and the process's proxy is not the run's.
    let mut builder = Client::builder().redirect(redirect::Policy::none()).no_proxy();
    if let Some(proxy) = &collector.proxy {
        builder = builder.proxy(proxy.clone());
    }
    match roots {
        Some(pem) => builder.tls_certs_only(Certificate::from_pem_bundle(&pem)?),
        // The system's roots are slow to load, and a small container may have none.
        None if !collector.uses_tls() => builder.tls_certs_only([]),
        None => builder,
    }
    .build()
}

fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).and_then(|()| encoder.finish()).expect("a Vec takes every write")
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

async fn read_reply(mut response: Response) -> Vec<u8> {
    let mut reply = Vec::new();
    while reply.len() < REPLY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        reply.extend_from_slice(&chunk);
    }
    reply
}

fn rejected_in_protobuf(reply: &[u8]) -> Option<i64> {
    Some(ExportTraceServiceResponse::decode(reply).ok()?.partial_success?.rejected_spans)
}

/// The generated type reads the count only as a number, and collectors send it as a string.
fn rejected_in_json(reply: &[u8]) -> Option<i64> {
    let reply: serde_json::Value = serde_json::from_slice(reply).ok()?;
    let count = reply.pointer("/partialSuccess/rejectedSpans")?;
    count.as_i64().or_else(|| count.as_str()?.parse().ok())
}
