//! Encodes a Messages request.

use serde_json::{Value, json};
use withy_run::transcript::{Block, Image, Reply, ToolResult};

use super::binding;
use crate::Request;
use crate::wire::Format;
use crate::wire::history::{self, NOTHING_SAID, Turn};

/// The API requires a limit. Every current model allows this one, and it has room for thinking and a large file.
const MAX_TOKENS: usize = 32_000;

pub(in crate::wire) fn encode(model: &str, request: &Request) -> Value {
    let max_tokens = request.reply_room.unwrap_or(MAX_TOKENS).min(MAX_TOKENS);
    let mut body = json!({"model": model, "max_tokens": max_tokens, "stream": true});
    if !request.system.trim().is_empty() {
        // The tools come before the system text in the cache's prefix, so this mark covers both.
        let mut block = text(&request.system);
        mark_for_cache(&mut block);
        body["system"] = json!([block]);
    }
    if !request.tools.is_empty() {
        let tools = request.tools.iter();
        body["tools"] = tools
            .map(
                |t| json!({"name": t.name, "description": t.description, "input_schema": t.schema}),
            )
            .collect();
    }
    let unbound = binding::unbound(request);
    let mut replies = 0;
    let mut messages: Vec<(&str, Vec<Value>)> = history::turns(Format::Anthropic, request)
        .into_iter()
        .map(|turn| match turn {
            Turn::User { results, texts, .. } => (
                "user",
                results.into_iter().map(result).chain(texts.into_iter().map(text)).collect(),
            ),
            Turn::Assistant(reply) => {
                replies += 1;
                ("assistant", assistant(reply, replies > unbound))
            }
        })
        .collect();
    // A cache mark looks back only 20 blocks, which a turn of many calls exceeds, so the previous turn is marked too.
    let user_turns = messages.iter_mut().rev().filter(|(role, _)| *role == "user");
    user_turns.take(2).filter_map(|(_, content)| content.last_mut()).for_each(mark_for_cache);
    body["messages"] = messages
        .into_iter()
        .map(|(role, content)| json!({"role": role, "content": content}))
        .collect();
    body
}

fn assistant(reply: &Reply, with_thinking: bool) -> Vec<Value> {
    let mut blocks = history::blocks_for(Format::Anthropic, reply);
    blocks.retain(|block| with_thinking || !matches!(block, Block::Opaque { .. }));
    if history::is_silent(&blocks) {
        blocks.push(Block::text(NOTHING_SAID));
    }
    let encoded = blocks.into_iter().map(|block| match block {
        Block::Text { text: words, .. } => text(&words),
        Block::Opaque { item } => Value::Object(item),
        Block::Call(call) => {
            let mut block = Value::Object(call.extra.clone());
            block["type"] = "tool_use".into();
            block["id"] = call_id(&call.id).into();
            block["name"] = history::name(&call).into();
            block["input"] = history::input(&call).unwrap_or_default().into();
            block
        }
    });
    encoded.collect()
}

fn result(result: &ToolResult) -> Value {
    let content: Value = match result.images.as_slice() {
        [] => history::output(result).into(),
        images => {
            [text(history::output(result))].into_iter().chain(images.iter().map(image)).collect()
        }
    };
    json!({
        "type": "tool_result",
        "tool_use_id": call_id(&result.call_id),
        "content": content,
        "is_error": result.is_error,
    })
}

fn image(Image { media_type, base64 }: &Image) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
}

/// Other servers make ids with dots and colons, which this API refuses.
fn call_id(id: &str) -> String {
    history::identifier(id).collect()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn mark_for_cache(block: &mut Value) {
    block["cache_control"] = json!({"type": "ephemeral"});
}
