//! Assembles a reply from Messages events.

use std::collections::HashMap;

use serde_json::{Map, Value};
use withy_run::Usage;
use withy_run::transcript::{Block, Reply, Stop, ToolCall};

use crate::wire::reader::Assembler;
use crate::wire::{Fault, arguments_of, items_of, string_of, text_of};

#[derive(Default)]
pub(in crate::wire) struct Stream {
    id: Option<String>,
    model: Option<String>,
    stop_reason: Option<String>,
    refusal: Option<String>,
    /// The API's own figures, in which the input leaves out the cache.
    usage: Usage,
    drafts: Vec<Draft>,
    /// Where in `drafts` the deltas of each index go.
    positions: HashMap<Option<u64>, usize>,
    is_done: bool,
}

/// A content block whose deltas are still coming.
struct Draft {
    fields: Map<String, Value>,
    input: String,
}

impl Assembler for Stream {
    fn event(&mut self, event: &Value) -> Result<(), Fault> {
        let index = event["index"].as_u64();
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.start(&event["message"]),
            "content_block_start" => self.open(index, &event["content_block"]),
            "content_block_delta" => {
                let draft =
                    self.positions.get(&index).and_then(|position| self.drafts.get_mut(*position));
                draft
                    .ok_or_else(|| {
                        Fault::passing("the reply went on with a block that it never began")
                    })?
                    .add(event);
            }
            "message_delta" => {
                if let Some(reason) = text_of(&event["delta"]["stop_reason"]) {
                    self.stop_reason = Some(reason.to_owned());
                }
                self.refusal = refusal(&event["delta"]).or(self.refusal.take());
                count(&mut self.usage, &event["usage"]);
            }
            "message_stop" => self.is_done = true,
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &Value) -> Result<bool, Fault> {
        self.start(body);
        self.is_done = body["content"].is_array();
        Ok(self.is_done)
    }

    fn is_done(&self) -> bool {
        self.is_done
    }

    fn finish(self: Box<Self>) -> Result<Reply, Fault> {
        let Stream { id, model, stop_reason, refusal, usage, mut drafts, is_done, .. } = *self;
        let stop =
            match stop_reason.as_deref().filter(|_| is_done).ok_or_else(Fault::ended_early)? {
                "end_turn" | "stop_sequence" => Stop::Done,
                "tool_use" => Stop::ToolUse,
                "max_tokens" => Stop::MaxTokens,
                "refusal" => Stop::Refusal,
                other => Stop::Other(other.to_owned()),
            };
        if !matches!(stop, Stop::Done | Stop::ToolUse) {
            // Thinking that was cut off before its signature would be refused on every later turn.
            drafts.pop_if(|draft| {
                draft.field("type") == "thinking" && text_of(draft.field("signature")).is_none()
            });
        }
        if stop.as_str() == "schema_enforcement_failed" {
            drafts.retain(|draft| draft.field("type") != "tool_use");
        }
        Ok(Reply {
            stop,
            usage: with_cache(usage),
            id,
            model,
            format: None,
            prefix: None,
            provider: None,
            refusal,
            blocks: drafts.into_iter().map(Draft::into_block).collect(),
        })
    }
}

impl Stream {
    fn start(&mut self, message: &Value) {
        // A gateway that retries inside one stream begins again, and the first try's blocks must not stay.
        *self = Stream {
            id: text_of(&message["id"]).map(str::to_owned),
            model: text_of(&message["model"]).map(str::to_owned),
            stop_reason: text_of(&message["stop_reason"]).map(str::to_owned),
            refusal: refusal(message),
            ..Stream::default()
        };
        count(&mut self.usage, &message["usage"]);
        for (index, block) in (0..).zip(items_of(&message["content"])) {
            self.open(Some(index), block);
        }
    }

    fn open(&mut self, index: Option<u64>, block: &Value) {
        if let Some(fields) = block.as_object() {
            self.positions.insert(index, self.drafts.len());
            self.drafts.push(Draft { fields: fields.clone(), input: String::new() });
        }
    }
}

/// The category and the reason of a classifier's refusal.
fn refusal(message: &Value) -> Option<String> {
    let parts = ["category", "explanation"]
        .into_iter()
        .filter_map(|key| text_of(&message["stop_details"][key]));
    Some(Vec::from_iter(parts).join(": ")).filter(|it| !it.is_empty())
}

/// The figures are running totals, and each event may carry only some of them.
pub(in crate::wire) fn count(totals: &mut Usage, usage: &Value) {
    for (total, figure) in [
        (&mut totals.input_tokens, &usage["input_tokens"]),
        (&mut totals.cached_tokens, &usage["cache_read_input_tokens"]),
        (&mut totals.cache_write_tokens, &usage["cache_creation_input_tokens"]),
        (&mut totals.long_write_tokens, &usage["cache_creation"]["ephemeral_1h_input_tokens"]),
        (&mut totals.output_tokens, &usage["output_tokens"]),
        (&mut totals.reasoning_tokens, &usage["output_tokens_details"]["thinking_tokens"]),
    ] {
        *total = figure.as_u64().unwrap_or(*total);
    }
}

/// Adds cache reads and writes to the input count, which this API reports without them.
pub(in crate::wire) fn with_cache(usage: Usage) -> Usage {
    let cache = usage.cached_tokens.saturating_add(usage.cache_write_tokens);
    Usage { input_tokens: usage.input_tokens.saturating_add(cache), ..usage }
}

impl Draft {
    fn add(&mut self, event: &Value) {
        let delta = &event["delta"];
        let field = match delta["type"].as_str().unwrap_or_default() {
            "text_delta" => "text",
            "thinking_delta" => "thinking",
            "signature_delta" => "signature",
            "input_json_delta" => {
                return self.input.push_str(&arguments_of(&delta["partial_json"]));
            }
            _ => return,
        };
        let more = delta[field].as_str().unwrap_or_default();
        match self.fields.entry(field).or_insert(Value::Null) {
            Value::String(text) => text.push_str(more),
            other => *other = more.into(),
        }
    }

    fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    fn into_block(mut self) -> Block {
        match self.field("type").as_str() {
            Some("text") => Block::text(string_of(self.field("text"))),
            Some("tool_use") => {
                let id = string_of(self.field("id"));
                let name = string_of(self.field("name"));
                let arguments = if self.input.is_empty() {
                    arguments_of(self.field("input"))
                } else {
                    self.input
                };
                self.fields
                    .retain(|key, _| !matches!(key.as_str(), "type" | "id" | "name" | "input"));
                Block::Call(ToolCall { id, name, arguments, extra: self.fields })
            }
            _ => {
                if let Ok(input) = serde_json::from_str(&self.input) {
                    self.fields.insert("input".to_owned(), input);
                }
                Block::Opaque { item: self.fields }
            }
        }
    }
}
