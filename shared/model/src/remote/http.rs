//! One attempt at a call: the request, and the reading of its reply under time limits.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use humantime::format_duration;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, Response, redirect};
use withy_run::transcript::Reply;
use withy_system::timeout;

use super::CallLimits;
use super::retry::AttemptError;
use crate::wire::{Fault, Format, Reader};
use crate::{Api, Cause, Endpoint};

/// Marks an answer as the gateway's own refusal, `paused` or `forbidden`, and not the provider's.
pub const REFUSAL_HEADER: &str = "x-withy-refusal";

/// Carries the model's context window in tokens, if its server has reported that to the gateway.
pub const WINDOW_HEADER: &str = "x-withy-window";
/// The requests fit later versions too, but this is the one that every compatible server knows.
const ANTHROPIC_VERSION: &str = "2023-06-01";
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Ends a stream that keeps itself alive and never finishes.
const STREAM_LIMIT: Duration = Duration::from_secs(60 * 60);
const ERROR_BODY_LIMIT: Duration = Duration::from_secs(5);
const MAX_ERROR_BODY: usize = 64 << 10;

/// An encoded request.
#[derive(Clone)]
pub(super) struct Post {
    pub format: Format,
    pub route: &'static str,
    pub body: Bytes,
}

#[derive(Clone)]
pub(super) struct Http {
    client: Client,
    /// The address up to the format's route.
    base: String,
    limits: CallLimits,
    /// The context window that the gateway has reported, or 0.
    pub window: Arc<AtomicUsize>,
}

/// The start of a client for model calls. It follows no redirect, and takes no proxy from the process.
pub fn client_builder() -> ClientBuilder {
    // This fails only if a provider is installed already, which serves as well.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but it is much quicker to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(concat!("withy/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_LIMIT)
        // A redirect would take `x-api-key` and the whole history to wherever it points.
        .redirect(redirect::Policy::none())
        .no_proxy()
}

/// Why a request failed. The outermost error says only that it did, so this quotes its sources.
pub fn failure_of(error: reqwest::Error) -> String {
    let error = error.without_url();
    let sources = std::iter::successors(error.source(), |source| (*source).source());
    let texts: Vec<_> = sources.map(ToString::to_string).collect();
    if texts.is_empty() { error.to_string() } else { texts.join(": ") }
}

impl Http {
    pub fn new(
        client: ClientBuilder,
        endpoint: &Endpoint,
        limits: CallLimits,
    ) -> Result<Http, String> {
        let mut base = endpoint.base_url.trim_end_matches('/').to_owned();
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.extend(endpoint.header_map().map_err(|error| error.to_string())?);
        if endpoint.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
            base += "/v1";
        }
        let builder = client.default_headers(headers);
        Ok(Http {
            client: builder.build().map_err(failure_of)?,
            base,
            limits,
            window: Arc::default(),
        })
    }

    pub async fn attempt(self, Post { format, route, body }: Post) -> Result<Reply, AttemptError> {
        let late = |what, limit| Fault::passing(format!("{what} {}", format_duration(limit)));
        let first_byte = self.limits.first_byte;
        let (response, first) = timeout(first_byte, self.begin(route, body))
            .await
            .unwrap_or_else(|_| Err(late("no reply began within", first_byte)))
            .map_err(AttemptError::BeforeStream)?;
        timeout(STREAM_LIMIT, self.read(format, response, first))
            .await
            .unwrap_or_else(|_| Err(late("the reply was not over after", STREAM_LIMIT)))
            .map_err(AttemptError::InStream)
    }

    /// Waits for a successful response and the first piece of its body.
    async fn begin(&self, route: &str, body: Bytes) -> Result<(Response, Piece), Fault> {
        let sending = self.client.post(format!("{}/{route}", self.base)).body(body);
        let mut response = sending.send().await.map_err(|error| {
            Fault::passing(format!("withy's gateway did not respond: {}", failure_of(error)))
        })?;
        if let Some(tokens) =
            response.headers().get(WINDOW_HEADER).and_then(|it| it.to_str().ok()?.parse().ok())
        {
            self.window.store(tokens, Ordering::Relaxed);
        }
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let first = next_piece(&mut response).await;
        Ok((response, first))
    }

    async fn read(
        &self,
        format: Format,
        mut response: Response,
        mut piece: Piece,
    ) -> Result<Reply, Fault> {
        let idle = self.limits.idle;
        let stalled =
            || Fault::passing(format!("the reply went silent for {}", format_duration(idle)));
        let mut reader = Reader::new(format);
        loop {
            match piece {
                Ok(Some(bytes)) => reader.feed(&bytes)?,
                Ok(None) => return reader.finish(),
                // Keep a complete reply even if its stream ends in an error: it has been paid for.
                Err(fault) => return reader.finish().map_err(|_| fault),
            }
            if reader.is_done() {
                return reader.finish();
            }
            piece =
                timeout(idle, next_piece(&mut response)).await.unwrap_or_else(|_| Err(stalled()));
        }
    }
}

type Piece = Result<Option<Bytes>, Fault>;

async fn next_piece(response: &mut Response) -> Piece {
    // The error would describe the connection to the gateway, which only passes the provider's break on.
    response.chunk().await.map_err(|_| Fault::passing("the reply broke off before it was complete"))
}

async fn refusal(mut response: Response) -> Fault {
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
    let mut fault = Fault::from_status(response.status().as_u16(), &String::from_utf8_lossy(&body));
    let wait = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    if let Some(seconds @ 1..) = wait.and_then(|text| text.parse().ok()) {
        let wait = format_duration(Duration::from_secs(seconds));
        fault.text += &format!(" (it asks for a wait of {wait})");
    }
    match response.headers().get(REFUSAL_HEADER) {
        Some(word) if word == "paused" => Fault::new(Cause::Paused, fault.text),
        Some(_) => Fault::new(Cause::Setup, fault.text),
        None if response.status().is_redirection() => Fault { cause: Cause::BadReply, ..fault },
        None => fault,
    }
}
