//! Asks a server how large a model's context window is, and how many calls it serves at once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reqwest::Url;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::Target;

/// How long an answer is cached. A server may be restarted with other settings.
const LIFETIME: Duration = Duration::from_secs(60);
const TIME_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    pub window: Option<u64>,
    pub slots: Option<u32>,
}

type Answer = (Instant, Arc<OnceCell<Facts>>);

/// The cached answers, by base URL and model.
#[derive(Default)]
pub(super) struct Learnt(Mutex<HashMap<(Url, String), Answer>>);

impl Learnt {
    pub async fn of(&self, target: &Target, model: &str) -> Facts {
        let provider = &target.endpoint.provider;
        // Ollama reports only models that it has loaded, so an answer with no window is asked for again.
        let is_open = |it: &Facts| provider == "ollama" && it.window.is_none();
        let cell = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, (at, _)| at.elapsed() < LIFETIME);
            let (_, cell) = all
                .entry((target.base.clone(), model.to_owned()))
                .or_insert_with(|| (Instant::now(), Arc::default()));
            if cell.get().is_some_and(is_open) {
                *cell = Arc::default();
            }
            cell.clone()
        };
        *cell.get_or_init(|| ask(target, model)).await
    }
}

async fn ask(target: &Target, model: &str) -> Facts {
    let base = target.base.path().trim_end_matches('/');
    let root = base.trim_end_matches("/v1");
    let of_model = |list: &Value, name: &str| {
        let is_it = |it: &&Value| it[name] == model || it[name] == format!("{model}:latest");
        list.as_array()?.iter().find(is_it).cloned()
    };
    let window = match &*target.endpoint.provider {
        _ if withy_model::is_known(&target.endpoint.provider, model)
            || target.endpoint.is_vertex =>
        {
            None
        }
        "anthropic" if !model.starts_with("claude-") => None,
        "anthropic" => of_model(&get(target, format!("{root}/v1/models")).await["data"], "id")
            .and_then(|it| it["max_input_tokens"].as_u64()),
        "ollama" => of_model(&get(target, format!("{root}/api/ps")).await["models"], "name")
            .and_then(|it| it["context_length"].as_u64()),
        _ => {
            // llama.cpp answers the first, and vLLM and OpenRouter the second.
            let (own, listed) = tokio::join!(
                get(target, format!("{root}/props")),
                get(target, format!("{base}/models"))
            );
            let listed = of_model(&listed["data"], "id").unwrap_or_default();
            let windows = [
                &own["default_generation_settings"]["n_ctx"],
                &listed["max_model_len"],
                &listed["context_length"],
            ];
            let slots =
                own["total_slots"].as_u64().and_then(|it| it.try_into().ok()).filter(|it| *it > 0);
            return Facts {
                window: windows.into_iter().filter_map(Value::as_u64).find(|it| *it > 0),
                slots,
            };
        }
    };
    Facts { window, slots: None }
}

/// Returns null if the server does not answer with JSON.
async fn get(target: &Target, path: String) -> Value {
    let mut url = target.base.clone();
    url.set_path(&path);
    let request = target
        .client
        .get(url)
        .headers(target.headers.clone())
        .header("anthropic-version", "2023-06-01");
    let answer = async {
        serde_json::from_slice(&request.timeout(TIME_LIMIT).send().await.ok()?.bytes().await.ok()?)
            .ok()
    };
    answer.await.unwrap_or_default()
}
