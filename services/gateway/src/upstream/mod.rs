//! The way from an admitted call to the first byte of a provider's reply.

mod attempt;
mod failure;
mod headers;
pub mod network;
mod redact;
mod retry;
mod throttle;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use bytes::Bytes;
use reqwest::{Client, Url};
use tower::util::BoxService;
use tower::{ServiceBuilder, ServiceExt};
use withy_model::{Api, Endpoint, Format};
use withy_proto::v1;

pub(crate) use self::attempt::Answer;
use self::failure::AttemptError;
use self::network::Clients;
use self::redact::Redactor;
use self::retry::Backoff;
pub(crate) use self::throttle::Slot;
use self::throttle::{Throttle, Throttled, Throttles};
use crate::refusal::Refusal;

const FIRST_EVENT_LIMIT: Duration = Duration::from_secs(3 * 60);
/// A reply that is not streamed has no first byte until all of it has been written.
const WHOLE_REPLY_LIMIT: Duration = Duration::from_secs(10 * 60);

/// What all jobs' calls share: connections, slots and back-off.
#[derive(Default)]
pub(crate) struct Upstreams {
    clients: Clients,
    throttles: Throttles,
}

/// A provider, as one job reaches it.
pub(crate) struct Target {
    endpoint: Endpoint,
    base: Url,
    key_header: Option<(HeaderName, HeaderValue)>,
    client: Client,
    throttle: Arc<Throttle>,
    concurrency: u32,
    retries: u32,
}

/// A request that is ready to be sent, as many times as it takes.
pub(crate) struct Call {
    pub format: Format,
    pub model: String,
    target: Target,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
    first_byte_limit: Duration,
    lost_attempts: AtomicU64,
}

impl Upstreams {
    pub async fn target(
        &self,
        provider: &str,
        api: Api,
        upstream: &v1::Upstream,
        network: &BTreeMap<String, String>,
    ) -> Result<Target, Refusal> {
        let unusable = |why: String| {
            Refusal::new(StatusCode::BAD_GATEWAY, format!("`{provider}` cannot be reached: {why}"))
        };
        let v1::Upstream { base_url, key, key_env, concurrency, retries, .. } = upstream.clone();
        let endpoint = Endpoint { provider: provider.to_owned(), api, base_url, key, key_env };
        let base = Url::parse(&endpoint.base_url).map_err(|error| unusable(error.to_string()))?;
        Ok(Target {
            key_header: endpoint.key_header().map_err(|error| unusable(error.to_string()))?,
            client: self.clients.to(&base, network).await.map_err(unusable)?,
            throttle: self.throttles.of(&endpoint),
            concurrency: concurrency.max(1),
            retries,
            endpoint,
            base,
        })
    }
}

impl Target {
    pub fn call(
        self,
        format: Format,
        route: &str,
        head: &Parts,
        body: Bytes,
        model: &str,
        is_streamed: bool,
    ) -> Arc<Call> {
        let mut headers = headers::for_provider(&head.headers);
        headers.extend(self.key_header.clone());
        Arc::new(Call {
            format,
            model: model.to_owned(),
            url: self.url(format, route, head.uri.query()),
            target: self,
            headers,
            body,
            first_byte_limit: if is_streamed { FIRST_EVENT_LIMIT } else { WHOLE_REPLY_LIMIT },
            lost_attempts: AtomicU64::new(0),
        })
    }

    fn url(&self, format: Format, route: &str, query: Option<&str>) -> Url {
        let path = self.base.path().trim_end_matches('/');
        // By convention Anthropic's base leaves out the version and OpenAI's has it, which people mix up.
        let version =
            if format == Format::Anthropic && !path.ends_with("/v1") { "/v1" } else { "" };
        let queries: Vec<_> = [self.base.query(), query].into_iter().flatten().collect();
        let mut url = self.base.clone();
        url.set_path(&format!("{path}{version}/{route}"));
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        url
    }
}

impl Call {
    /// Gets a reply as far as its first byte. Nothing has gone to the client until then, so faults can be retried.
    pub async fn make(self: Arc<Self>) -> Result<(Answer, Slot), AttemptError> {
        stack(&self).oneshot(self).await
    }

    pub fn provider(&self) -> &str {
        &self.target.endpoint.provider
    }

    /// How many attempts were sent, and neither refused nor answered. A provider bills their input all the same.
    pub fn lost_attempts(&self) -> u64 {
        self.lost_attempts.load(Ordering::Relaxed)
    }

    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.target.endpoint.key.as_deref())
    }

    /// The provider's host and port, for error texts.
    fn host(&self) -> &str {
        self.url.authority()
    }
}

fn stack(call: &Arc<Call>) -> BoxService<Arc<Call>, (Answer, Slot), AttemptError> {
    ServiceBuilder::new()
        .boxed()
        .retry(Backoff::new(call.target.retries))
        // Below retry, so that a call that is backing off holds no slot, and every attempt heeds the shared wait.
        .layer_fn(|inner| Throttled::new(&call.target.throttle, inner))
        // The time limit is lowest, so that waiting for a slot does not use it up.
        .service_fn(async |call: Arc<Call>| {
            let answer =
                withy_system::timeout(call.first_byte_limit, attempt::attempt(call.clone())).await;
            answer.unwrap_or_else(|_| Err(AttemptError::late(&call)))
        })
}
