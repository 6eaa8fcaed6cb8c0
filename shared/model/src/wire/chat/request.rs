//! Encodes a Chat Completions request.

use serde_json::{Value, json};
use withy_run::transcript::{Block, Image, Reply, ToolCall, ToolResult, ToolSpec};

use crate::Request;
use crate::wire::Format;
use crate::wire::history::{self, NOTHING_SAID, Turn};

/// No limit on the output is sent: servers disagree on the field's name, and their default is the model's own.
pub(in crate::wire) fn encode(model: &str, request: &Request) -> Value {
    let mut body =
        json!({"model": model, "stream": true, "stream_options": {"include_usage": true}});
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    let mut messages = Vec::new();
    if !request.system.trim().is_empty() {
        messages.push(json!({"role": "system", "content": request.system}));
    }
    for turn in history::turns(Format::Chat, request) {
        match turn {
            Turn::User { results, texts, .. } => {
                let images: Vec<_> = results.iter().flat_map(|result| &result.images).collect();
                messages.extend(results.into_iter().map(result));
                messages.extend(user(&texts, &images));
            }
            Turn::Assistant(reply) => messages.push(assistant(reply)),
        }
    }
    body["messages"] = messages.into();
    body
}

/// One user message for all texts and images. Many chat templates reject two in a row, and tool messages can't hold images.
fn user(texts: &[&str], images: &[&Image]) -> Option<Value> {
    let text = (!texts.is_empty()).then(|| texts.join("\n\n"));
    let content: Value = if images.is_empty() {
        text?.into()
    } else {
        let image =
            |image: &&Image| json!({"type": "image_url", "image_url": {"url": image.url()}});
        let text = text.map(|text| json!({"type": "text", "text": text}));
        images.iter().map(image).chain(text).collect()
    };
    Some(json!({"role": "user", "content": content}))
}

fn tool(ToolSpec { name, description, schema }: &ToolSpec) -> Value {
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}})
}

fn assistant(reply: &Reply) -> Value {
    let mut message = json!({"role": "assistant"});
    let mut calls = Vec::new();
    for block in history::blocks_for(Format::Chat, reply) {
        match block {
            Block::Opaque { item } => {
                item.into_iter().for_each(|(field, value)| message[field] = value)
            }
            Block::Call(made) => calls.push(call(&made)),
            Block::Text { .. } => {}
        }
    }
    message["content"] = match reply.text() {
        text if !text.is_empty() => text.into(),
        _ if calls.is_empty() => NOTHING_SAID.into(),
        _ => Value::Null,
    };
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

fn call(call: &ToolCall) -> Value {
    let mut encoded = Value::Object(call.extra.clone());
    encoded["id"] = call.id.as_str().into();
    encoded["type"] = "function".into();
    encoded["function"] =
        json!({"name": history::name(call), "arguments": history::arguments(call)});
    encoded
}

fn result(result: &ToolResult) -> Value {
    json!({"role": "tool", "tool_call_id": result.call_id, "content": history::output(result)})
}
