//! Reads a call's token usage from its reply as it streams past, without keeping the reply.

use serde_json::Value;
use withy_run::Usage;
use withy_run::words::BYTES_PER_TOKEN;

use super::sse::{Event, Splitter};
use super::{Format, anthropic, chat, fault, responses, text_of};

/// The longest event, or answer that is not a stream, whose usage is read. A longer one is charged by its size.
const MAX_HELD: usize = 16 << 20;

/// Meters the body of one successful response, streamed or plain.
pub struct Meter {
    format: Format,
    splitter: Splitter,
    /// The body so far, until an event shows that it is a stream.
    unframed: Option<Vec<u8>>,
    /// The provider's figures, in its own terms.
    usage: Usage,
    /// Whether the figures are those of the whole reply.
    is_final: bool,
    /// The bytes of output that were seen.
    written: u64,
    is_done: bool,
    is_overloaded: bool,
}

impl Meter {
    pub fn new(format: Format) -> Meter {
        Meter {
            format,
            splitter: Splitter::default(),
            unframed: Some(Vec::new()),
            usage: Usage::default(),
            is_final: false,
            written: 0,
            is_done: false,
            is_overloaded: false,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        if let Some(body) = &mut self.unframed {
            body.extend_from_slice(bytes);
        }
        for event in self.splitter.feed(bytes) {
            self.event(&event);
        }
        let held = self.splitter.held().max(self.unframed.as_ref().map_or(0, Vec::len));
        if held > MAX_HELD {
            self.written += held as u64;
            self.splitter = Splitter::default();
            self.unframed = None;
        }
    }

    /// Whether the stream's last event has come, after which a client need not wait for it to close.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Whether the stream contained an overload or rate limit error.
    pub fn is_overloaded(&self) -> bool {
        self.is_overloaded
    }

    /// What to charge: the provider's figures, and an estimate for those that never came.
    pub fn finish(mut self, estimated_input: u64) -> Usage {
        if let Some(event) = self.splitter.finish() {
            self.event(&event);
        }
        if let Some(body) = self.unframed.take() {
            self.whole(&body);
        }
        let mut usage = match self.format {
            Format::Anthropic => anthropic::with_cache(self.usage),
            Format::Responses | Format::Chat => self.usage,
        };
        // Servers that don't count send zeros, and every real call has some input.
        let is_counted = usage.input_tokens > 0;
        if !is_counted {
            usage.input_tokens = estimated_input;
        }
        // Some that speak OpenAI's formats count only the input.
        let lacks_output = usage.output_tokens == 0 && self.format != Format::Anthropic;
        if !(is_counted && self.is_final) || lacks_output {
            usage.output_tokens =
                usage.output_tokens.max(self.written.div_ceil(BYTES_PER_TOKEN as u64));
        }
        usage
    }

    fn event(&mut self, event: &Event) {
        self.unframed = None;
        let Ok(value) = serde_json::from_str::<Value>(&event.data) else {
            self.is_done |= event.data.trim() == "[DONE]";
            return;
        };
        self.is_overloaded |= fault::is_overload(&value);
        let kind = value["type"].as_str().unwrap_or_default();
        match (self.format, kind) {
            (Format::Anthropic, "message_start") => {
                anthropic::count(&mut self.usage, &value["message"]["usage"]);
            }
            (Format::Anthropic, "message_delta") => self.count(&value["usage"]),
            (Format::Anthropic, "message_stop") => self.is_done = true,
            (
                Format::Responses,
                "response.completed" | "response.incomplete" | "response.failed",
            ) => {
                self.count(&value["response"]["usage"]);
                self.is_done = true;
            }
            (Format::Anthropic | Format::Responses, _) => self.written += text_in(&value["delta"]),
            (Format::Chat, _) => {
                self.written += text_in(&value["choices"][0]["delta"]);
                // Some servers send running totals, which text that comes later makes stale.
                self.is_final &= text_of(&value["choices"][0]["delta"]["content"]).is_none();
                self.count(&value["usage"]);
            }
        }
    }

    fn whole(&mut self, body: &[u8]) {
        let text = String::from_utf8_lossy(body);
        match serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')) {
            Ok(value) => {
                self.count(&value["usage"]);
                self.written += ["content", "output", "choices"]
                    .map(|key| text_in(&value[key]))
                    .iter()
                    .sum::<u64>();
            }
            Err(_) => self.written += body.len() as u64,
        }
    }

    fn count(&mut self, usage: &Value) {
        match self.format {
            Format::Anthropic if usage["output_tokens"].is_u64() => {
                anthropic::count(&mut self.usage, usage)
            }
            Format::Responses if usage["input_tokens"].is_u64() => {
                self.usage = responses::usage(usage)
            }
            Format::Chat if usage["prompt_tokens"].is_u64() => self.usage = chat::usage(usage),
            _ => return,
        }
        self.is_final = true;
    }
}

/// The bytes of text that the model wrote in `value`, whatever its shape.
fn text_in(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_in).sum(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| !matches!(key.as_str(), "type" | "role" | "id" | "signature"))
            .map(|(_, value)| text_in(value))
            .sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wire::tests::sse;

    const ESTIMATE: u64 = 777;

    fn charge(format: Format, body: &str) -> (u64, u64, u64) {
        let mut meter = Meter::new(format);
        body.as_bytes().chunks(7).for_each(|piece| meter.feed(piece));
        let usage = meter.finish(ESTIMATE);
        (usage.input_tokens, usage.cached_tokens, usage.output_tokens)
    }

    /// A stream with 400 bytes of text, whose last event has the usage, and the same as a plain answer.
    fn replies(format: Format) -> (Vec<Value>, Value) {
        let text = "word".repeat(100);
        match format {
            Format::Anthropic => (
                vec![
                    json!({"type": "message_start", "message": {"usage": {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 1}}}),
                    json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}),
                    json!({"type": "message_delta", "usage": {"output_tokens": 50}}),
                ],
                json!({"usage": {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 50}}),
            ),
            Format::Responses => {
                let whole = json!({"usage": {"input_tokens": 10, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 50}});
                let delta = json!({"type": "response.output_text.delta", "delta": text});
                (vec![delta, json!({"type": "response.completed", "response": whole})], whole)
            }
            Format::Chat => {
                let whole = json!({"usage": {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens": 50}});
                (vec![json!({"choices": [{"delta": {"content": text}}]}), whole.clone()], whole)
            }
        }
    }

    #[test]
    fn the_providers_figures_are_charged_and_estimates_fill_in_for_those_that_never_came() {
        for (format, broken) in [
            (Format::Anthropic, (10, 4, 100)),
            (Format::Responses, (ESTIMATE, 0, 100)),
            (Format::Chat, (ESTIMATE, 0, 100)),
        ] {
            let (mut events, whole) = replies(format);
            assert_eq!(charge(format, &sse(&events)), (10, 4, 50));
            assert_eq!(charge(format, &whole.to_string()), (10, 4, 50));
            events.pop();
            assert_eq!(charge(format, &sse(&events)), broken);
            assert_eq!(charge(format, ""), (ESTIMATE, 0, 0));
        }
    }

    #[test]
    fn a_server_that_counts_nothing_is_not_free() {
        let body = json!({"choices": [{"message": {"content": "12345678"}}], "usage": {"prompt_tokens": 0}});
        assert_eq!(charge(Format::Chat, &body.to_string()), (ESTIMATE, 0, 2));
    }
}
