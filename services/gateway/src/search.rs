//! Forwards a job's search to the user's search engine, with a key that the job never sees.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::{ACCEPT, AUTHORIZATION};
use axum::http::{HeaderMap, StatusCode};
use reqwest::{Client, Url};
use withy_model::failure_of;
use withy_proto::v1;

use crate::pass::Passes;
use crate::upstream::network::Clients;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 4 << 20;

type AttemptError = (StatusCode, String);

#[derive(Clone)]
pub(crate) struct Searches {
    passes: Passes,
    clients: Arc<Clients>,
}

impl Searches {
    pub fn new(passes: Passes) -> Searches {
        Searches { passes, clients: Arc::default() }
    }

    /// Runs the search, and returns the engine's JSON unchanged.
    pub async fn answer(self, headers: HeaderMap, query: String) -> Result<Vec<u8>, AttemptError> {
        let token =
            headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        let pass = self.passes.identify(token.unwrap_or_default()).await;
        let pass = pass.map_err(|error| (StatusCode::UNAUTHORIZED, error.to_string()))?;
        let engine = pass.search.as_ref().ok_or((
            StatusCode::FORBIDDEN,
            "the gateway has no `[search]` for this job".to_owned(),
        ))?;
        let answer = pass.ended.run_until_cancelled(self.ask(engine, &pass.network, &query)).await;
        answer
            .unwrap_or(Err("the job has ended".to_owned()))
            .map_err(|why| (StatusCode::BAD_GATEWAY, why))
    }

    async fn ask(
        &self,
        engine: &v1::Upstream,
        network: &BTreeMap<String, String>,
        query: &str,
    ) -> Result<Vec<u8>, String> {
        if engine.key.is_none() && !engine.key_env.is_empty() {
            return Err(format!(
                "the search engine's key is not set: put it in {}",
                engine.key_env
            ));
        }
        let url =
            Url::parse(&engine.base_url).map_err(|error| format!("`search.base_url`: {error}"))?;
        let client = self.clients.to(&url, network).await?;
        let unreachable =
            |error| format!("the search engine did not answer: {}", failure_of(error));
        let mut response =
            request(&client, engine, url, query).send().await.map_err(unreachable)?;
        // The engine's error body is left out, as it may repeat the key.
        match response.status() {
            status if status.is_success() => {}
            StatusCode::FORBIDDEN if engine.api == "searxng" => {
                return Err("SearXNG answered 403: add `json` to its `search.formats`".to_owned());
            }
            status => {
                return Err(format!(
                    "the search engine answered {status}: check `[search]` and its key"
                ));
            }
        }
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(unreachable)? {
            body.extend(piece);
            if body.len() > MAX_ANSWER_BYTES {
                return Err("the search engine's answer is over 4 MiB".to_owned());
            }
        }
        Ok(body)
    }
}

fn request(
    client: &Client,
    engine: &v1::Upstream,
    mut url: Url,
    query: &str,
) -> reqwest::RequestBuilder {
    let is_brave = engine.api == "brave";
    let route = if is_brave { "/res/v1/web/search" } else { "/search" };
    // Accept both the base URL and the full search URL, since people configure either.
    let base = url.path().trim_end_matches('/').trim_end_matches(route).to_owned();
    url.set_path(&(base + route));
    url.query_pairs_mut()
        .append_pair("q", query)
        .extend_pairs((!is_brave).then_some(("format", "json")));
    let request = client.get(url).header(ACCEPT, "application/json").timeout(TIME_LIMIT);
    match &engine.key {
        Some(key) if is_brave => request.header("x-subscription-token", key),
        Some(key) => request.bearer_auth(key),
        None => request,
    }
}
