//! Takes an admitted call as far as the first byte of the provider's reply.

mod attempt;
mod facts;
mod failure;
mod headers;
mod key_command;
pub mod network;
mod redact;
mod retry;
mod siblings;
mod throttle;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use reqwest::{Client, Url};
use tower::util::BoxService;
use tower::{ServiceBuilder, ServiceExt};
use withy_model::{Api, Endpoint, Format};
use withy_proto::v1;

pub(crate) use self::attempt::Answer;
use self::facts::Learnt;
use self::failure::AttemptError;
use self::key_command::{KeyCommand, KeyCommands};
use self::network::Clients;
use self::redact::Redactor;
use self::retry::Backoff;
use self::siblings::Siblings;
pub(crate) use self::throttle::Slot;
use self::throttle::{Throttle, Throttled, Throttles};
use crate::estimate::Summary;
use crate::refusal::Refusal;

/// High enough not to be the bottleneck. A provider that wants fewer calls says so with a 429, which slows every agent.
const DEFAULT_CONCURRENCY: u32 = 256;
const FIRST_EVENT_LIMIT: Duration = Duration::from_secs(3 * 60);
/// A self-hosted server may send nothing while it queues, loads the model and reads the prompt.
const LOCAL_FIRST_EVENT_LIMIT: Duration = Duration::from_secs(20 * 60);
const VERTEX_VERSION: &str = "vertex-2023-10-16";
/// A reply that is not streamed has no first byte until all of it has been written.
const WHOLE_REPLY_LIMIT: Duration = Duration::from_secs(10 * 60);

/// What all jobs' calls share: connections, slots and back-off.
#[derive(Default)]
pub(crate) struct Upstreams {
    clients: Clients,
    throttles: Throttles,
    key_commands: KeyCommands,
    learnt: Learnt,
    siblings: Arc<Siblings>,
}

/// A provider, as one job reaches it.
#[derive(Clone)]
pub(crate) struct Target {
    endpoint: Endpoint,
    base: Url,
    headers: HeaderMap,
    key_command: Option<Arc<KeyCommand>>,
    siblings: Arc<Siblings>,
    timeout: Option<Duration>,
    /// The model's context window, if the server has reported it.
    window: Option<u64>,
    client: Client,
    throttle: Arc<Throttle>,
    concurrency: u32,
    retries: u32,
}

/// A request that is ready to be sent, as many times as it takes.
#[derive(Clone)]
pub(crate) struct Call {
    pub format: Format,
    pub model: String,
    target: Target,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
    prefix: Option<u64>,
    first_byte_limit: Duration,
    lost_attempts: Arc<AtomicU64>,
}

impl Upstreams {
    pub async fn target(
        &self,
        provider: &str,
        api: Api,
        upstream: &v1::Upstream,
        network: &BTreeMap<String, String>,
        model: &str,
    ) -> Result<Target, Refusal> {
        let unusable = |why: String| {
            Refusal::new(StatusCode::BAD_GATEWAY, format!("`{provider}` cannot be reached: {why}"))
        };
        let v1::Upstream {
            base_url,
            mut key,
            key_env,
            key_command,
            environment,
            headers,
            is_vertex,
            concurrency,
            retries,
            timeout_ms,
            ..
        } = upstream.clone();
        let command =
            key_command.clone().map(|command| self.key_commands.of((command, environment)));
        if let Some(command) = &command {
            key = Some(command.key(None).await.map_err(Refusal::paused)?);
        }
        let endpoint = Endpoint {
            provider: provider.to_owned(),
            api,
            base_url,
            key,
            key_env,
            key_command,
            headers,
            is_vertex,
        };
        let base = Url::parse(&endpoint.base_url).map_err(|error| unusable(error.to_string()))?;
        let target = Target {
            headers: endpoint.header_map().map_err(|error| unusable(error.to_string()))?,
            client: self.clients.to(&base, network).await.map_err(unusable)?,
            throttle: self.throttles.of(&endpoint),
            key_command: command,
            siblings: self.siblings.clone(),
            timeout: timeout_ms.map(Duration::from_millis),
            window: None,
            concurrency,
            retries,
            endpoint,
            base,
        };
        let facts = self.learnt.of(&target, model).await;
        let concurrency =
            Some(concurrency).filter(|own| *own > 0).or(facts.slots).unwrap_or(DEFAULT_CONCURRENCY);
        Ok(Target { concurrency, window: facts.window, ..target })
    }
}

impl Target {
    pub fn call(
        self,
        format: Format,
        route: &str,
        head: &Parts,
        body: Bytes,
        summary: &Summary,
    ) -> Arc<Call> {
        let Summary { model, is_streamed, prefix, .. } = summary;
        let mut headers = headers::for_provider(&head.headers);
        headers.extend(self.headers.clone());
        let (url, body) = match self.endpoint.is_vertex {
            true => self.for_vertex(summary, &body),
            false => (self.url(format, route, head.uri.query()), body),
        };
        let is_known = withy_model::is_known(&self.endpoint.provider, model);
        let usual = match (is_known, is_streamed) {
            (false, _) => LOCAL_FIRST_EVENT_LIMIT,
            (true, true) => FIRST_EVENT_LIMIT,
            (true, false) => WHOLE_REPLY_LIMIT,
        };
        Arc::new(Call {
            format,
            model: model.clone(),
            url,
            first_byte_limit: self.timeout.unwrap_or(usual),
            prefix: prefix.filter(|_| is_known),
            target: self,
            headers,
            body,
            lost_attempts: Arc::default(),
        })
    }

    fn for_vertex(
        &self,
        Summary { model, is_streamed, .. }: &Summary,
        body: &[u8],
    ) -> (Url, Bytes) {
        let mut url = self.base.clone();
        let call =
            format!("{model}:{}", if *is_streamed { "streamRawPredict" } else { "rawPredict" });
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["publishers", "anthropic", "models", &call]);
        }
        let mut body: serde_json::Map<_, _> = serde_json::from_slice(body).unwrap_or_default();
        body.remove("model");
        body.insert("anthropic_version".to_owned(), VERTEX_VERSION.into());
        (url, serde_json::Value::Object(body).to_string().into())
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
    /// Makes the call, up to the reply's first byte. Nothing has gone to the client until then, so failures can be retried. If
    /// the key has expired, `this` is replaced by a call with a new key.
    pub async fn make(this: &mut Arc<Self>) -> Result<(Answer, Slot), AttemptError> {
        let _first = match this.prefix {
            Some(prefix) => this.target.siblings.take_turn(prefix).await,
            None => None,
        };
        let answer = stack(this).oneshot(this.clone()).await;
        let is_refused = answer
            .as_ref()
            .is_err_and(|it| matches!(it.status().as_u16(), 401 | 403) && it.is_about_key);
        let Some(command) = this.target.key_command.as_ref().filter(|_| is_refused) else {
            return answer;
        };
        let unusable = |why| AttemptError::lasting(StatusCode::PAYMENT_REQUIRED, why);
        let mut call = Call::clone(this);
        call.target.endpoint.key =
            Some(command.key(this.target.endpoint.key.as_deref()).await.map_err(unusable)?);
        call.headers.extend(
            call.target.endpoint.header_map().map_err(|error| unusable(error.to_string()))?,
        );
        *this = Arc::new(call);
        stack(this).oneshot(this.clone()).await
    }

    /// Adds a header with the model's context window, if the server has reported it.
    pub fn add_window(&self, headers: &mut HeaderMap) {
        headers.extend(self.target.window.map(|it| {
            (axum::http::HeaderName::from_static(withy_model::WINDOW_HEADER), it.into())
        }));
    }

    pub fn provider(&self) -> &str {
        &self.target.endpoint.provider
    }

    /// How many attempts were sent, and neither refused nor answered. A provider bills their input all the same.
    pub fn lost_attempts(&self) -> u64 {
        self.lost_attempts.load(Ordering::Relaxed)
    }

    pub fn redactor(&self) -> Redactor {
        let Endpoint { key, headers, .. } = &self.target.endpoint;
        Redactor::new(key.iter().chain(headers.values()).map(String::as_str))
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
