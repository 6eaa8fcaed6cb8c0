//! Where the traces of this machine's runs can be looked at.

use std::env::var;

use url::Url;

pub const VARIABLE: &str = "WITHY_TRACE_URL";

/// The URL prefix for a trace id: the user's choice, or else Jaeger's on the host of their OTLP endpoint.
pub fn usual() -> Option<String> {
    let jaeger = || {
        let endpoint =
            var("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or(var("OTEL_EXPORTER_OTLP_ENDPOINT"));
        Some(format!("http://{}:16686/trace/", Url::parse(&endpoint.ok()?).ok()?.host_str()?))
    };
    chosen().or_else(jaeger)
}

/// Only the user's explicit choice, for pages that others read: a guessed URL must not reveal a host there.
pub fn chosen() -> Option<String> {
    Url::parse(&var(VARIABLE).ok()?).ok().map(String::from)
}
