//! Makes calls within a forge's rate limits: conditional, spaced out, and none while it has asked for a pause.

use std::num::NonZero;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use lru::LruCache;
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, ETAG, HeaderMap, IF_NONE_MATCH, LINK, LOCATION,
};
use reqwest::{Client, Method, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

use crate::error::{ForgeError, Result};

const CALL_LIMIT: Duration = Duration::from_secs(120);
const ATTEMPTS: u32 = 4;
/// A longer pause is an error, so that a command does not seem to hang.
const LONGEST_WAIT: Duration = Duration::from_secs(90);
const USUAL_WAIT: Duration = Duration::from_secs(60);
const CACHED_PAGES: NonZero<usize> = NonZero::new(2000).expect("it is not zero");
/// A longer response can only be a log, so its end is kept.
const MAX_BYTES: usize = 16 << 20;

pub struct Http {
    /// The API's base URL.
    pub api: Url,
    client: Client,
    /// The minimum time between two calls that change something.
    spacing: Duration,
    state: Mutex<State>,
}

struct State {
    pages: LruCache<Url, (String, Answer)>,
    paused_until: Instant,
    next_change: Instant,
}

#[derive(Clone)]
pub struct Answer {
    call: String,
    pub body: Vec<u8>,
    pub has_next: bool,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| self.unreadable(error))
    }

    pub fn unreadable(&self, cause: impl ToString) -> ForgeError {
        ForgeError::Unreadable { call: self.call.clone(), cause: cause.to_string() }
    }
}

impl Http {
    /// `client` must follow no redirect.
    pub fn new(api: Url, client: Client, spacing: Duration) -> Self {
        let now = Instant::now();
        let state =
            State { pages: LruCache::new(CACHED_PAGES), paused_until: now, next_change: now };
        Self { api, client, spacing, state: Mutex::new(state) }
    }

    /// `path` is relative to the API's base URL.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        token: &str,
    ) -> Result<Answer> {
        let call = format!("{method} {}", path.split('?').next().unwrap_or(path));
        let unreadable =
            |cause: &str| ForgeError::Unreadable { call: call.clone(), cause: cause.to_owned() };
        let first = self.api.join(path).map_err(|_| unreadable("its address is not valid"))?;
        let (mut url, mut failure) = (first.clone(), unreadable("there are too many redirects"));
        let is_read = method == Method::GET;
        for attempt in 0..ATTEMPTS {
            self.await_turn(is_read).await?;
            let known = self.state().pages.get(&url).filter(|_| is_read).cloned();
            let (status, headers, bytes) = match self
                .send(&method, &url, body, token, known.as_ref().map(|it| &*it.0))
                .await
            {
                Ok(answered) => answered,
                // Only reads are retried: a write may have taken effect although its response was lost.
                Err(error) if !is_read => return Err(error),
                Err(error) => {
                    failure = error;
                    sleep(Duration::from_millis(250 << attempt)).await;
                    continue;
                }
            };
            let header = |name| headers.get(name).and_then(|it| it.to_str().ok());
            let message = message_in(&bytes);
            let refused =
                ForgeError::Refused { call: call.clone(), status, message: message.clone() };
            match (status, known) {
                (304, Some((_, answer))) => return Ok(answer),
                (200..=299, _) => {
                    let has_next = header(LINK).is_some_and(|it| it.contains("rel=\"next\""));
                    let answer = Answer { call, body: bytes, has_next };
                    if let Some(tag) = header(ETAG).filter(|_| is_read && url == first) {
                        self.state().pages.put(url, (tag.to_owned(), answer.clone()));
                    }
                    return Ok(answer);
                }
                (301 | 302 | 303 | 307 | 308, _) if is_read || status >= 307 => {
                    url = header(LOCATION).and_then(|it| url.join(it).ok()).ok_or(refused)?;
                }
                (403 | 429, _)
                    if self.is_own(&url)
                        && let Some(wait) = asked_wait(status, &headers, &message) =>
                {
                    self.state().paused_until = Instant::now() + wait;
                    failure = ForgeError::Limited { forge: self.origin(), wait };
                }
                // A redirect to a log expires after a minute, so start over to get a new one.
                (400..=499, _) if !self.is_own(&url) => (url, failure) = (first.clone(), refused),
                (500.., _) if is_read => {
                    failure = refused;
                    sleep(Duration::from_millis(250 << attempt)).await;
                }
                _ => return Err(refused),
            }
        }
        Err(failure)
    }

    async fn send(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
        token: &str,
        tag: Option<&str>,
    ) -> Result<(u16, HeaderMap, Vec<u8>)> {
        let mut request = self.client.request(method.clone(), url.clone()).timeout(CALL_LIMIT);
        if self.is_own(url) {
            request = request
                .header(AUTHORIZATION, format!("Bearer {token}"))
                .header(ACCEPT, "application/vnd.github+json, application/json");
        }
        if let Some(tag) = tag {
            request = request.header(IF_NONE_MATCH, tag);
        }
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_string());
        }
        let answered = async { read(request.send().await?).await };
        answered.await.map_err(|error| {
            let error = error.without_url();
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
            ForgeError::Unreachable {
                forge: self.origin(),
                cause: causes.last().map(ToString::to_string).unwrap_or_default(),
            }
        })
    }

    async fn await_turn(&self, is_read: bool) -> Result<()> {
        let turn = {
            let mut state = self.state();
            let wait = state.paused_until.saturating_duration_since(Instant::now());
            if wait > LONGEST_WAIT {
                return Err(ForgeError::Limited { forge: self.origin(), wait });
            }
            let mut turn = Instant::now() + wait;
            if !is_read {
                turn = turn.max(state.next_change);
                state.next_change = turn + self.spacing;
            }
            turn
        };
        sleep_until(turn).await;
        Ok(())
    }

    fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.api.origin()
    }

    fn origin(&self) -> String {
        self.api.origin().ascii_serialization()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn read(mut response: Response) -> reqwest::Result<(u16, HeaderMap, Vec<u8>)> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend(chunk);
        if bytes.len() > 2 * MAX_BYTES {
            bytes.drain(..MAX_BYTES);
        }
    }
    Ok((response.status().as_u16(), response.headers().clone(), bytes))
}

/// How long to pause all calls, if the refusal is a rate limit and not a missing permission.
fn asked_wait(status: u16, headers: &HeaderMap, message: &str) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let reset =
        reset.map(|time| time.saturating_sub(Timestamp::now().as_second().unsigned_abs()) + 1);
    let asked =
        number("retry-after").or(reset).map(|seconds| Duration::from_secs(seconds.min(86_400)));
    asked.or((status == 429 || message.contains("rate limit")).then_some(USUAL_WAIT))
}

fn message_in(body: &[u8]) -> String {
    let said: Value = serde_json::from_slice(body).unwrap_or_default();
    let parts =
        [&said["message"], &said["errors"][0]["message"]].into_iter().filter_map(Value::as_str);
    Vec::from_iter(parts).join(": ").chars().take(500).collect()
}
