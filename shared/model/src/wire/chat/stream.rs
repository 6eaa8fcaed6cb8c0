//! Assembles a reply from Chat Completions chunks.

use serde_json::{Map, Value};
use withy_run::Usage;
use withy_run::transcript::{Block, Reply, Stop, ToolCall};

use crate::Cause;
use crate::wire::reader::Assembler;
use crate::wire::{Fault, arguments_of, count_of, history, items_of, text_of};

/// Message fields that some servers need sent back. String values arrive in pieces, and others whole.
const KEPT_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "extra_content"];
/// Each piece is looked up among the calls so far, so their number needs a bound.
const MAX_CALLS: usize = 1024;

#[derive(Default)]
pub(in crate::wire) struct Stream {
    id: Option<String>,
    model: Option<String>,
    finish_reason: Option<String>,
    usage: Usage,
    text: String,
    refused: bool,
    kept: Map<String, Value>,
    /// Each call, with the index that its pieces carry.
    calls: Vec<(Option<u64>, ToolCall)>,
}

impl Assembler for Stream {
    fn event(&mut self, chunk: &Value) -> Result<(), Fault> {
        let choice = &chunk["choices"][0];
        if choice["error"].is_object() {
            return Err(Fault::in_reply(choice));
        }
        self.note(chunk);
        self.add_text(&choice["delta"]);
        items_of(&choice["delta"]["tool_calls"])
            .iter()
            .try_for_each(|piece| self.add_call(self.owner(piece), piece))
    }

    fn whole(&mut self, body: &Value) -> Result<bool, Fault> {
        let message = &body["choices"][0]["message"];
        self.finish_reason = Some("stop".to_owned());
        self.note(body);
        self.add_text(message);
        items_of(&message["tool_calls"]).iter().try_for_each(|call| self.add_call(None, call))?;
        Ok(message.is_object())
    }

    /// The usage comes after the finish reason, so only `[DONE]` or the end of the body closes the stream.
    fn is_done(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>) -> Result<Reply, Fault> {
        let stop = match self.finish_reason.as_deref().ok_or_else(Fault::ended_early)? {
            reason @ ("error" | "abort") => {
                return Err(Fault::passing(format!("the reply ended with `{reason}`")));
            }
            _ if self.refused => Stop::Refusal,
            "stop" => Stop::Done,
            "tool_calls" => Stop::ToolUse,
            "length" => Stop::MaxTokens,
            "content_filter" => Stop::Refusal,
            other => Stop::Other(other.to_owned()),
        };
        let mut blocks =
            Vec::from_iter((!self.kept.is_empty()).then_some(Block::Opaque { item: self.kept }));
        blocks.push(Block::text(self.text));
        blocks.extend(self.calls.into_iter().map(|(_, call)| Block::Call(call)));
        Ok(Reply {
            stop,
            usage: self.usage,
            id: self.id,
            model: self.model,
            format: None,
            prefix: None,
            provider: None,
            refusal: None,
            blocks,
        })
    }
}

impl Stream {
    fn note(&mut self, chunk: &Value) {
        for (known, value) in [
            (&mut self.id, &chunk["id"]),
            (&mut self.model, &chunk["model"]),
            (&mut self.finish_reason, &chunk["choices"][0]["finish_reason"]),
        ] {
            if let Some(text) = text_of(value) {
                *known = Some(text.to_owned());
            }
        }
        if chunk["usage"]["prompt_tokens"].is_u64() {
            self.usage = usage(&chunk["usage"]);
        }
    }

    fn add_text(&mut self, delta: &Value) {
        let parts = items_of(&delta["content"]).iter().map(|part| &part["text"]);
        self.text.extend(parts.chain([&delta["content"], &delta["refusal"]]).filter_map(text_of));
        self.refused |= text_of(&delta["refusal"]).is_some();
        for field in KEPT_FIELDS.into_iter().filter(|field| !delta[field].is_null()) {
            match (self.kept.entry(field).or_insert(Value::Null), &delta[field]) {
                (Value::String(text), Value::String(more)) => text.push_str(more),
                (kept, value) => *kept = value.clone(),
            }
        }
        for piece in items_of(&delta["reasoning_details"]) {
            if let Value::Array(details) =
                self.kept.entry("reasoning_details").or_insert_with(|| Value::Array(Vec::new()))
            {
                add_detail(details, piece);
            }
        }
    }

    /// The index of the call that a streamed piece continues, or `None` if it starts a new one.
    ///
    /// Servers omit the index, give every call index 0, omit the id, or give every call the same id. So a piece continues the
    /// last call whose index and id don't contradict its own.
    fn owner(&self, piece: &Value) -> Option<usize> {
        let index = piece["index"].as_u64();
        let id = text_of(&piece["id"]);
        let position = self.calls.iter().rposition(|(its_index, call)| {
            (index.is_none() || its_index.is_none() || index == *its_index)
                && id.is_none_or(|id| call.id.is_empty() || call.id == id)
        })?;
        let (_, call) = &self.calls[position];
        // If neither index nor id tells, a name starts a new call, unless the server just repeats it in every piece.
        let function = &piece["function"];
        let begins_another =
            text_of(&function["name"]).filter(|_| !call.name.is_empty()).is_some_and(|name| {
                let is_echo =
                    id == Some(&call.id) && arguments_of(&function["arguments"]).trim().is_empty();
                let is_whole =
                    || call.arguments.trim_end().ends_with('}') && history::input(call).is_some();
                name != call.name || (!is_echo && is_whole())
            });
        (!begins_another).then_some(position)
    }

    fn add_call(&mut self, owner: Option<usize>, piece: &Value) -> Result<(), Fault> {
        let Some(fields) = piece.as_object() else { return Ok(()) };
        let position = owner.unwrap_or_else(|| {
            self.calls.push((piece["index"].as_u64(), ToolCall::default()));
            self.calls.len() - 1
        });
        if position >= MAX_CALLS {
            return Err(Fault::new(
                Cause::BadReply,
                format!("the reply has more than {MAX_CALLS} tool calls"),
            ));
        }
        let (_, call) = &mut self.calls[position];
        for (known, value) in
            [(&mut call.id, &piece["id"]), (&mut call.name, &piece["function"]["name"])]
        {
            if let Some(text) = text_of(value) {
                text.clone_into(known);
            }
        }
        call.arguments.push_str(&arguments_of(&piece["function"]["arguments"]));
        for (key, value) in fields {
            if !value.is_null() && !matches!(key.as_str(), "index" | "id" | "type" | "function") {
                call.extra.insert(key.clone(), value.clone());
            }
        }
        Ok(())
    }
}

/// OpenRouter streams a block of reasoning in pieces, and wants it back whole, with its signature.
fn add_detail(details: &mut Vec<Value>, piece: &Value) {
    let goes_on = |last: &&mut Value| {
        last["type"] == piece["type"]
            && last["index"] == piece["index"]
            && piece["type"] != "reasoning.encrypted"
    };
    let Some(Value::Object(last)) = details.last_mut().filter(goes_on) else {
        return details.push(piece.clone());
    };
    for (key, value) in piece
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null() && *value != "")
    {
        match (last.entry(key).or_insert(Value::Null), value) {
            (Value::String(text), Value::String(more)) if key == "text" || key == "summary" => {
                text.push_str(more)
            }
            (kept, _) => *kept = value.clone(),
        }
    }
}

pub(in crate::wire) fn usage(usage: &Value) -> Usage {
    Usage {
        input_tokens: count_of(&usage["prompt_tokens"]),
        cached_tokens: count_of(&usage["prompt_tokens_details"]["cached_tokens"]),
        cache_write_tokens: count_of(&usage["prompt_tokens_details"]["cache_write_tokens"]),
        output_tokens: count_of(&usage["completion_tokens"]),
        reasoning_tokens: count_of(&usage["completion_tokens_details"]["reasoning_tokens"]),
        ..Usage::default()
    }
}
