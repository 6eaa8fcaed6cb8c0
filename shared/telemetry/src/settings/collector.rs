//! Where spans are exported to, and how.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{NoProxy, Proxy, Url};

use super::variables::Variables;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// An OTLP receiver. It prints as its scheme, host and port, since the rest may hold secrets.
#[derive(Clone)]
pub(crate) struct Collector {
    pub url: Url,
    pub protocol: Protocol,
    pub headers: HeaderMap,
    /// The limit on one request.
    pub timeout: Duration,
    pub gzip: bool,
    /// A PEM file of the roots to trust, in place of the system's.
    pub certificate: Option<PathBuf>,
    pub proxy: Option<Proxy>,
    pub batching: Batching,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Grpc,
    HttpProtobuf,
    HttpJson,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Batching {
    /// How long a span waits for others to join it.
    pub delay: Duration,
    pub batch_spans: usize,
    pub queue_spans: usize,
}

impl Collector {
    /// The collector, if there is one and export is on.
    pub(super) fn read(variables: &mut Variables<'_>) -> Option<Collector> {
        variables.get(&variables.otlp("ENDPOINT"))?;
        if variables.flag("OTEL_SDK_DISABLED") || !exports_otlp(variables) {
            return None;
        }
        let protocols = [
            ("grpc", Protocol::Grpc),
            ("http/protobuf", Protocol::HttpProtobuf),
            ("http/json", Protocol::HttpJson),
        ];
        let protocol = variables.choice(&variables.otlp("PROTOCOL"), &protocols);
        let protocol = protocol.unwrap_or(Protocol::HttpProtobuf);
        let url = match protocol {
            Protocol::Grpc => grpc_url(variables)?,
            Protocol::HttpProtobuf | Protocol::HttpJson => http_url(variables)?,
        };
        let compressions = [("gzip", true), ("none", false)];
        Some(Collector {
            protocol,
            headers: headers(variables),
            timeout: match milliseconds(variables, &variables.otlp("TIMEOUT")) {
                // The standard reads zero as no limit.
                Some(Duration::ZERO) => LONGEST_WAIT,
                timeout => timeout.unwrap_or(DEFAULT_TIMEOUT),
            },
            gzip: variables.choice(&variables.otlp("COMPRESSION"), &compressions).unwrap_or(false),
            certificate: certificate(variables),
            proxy: if protocol == Protocol::Grpc { None } else { proxy(variables, &url) },
            batching: Batching::read(variables),
            url,
        })
    }

    pub fn uses_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin())
    }
}

impl Batching {
    fn read(variables: &mut Variables<'_>) -> Batching {
        let mut count = |name| {
            variables.parse(name, "a whole number above 0", |text| {
                text.parse::<usize>().ok().filter(|count| *count > 0)
            })
        };
        // The standard's 2,048 spans would lose part of a large run. The queue's size in bytes
        // is bounded whatever is set here.
        let queue_spans = count("OTEL_BSP_MAX_QUEUE_SIZE").unwrap_or(usize::MAX);
        let batch_spans = count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(512).min(queue_spans);
        // Shorter than the standard's 5 s, to leave less for the end of a run to wait for.
        let delay = milliseconds(variables, "OTEL_BSP_SCHEDULE_DELAY");
        Batching { delay: delay.unwrap_or(Duration::from_millis(500)), batch_spans, queue_spans }
    }
}

fn exports_otlp(variables: &mut Variables<'_>) -> bool {
    let Some(list) = variables.get("OTEL_TRACES_EXPORTER") else { return true };
    let has = |word: &str| list.split(',').any(|item| item.trim().eq_ignore_ascii_case(word));
    if !has("otlp") && !has("none") {
        variables.warn("no spans are exported: OTEL_TRACES_EXPORTER must be otlp".to_owned());
    }
    has("otlp")
}

fn http_url(variables: &mut Variables<'_>) -> Option<Url> {
    let name = variables.otlp("ENDPOINT");
    let mut url = variables.parse(&name, "a URL such as http://localhost:4318", web_url)?;
    if name == "OTEL_EXPORTER_OTLP_ENDPOINT" {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Some(url)
}

fn grpc_url(variables: &mut Variables<'_>) -> Option<Url> {
    let name = variables.otlp("ENDPOINT");
    let scheme = if variables.flag(&variables.otlp("INSECURE")) { "http" } else { "https" };
    let url = variables.parse(&name, "an address such as http://localhost:4317", |text| {
        if text.contains(":/") { web_url(text) } else { web_url(&format!("{scheme}://{text}")) }
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        variables.warn(format!(
            "the credentials in {name} are not sent over gRPC: use OTEL_EXPORTER_OTLP_HEADERS"
        ));
    }
    Some(url)
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn headers(variables: &mut Variables<'_>) -> HeaderMap {
    let headers = variables.pairs(&variables.otlp("HEADERS"), |name, text| {
        let mut value = HeaderValue::from_str(text).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    });
    headers.into_iter().collect()
}

fn milliseconds(variables: &mut Variables<'_>, name: &str) -> Option<Duration> {
    let count = variables.parse(name, "a whole number of milliseconds", |text| text.parse().ok());
    count.map(|count| Duration::from_millis(count).min(LONGEST_WAIT))
}

fn certificate(variables: &Variables<'_>) -> Option<PathBuf> {
    let file = variables.get(&variables.otlp("CERTIFICATE"))?;
    // A relative path starts from the client's folder, which is not the coordinator's.
    Some(PathBuf::from(variables.get("PWD").unwrap_or_default()).join(file))
}

fn proxy(variables: &mut Variables<'_>, url: &Url) -> Option<Proxy> {
    let chosen =
        withy_system::Proxy::chosen(url.scheme(), url.host_str()?, |name| variables.get(name))?;
    let Ok(proxy) = Proxy::all(chosen.address) else {
        variables.warn(
            "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is ignored: it must be a URL".into(),
        );
        return None;
    };
    Some(proxy.no_proxy(NoProxy::from_string(&chosen.exceptions)))
}
