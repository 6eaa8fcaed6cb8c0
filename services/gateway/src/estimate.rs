//! Reads from a request what must be known before it is admitted.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::StatusCode;
use serde_json::Value;

use crate::refusal::Refusal;

const BYTES_PER_TOKEN: u64 = withy_run::words::BYTES_PER_TOKEN as u64;
const TOKENS_PER_ATTACHMENT: u64 = withy_model::IMAGE_TOKENS as u64;
/// Bounded, since the model's name is stored in the bill.
const MAX_MODEL_BYTES: usize = 512;

const LEAST_CACHED_BYTES: usize = 4096;
const THOUSAND: u64 = 1000;

/// By how many thousandths the provider's token count exceeded the size-based estimate, in a lease's last call.
#[derive(Default)]
pub(crate) struct Correction(AtomicU64);

impl Correction {
    pub(crate) fn apply(&self, by_size: u64) -> u64 {
        by_size + (by_size * self.0.load(Ordering::Relaxed)).div_ceil(THOUSAND)
    }

    pub(crate) fn learn(&self, by_size: u64, counted: u64) {
        let ratio = counted.saturating_mul(THOUSAND) / by_size.max(1);
        // No text has more tokens than bytes. What a provider adds beyond that does not grow with the request.
        let ratio = ratio.clamp(THOUSAND, BYTES_PER_TOKEN * THOUSAND);
        self.0.store(ratio - THOUSAND, Ordering::Relaxed);
    }
}

pub(crate) struct Summary {
    pub model: String,
    pub is_streamed: bool,
    pub input_tokens: u64,
    /// A digest of the model, the tools and the system text, if those are long enough to be cached.
    pub prefix: Option<u64>,
}

impl Summary {
    pub fn of(body: &[u8]) -> Result<Summary, Refusal> {
        let bad = |message| Refusal::new(StatusCode::BAD_REQUEST, message);
        let request: Value = serde_json::from_slice(body)
            .map_err(|error| bad(format!("the request is not JSON: {error}")))?;
        let model = request["model"]
            .as_str()
            .filter(|model| (1..=MAX_MODEL_BYTES).contains(&model.len()))
            .ok_or_else(|| bad("the request names no model".to_owned()))?;
        let attached = attachments(&request);
        let text_bytes = body.len().saturating_sub(attached.iter().sum()) as u64;
        let prefix = String::from_iter(
            [&request["tools"], &request["system"], &request["instructions"]].map(Value::to_string),
        );
        let mut digest = DefaultHasher::new();
        (model, &prefix).hash(&mut digest);
        Ok(Summary {
            prefix: (prefix.len() >= LEAST_CACHED_BYTES).then(|| digest.finish()),
            model: model.to_owned(),
            is_streamed: request["stream"] == true,
            input_tokens: text_bytes / BYTES_PER_TOKEN
                + attached.len() as u64 * TOKENS_PER_ATTACHMENT,
        })
    }
}

/// The size of each piece of base64: Anthropic's sources, and OpenAI's data URLs.
fn attachments(request: &Value) -> Vec<usize> {
    let mut sizes = Vec::new();
    let mut pending = vec![request];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(_) if value["type"] == "base64" => {
                sizes.extend(value["data"].as_str().map(str::len));
            }
            Value::Object(fields) => {
                let urls = ["url", "image_url", "file_data"].map(|key| value[key].as_str());
                let data = urls.into_iter().flatten().filter(|url| url.starts_with("data:"));
                sizes.extend(data.map(str::len));
                pending.extend(fields.values());
            }
            _ => {}
        }
    }
    sizes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_counts_by_its_size_and_a_picture_does_not() {
        let data = "A".repeat(400_000);
        let url = format!("data:image/png;base64,{data}");
        for (part, tokens) in [
            (json!({"text": url}), 100_000),
            (json!({"source": {"type": "base64", "data": data}}), TOKENS_PER_ATTACHMENT),
            (json!({"image_url": {"url": url}}), TOKENS_PER_ATTACHMENT),
            (json!({"image_url": url}), TOKENS_PER_ATTACHMENT),
        ] {
            let body = json!({"model": "m", "messages": [{"content": [part]}]}).to_string();
            let estimate = Summary::of(body.as_bytes()).unwrap().input_tokens;
            assert!((tokens..tokens + 30).contains(&estimate), "{estimate}");
        }
    }

    #[test]
    fn the_last_count_scales_an_estimate_up_within_a_limit_and_never_down() {
        let correction = Correction::default();
        assert_eq!(correction.apply(500), 500);
        for (counted, estimate) in [(160, 800), (50, 500), (u64::MAX, 2000), (110, 550)] {
            correction.learn(100, counted);
            assert_eq!(correction.apply(500), estimate);
        }
    }
}
