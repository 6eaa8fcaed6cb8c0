//! One attempt at a call: the request, and the reading of its reply under time limits.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use humantime::format_duration;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, Response, Url, redirect};
use tokio::time::{Instant, timeout};

use super::{CallLimits, retry};
use crate::endpoint::{ANTHROPIC_TOKEN, is_loopback, parse_url};
use crate::wire::{Fault, Format, Reader};
use crate::{Api, Cause, Endpoint, EndpointError, Reply};

/// The requests fit later versions too, but this is the one that every gateway and compatible server knows.
const ANTHROPIC_VERSION: &str = "2023-06-01";
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Ends a stream that keeps itself alive and never finishes.
const ATTEMPT_LIMIT: Duration = Duration::from_secs(60 * 60);
const ERROR_BODY_LIMIT: Duration = Duration::from_secs(5);
const MAX_ERROR_BODY: usize = 64 << 10;

/// An encoded request.
#[derive(Clone)]
pub(super) struct Post {
    pub format: Format,
    pub body: Bytes,
}

#[derive(Clone)]
pub(super) struct Http {
    client: Client,
    base: Url,
    limits: CallLimits,
}

impl Http {
    pub fn new(endpoint: &Endpoint, limits: CallLimits) -> Result<Http, String> {
        let base = parse_url(&endpoint.base_url)
            .map_err(|reason| format!("the base URL is not usable: {reason}"))?;
        // This fails only if a provider is installed already, which serves as well.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but it is much quicker to build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .user_agent(concat!("withy/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers(endpoint).map_err(|error| error.to_string())?)
            .connect_timeout(CONNECT_LIMIT)
            // A redirect would take `x-api-key` and the whole history to wherever it points.
            .redirect(redirect::Policy::none());
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        if !needs_tls(&base) {
            // Loading the system's roots is slow, and fails on a machine that has none.
            builder = builder.tls_certs_only([]);
        }
        let client = builder
            .build()
            .map_err(|error| format!("HTTPS could not be set up: {}", causes(error)))?;
        Ok(Http { client, base, limits })
    }

    pub async fn attempt(self, post: Post) -> Result<Reply, Fault> {
        let too_long = || {
            Fault::passing(format!(
                "the reply was not over after {}",
                format_duration(ATTEMPT_LIMIT)
            ))
        };
        timeout(ATTEMPT_LIMIT, self.exchange(post)).await.map_err(|_| too_long())?
    }

    async fn exchange(&self, Post { format, body }: Post) -> Result<Reply, Fault> {
        let CallLimits { first_byte, idle, .. } = self.limits;
        let no_start =
            || Fault::passing(format!("no reply began within {}", format_duration(first_byte)));
        let stalled =
            || Fault::passing(format!("the reply went silent for {}", format_duration(idle)));

        let sent = Instant::now();
        let sending = self.client.post(route(&self.base, format)).body(body).send();
        let mut response =
            timeout(first_byte, sending).await.map_err(|_| no_start())?.map_err(broken)?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let rest = first_byte.saturating_sub(sent.elapsed());
        let mut piece =
            timeout(rest, response.chunk()).await.map_err(|_| no_start())?.map_err(broken)?;

        let mut reader = Reader::new(format);
        while let Some(bytes) = piece {
            reader.feed(&bytes)?;
            if reader.is_done() {
                break;
            }
            let next = timeout(idle, response.chunk()).await.map_err(|_| stalled());
            piece = match next.and_then(|read| read.map_err(broken)) {
                Ok(piece) => piece,
                // A reply that is whole has been paid for, however badly its stream ends.
                Err(fault) => return reader.finish().map_err(|_| fault),
            };
        }
        reader.finish()
    }
}

fn headers(endpoint: &Endpoint) -> Result<HeaderMap, EndpointError> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let is_anthropic = endpoint.api == Api::Anthropic;
    if is_anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
    }
    if let Some(key) = &endpoint.key {
        let (name, value) = if is_anthropic && endpoint.key_env != ANTHROPIC_TOKEN {
            ("x-api-key", key.clone())
        } else {
            ("authorization", format!("Bearer {key}"))
        };
        let bad_key = |_| EndpointError::BadKey { key_env: endpoint.key_env.clone() };
        let mut value = HeaderValue::try_from(value).map_err(bad_key)?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

/// A plain endpoint still needs TLS when the proxy on the way to it does.
fn needs_tls(base: &Url) -> bool {
    let is_https = |name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https://"));
    let proxies = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    base.scheme() == "https" || (!is_loopback(base) && proxies.into_iter().any(is_https))
}

fn route(base: &Url, format: Format) -> Url {
    let path = base.path().trim_end_matches('/');
    let mut url = base.clone();
    url.set_path(&match format {
        // By convention Anthropic's base leaves out the version and OpenAI's has it, which people mix up.
        Format::Anthropic => format!("{}/v1/messages", path.strip_suffix("/v1").unwrap_or(path)),
        Format::Responses => format!("{path}/responses"),
        Format::Chat => format!("{path}/chat/completions"),
    });
    url
}

async fn refusal(mut response: Response) -> Fault {
    let status = response.status();
    if status.is_redirection() {
        let target = response
            .headers()
            .get(LOCATION)
            .and_then(|value| value.to_str().ok())
            .unwrap_or("another address");
        let text = format!("the server redirects to {target}, and keys are not sent on");
        return Fault { status: Some(status.as_u16()), ..Fault::new(Cause::BadReply, text) };
    }
    let mut body = Vec::new();
    let reading = async {
        while body.len() < MAX_ERROR_BODY
            && let Ok(Some(bytes)) = response.chunk().await
        {
            body.extend_from_slice(&bytes);
        }
    };
    // The status says enough if the body never ends.
    let _ = timeout(ERROR_BODY_LIMIT, reading).await;
    let fault = Fault::from_status(status.as_u16(), &String::from_utf8_lossy(&body));
    retry::advised(fault, response.headers(), jiff::Timestamp::now())
}

fn broken(error: reqwest::Error) -> Fault {
    let what = if error.is_connect() { "could not connect" } else { "the connection broke" };
    Fault::passing(format!("{what}: {}", causes(error)))
}

/// The outermost error says only that a request failed. Its sources say why.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let sources = std::iter::successors(error.source(), |source| (*source).source());
    let texts: Vec<_> = sources.map(ToString::to_string).collect();
    if texts.is_empty() { error.to_string() } else { texts.join(": ") }
}
