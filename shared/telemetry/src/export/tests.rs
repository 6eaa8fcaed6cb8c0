use std::fs;

use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::Instant;

use super::receiver::{Answer, PEM, Receiver};
use super::*;
use crate::samples::{batch, caller, finished, settings};
use crate::{FinishedSpan, names};

const PROTOCOLS: [&str; 3] = ["grpc", "http/protobuf", "http/json"];

fn exporter(url: &str, protocol: &str, more: &[(&str, &str)]) -> Exporter {
    let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", url), ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)];
    Exporter::start(&settings(&[&env, more].concat()), caller().trace_id)
}

/// Sends three spans and finishes. The outcome does not depend on how busy the machine is.
async fn export_three(url: &str, protocol: &str, more: &[(&str, &str)]) -> Option<String> {
    let exporter = exporter(url, protocol, more);
    exporter.send(batch(0..3));
    finish_patiently(exporter).await
}

async fn finish_patiently(exporter: Exporter) -> Option<String> {
    exporter.0.unwrap().finish(Duration::from_secs(120)).await
}

async fn silent_collector() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test]
async fn spans_and_headers_arrive_over_every_protocol() {
    let types = ["application/grpc", "application/x-protobuf", "application/json"];
    for (protocol, content_type) in PROTOCOLS.into_iter().zip(types) {
        for compression in ["none", "gzip"] {
            let receiver = Receiver::start(&[]);
            let env = [
                ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20key"),
                ("OTEL_EXPORTER_OTLP_COMPRESSION", compression),
            ];
            assert_eq!(export_three(&receiver.url, protocol, &env).await, None);
            assert_eq!(receiver.spans(), batch(0..3));
            let headers = &receiver.requests()[0].headers;
            assert_eq!(headers["authorization"], "Bearer key");
            assert_eq!(headers["content-type"], content_type);
            let encoding = headers.get("content-encoding").or(headers.get("grpc-encoding"));
            assert_eq!(encoding.map_or("none", |name| name.to_str().unwrap()), compression);
        }
    }
}

#[tokio::test]
async fn spans_are_sent_while_the_run_goes_on() {
    let receiver = Receiver::start(&[]);
    let exporter = exporter(&receiver.url, "http/json", &[("OTEL_BSP_SCHEDULE_DELAY", "1")]);
    for n in 0..2 {
        exporter.send(batch([n]));
        receiver.wait_for_spans(n as usize + 1).await;
    }
    assert_eq!(finish_patiently(exporter).await, None);
    assert_eq!(receiver.spans(), batch(0..2));
}

#[tokio::test]
async fn a_trace_that_is_not_sampled_is_not_sent() {
    let receiver = Receiver::start(&[]);
    let exporter = exporter(&receiver.url, "grpc", &[("OTEL_TRACES_SAMPLER", "always_off")]);
    exporter.send(batch(0..3));
    assert_eq!(exporter.finish().await, None);
    assert!(receiver.requests().is_empty());
}

#[tokio::test]
async fn the_largest_plan_loses_no_span() {
    let receiver = Receiver::start(&[]);
    let exporter = exporter(&receiver.url, "grpc", &[]);
    for task in 0..10_000 {
        exporter.send(batch(task * 6..task * 6 + 6));
    }
    assert_eq!(finish_patiently(exporter).await, None);
    let sizes: Vec<_> = receiver.requests().iter().map(|request| request.spans.len()).collect();
    assert_eq!((sizes.iter().sum(), sizes.iter().max()), (60_000, Some(&512)));
}

#[tokio::test]
async fn batches_stay_under_the_message_limit() {
    for protocol in PROTOCOLS {
        // JSON takes six bytes for each of these characters.
        let count = if protocol == "http/json" { 50 } else { 300 };
        let large = (0..count).map(|n| FinishedSpan {
            attributes: vec![(names::TOOL_RESULT, "\x01".repeat(16 * 1024).into())],
            ..finished(names::COMMAND, n)
        });
        let receiver = Receiver::start(&[]);
        let exporter = exporter(&receiver.url, protocol, &[]);
        exporter.send(Spans::from_finished(names::WORKER, large.collect()));
        assert_eq!(finish_patiently(exporter).await, None);
        assert_eq!(receiver.spans().len() as u64, count);
    }
}

#[tokio::test]
async fn a_passing_refusal_is_retried() {
    for protocol in PROTOCOLS {
        let receiver = Receiver::start(&[Answer::TooMany, Answer::Unavailable]);
        assert_eq!(export_three(&receiver.url, protocol, &[]).await, None);
        assert_eq!(receiver.requests().len(), 3);
    }
}

#[tokio::test]
async fn retries_end_and_later_batches_still_go() {
    let receiver = Receiver::start(&[Answer::Unavailable; 4]);
    let env = [("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "2")];
    let warning = export_three(&receiver.url, "http/json", &env).await.unwrap();
    assert!(warning.starts_with("2 of 3 spans") && warning.contains("HTTP 503"), "{warning}");
    assert_eq!(receiver.requests().len(), 5);
}

#[tokio::test]
async fn a_refused_key_is_not_retried_and_never_shown() {
    for (protocol, cause) in PROTOCOLS.into_iter().zip(["Unauthenticated", "401", "401"]) {
        let receiver = Receiver::start(&[Answer::Unauthorized]);
        let env = [("OTEL_EXPORTER_OTLP_HEADERS", "key=canary")];
        let warning = export_three(&receiver.url, protocol, &env).await.unwrap();
        assert!(warning.contains(cause) && !warning.contains("canary"), "{warning}");
        assert_eq!(receiver.requests().len(), 1);
    }
}

#[tokio::test]
async fn spans_that_the_collector_rejects_are_counted() {
    for protocol in PROTOCOLS {
        let receiver = Receiver::start(&[Answer::RejectOne]);
        let warning = export_three(&receiver.url, protocol, &[]).await.unwrap();
        assert!(warning.starts_with("1 of 3 spans") && warning.contains("rejected"), "{warning}");
    }
}

#[tokio::test]
async fn a_full_queue_drops_spans_and_says_so() {
    let receiver = Receiver::start(&[]);
    let env = [("OTEL_BSP_MAX_QUEUE_SIZE", "2")];
    let warning = export_three(&receiver.url, "grpc", &env).await.unwrap();
    assert!(warning.starts_with("1 of 3 spans") && warning.contains("queue"), "{warning}");
    assert_eq!(receiver.spans(), batch(0..2));
}

#[tokio::test]
async fn a_dead_collector_is_named_without_its_credentials() {
    // The port is held but not listened on, so nothing else can take it.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    for (protocol, user) in [("grpc", ""), ("http/protobuf", "canary:canary@")] {
        let url = format!("http://{user}{address}/canary?key=canary");
        let warning = export_three(&url, protocol, &[]).await.unwrap();
        let start = format!("3 of 3 spans did not reach the collector at http://{address}: ");
        assert!(warning.starts_with(&start) && !warning.contains("canary"), "{warning}");
    }
}

#[tokio::test]
async fn a_silent_collector_does_not_hold_up_the_end_of_a_run() {
    for protocol in PROTOCOLS {
        let (listener, url) = silent_collector().await;
        let exporter = exporter(&url, protocol, &[("OTEL_EXPORTER_OTLP_TIMEOUT", "60000")]);
        exporter.send(batch(0..600));
        let (mut connection, _) = listener.accept().await.unwrap();
        exporter.send(batch(600..1200));

        let start = Instant::now();
        let warning = exporter.finish().await.unwrap();
        assert!(start.elapsed() < Duration::from_secs(10), "it waited for the request's timeout");
        assert!(warning.starts_with("1200 of 1200") && warning.contains("in time"), "{warning}");
        // The connection closes, so the exporter's thread is not left behind.
        let mut rest = Vec::new();
        assert!(timeout(Duration::from_secs(30), connection.read_to_end(&mut rest)).await.is_ok());
    }
}

#[tokio::test]
async fn a_request_ends_at_its_timeout() {
    let (_listener, url) = silent_collector().await;
    let env = [("OTEL_EXPORTER_OTLP_TIMEOUT", "20")];
    let exporter = exporter(&url, "http/protobuf", &env);
    exporter.send(batch(0..3));
    // The default timeout is longer than this.
    let warning = timeout(Duration::from_secs(9), finish_patiently(exporter)).await.unwrap();
    assert!(warning.unwrap().contains("did not answer in time"));
}

#[tokio::test]
async fn loopback_bypasses_the_proxy() {
    let (receiver, proxy) = (Receiver::start(&[]), Receiver::start(&[]));
    assert_eq!(export_three(&receiver.url, "http/json", &[("http_proxy", &proxy.url)]).await, None);
    assert_eq!((receiver.spans().len(), proxy.spans().len()), (3, 0));
}

#[tokio::test]
async fn tls_trusts_the_given_certificate_and_no_unknown_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ca.pem");
    fs::write(&path, PEM).unwrap();
    let trusting = [("OTEL_EXPORTER_OTLP_CERTIFICATE", path.to_str().unwrap())];
    for protocol in ["grpc", "http/protobuf"] {
        let receiver = Receiver::with_tls();
        assert!(export_three(&receiver.url, protocol, &[]).await.is_some());
        assert_eq!(export_three(&receiver.url, protocol, &trusting).await, None);
        assert_eq!(receiver.spans(), batch(0..3));
    }
    fs::write(&path, "not a certificate").unwrap();
    let receiver = Receiver::with_tls();
    let warning = export_three(&receiver.url, "grpc", &trusting).await.unwrap();
    assert!(warning.contains("ca.pem") && warning.contains("no PEM certificate"), "{warning}");
}
