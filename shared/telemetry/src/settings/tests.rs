use std::path::Path;
use std::time::Duration;

use super::*;
use crate::samples::{CALLER, batch, caller, finished, read_env, settings};
use crate::{names, value};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const TRACES_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
const LOCAL: (&str, &str) = (ENDPOINT, "http://localhost:4318");
const GRPC: (&str, &str) = ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

fn collector(env: &[(&str, &str)]) -> Collector {
    settings(env).collector.unwrap()
}

#[test]
fn there_is_a_collector_only_with_an_endpoint_and_export_on() {
    assert_eq!(collector(&[LOCAL]).protocol, Protocol::HttpProtobuf);
    assert!(settings(&[LOCAL, ("OTEL_TRACES_EXPORTER", "console, otlp")]).collector.is_some());
    for env in [
        &[GRPC][..],
        &[(ENDPOINT, " ")],
        &[LOCAL, ("OTEL_SDK_DISABLED", "TRUE")],
        &[LOCAL, ("OTEL_TRACES_EXPORTER", "none")],
    ] {
        assert!(settings(env).collector.is_none(), "{env:?}");
    }
}

#[test]
fn endpoints_follow_the_standard_rules() {
    let insecure = ("OTEL_EXPORTER_OTLP_INSECURE", "true");
    for (env, url) in [
        (&[LOCAL][..], "http://localhost:4318/v1/traces"),
        (&[(ENDPOINT, "https://localhost/otlp/?a=1")], "https://localhost/otlp/v1/traces?a=1"),
        (&[LOCAL, (TRACES_ENDPOINT, "http://localhost:1/in")], "http://localhost:1/in"),
        (&[(TRACES_ENDPOINT, "http://localhost:1")], "http://localhost:1/"),
        (&[GRPC, (ENDPOINT, "localhost:4317")], "https://localhost:4317/"),
        (&[GRPC, (ENDPOINT, "[::1]:4317"), insecure], "http://[::1]:4317/"),
        (&[GRPC, (ENDPOINT, "https://localhost:4317"), insecure], "https://localhost:4317/"),
    ] {
        assert_eq!(collector(env).url.as_str(), url);
    }
}

#[test]
fn a_variable_for_traces_beats_the_general_one() {
    let collector = collector(&[
        LOCAL,
        GRPC,
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "general=1"),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", " Key = a%20b%2Cc== , other=1+1,"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "250"),
        ("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", ""),
    ]);
    assert_eq!(collector.protocol, Protocol::HttpJson);
    assert_eq!(collector.timeout, Duration::from_millis(250));
    let headers =
        collector.headers.iter().map(|(key, text)| (key.as_str(), text.to_str().unwrap()));
    assert_eq!(headers.collect::<Vec<_>>(), [("key", "a b,c=="), ("other", "1+1")]);
}

#[test]
fn every_wait_has_a_bound() {
    let collector = collector(&[
        LOCAL,
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
        ("OTEL_BSP_SCHEDULE_DELAY", "18446744073709551615"),
    ]);
    assert_eq!([collector.timeout, collector.batching.delay], [Duration::from_secs(60); 2]);
}

#[test]
fn a_bad_value_gives_a_warning_that_names_the_variable_and_not_the_value() {
    for (name, text) in [
        ("TRACEPARENT", "canary"),
        (CONTENT, "canary"),
        (ENDPOINT, "user:canary@localhost:4318"),
        ("OTEL_SDK_DISABLED", "canary"),
        ("OTEL_TRACES_EXPORTER", "canary"),
        ("OTEL_TRACES_SAMPLER", "canary"),
        ("OTEL_RESOURCE_ATTRIBUTES", "a=1,canary"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "canary"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: Bearer canary=="),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "key=canary%0D%0A"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "0"),
    ] {
        let [warning] = read_env(&[LOCAL, (name, text)]).1.try_into().unwrap();
        assert!(warning.contains(name) && !warning.contains("canary"), "{warning}");
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let (settings, warnings) = read_env(&[
        GRPC,
        (ENDPOINT, "http://canary:canary@localhost:4317/canary?key=canary"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=canary"),
    ]);
    let shown = format!("{settings:?} {warnings:?}");
    assert!(shown.contains("http://localhost:4317") && !shown.contains("canary"), "{shown}");
    assert!(warnings[0].contains("not sent over gRPC"));
}

#[test]
fn a_certificate_is_found_from_the_clients_folder() {
    for (file, path) in [("ca.pem", "/project/ca.pem"), ("/etc/ca.pem", "/etc/ca.pem")] {
        let env = [LOCAL, ("PWD", "/project"), ("OTEL_EXPORTER_OTLP_CERTIFICATE", file)];
        assert_eq!(collector(&env).certificate.as_deref(), Some(Path::new(path)));
    }
}

#[test]
fn the_clients_proxy_is_used_except_for_loopback() {
    for (url, proxied) in [
        ("http://collector.invalid", true),
        ("https://collector.invalid", false),
        ("http://LOCALHOST:4318", false),
        ("http://127.0.0.2:4318", false),
        ("http://[::1]:4318", false),
    ] {
        let env = [(ENDPOINT, url), ("HTTP_PROXY", "http://localhost:3128")];
        assert_eq!(collector(&env).proxy.is_some(), proxied, "{url}");
    }
}

#[test]
fn content_is_off_unless_asked_for() {
    for (text, captured) in
        [("", false), ("NO_CONTENT", false), ("SPAN_ONLY", true), ("true", true)]
    {
        assert_eq!(settings(&[(CONTENT, text)]).captures_content(), captured, "{text}");
    }
}

#[test]
fn parent_based_samplers_follow_the_caller_and_the_others_do_not() {
    let unsampled = TraceParent { sampled: false, ..caller() }.to_string();
    for (sampler, traceparent, sampled) in [
        ("", "", true),
        ("", &unsampled, false),
        ("always_on", &unsampled, true),
        ("always_off", CALLER, false),
        ("parentbased_always_off", CALLER, true),
        ("parentbased_always_off", "", false),
    ] {
        let settings = settings(&[("OTEL_TRACES_SAMPLER", sampler), ("TRACEPARENT", traceparent)]);
        assert_eq!(settings.caller(), traceparent.parse().ok());
        assert_eq!(settings.samples(caller().trace_id), sampled, "{sampler} {traceparent}");
    }
    assert!(settings(&[("TRACEPARENT", &unsampled)]).samples(TraceId::random()));
}

#[test]
fn a_ratio_samples_that_share_of_traces() {
    let mut random = fastrand::Rng::with_seed(1);
    let traces: Vec<_> =
        (0..1000).map(|_| TraceId::from_bytes(&random.u128(1..).to_be_bytes()).unwrap()).collect();
    for (ratio, share) in
        [("0", 0..=0), ("0.25", 200..=300), ("1", 1000..=1000), ("NaN", 1000..=1000)]
    {
        let (settings, warnings) = read_env(&[
            ("OTEL_TRACES_SAMPLER", "traceidratio"),
            ("OTEL_TRACES_SAMPLER_ARG", ratio),
        ]);
        assert!(
            share.contains(&traces.iter().filter(|id| settings.samples(**id)).count()),
            "{ratio}"
        );
        assert_eq!(warnings.len(), usize::from(ratio == "NaN"));
    }
}

#[test]
fn services_stay_apart_under_the_users_name() {
    let listed = ("OTEL_RESOURCE_ATTRIBUTES", "service.name=listed,team=web%20shop");
    for (env, services) in [
        (
            &[("OTEL_RESOURCE_ATTRIBUTES", "team=web%20shop")][..],
            ["withy-coordinator", "withy-worker"],
        ),
        (&[listed], ["listed", "listed-worker"]),
        (&[listed, ("OTEL_SERVICE_NAME", "nightly")], ["nightly", "nightly-worker"]),
    ] {
        let mut spans = batch([0]);
        spans.extend(Spans::from_finished(names::WORKER, vec![finished(names::SETUP, 1)]));
        settings(env).label(&mut spans);
        assert_eq!(spans.rows().iter().map(|row| &row.service).collect::<Vec<_>>(), services);
        for record in spans.records {
            let team = record.resource.attributes.iter().find(|pair| pair.key == "team");
            assert_eq!(team.map(value::display).as_deref(), Some("web shop"));
        }
    }
}
