//! Where the traces of this machine's runs can be looked at.

use std::env::var;

use url::Url;

pub const VARIABLE: &str = "WITHY_TRACE_URL";

/// The address to which a trace's id is added: the user's choice, or else Jaeger's on the host of their OTLP endpoint.
pub fn usual() -> Option<String> {
    let jaeger = || {
        let endpoint =
            var("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or(var("OTEL_EXPORTER_OTLP_ENDPOINT"));
        Some(format!("http://{}:16686/trace/", Url::parse(&endpoint.ok()?).ok()?.host_str()?))
    };
    chosen().or_else(jaeger)
}

/// For a page that others read, where a guess must not name a host.
pub fn chosen() -> Option<String> {
    Url::parse(&var(VARIABLE).ok()?).ok().map(String::from)
}
