//! Encodes a Chat Completions request.

use serde_json::{Value, json};

use crate::reply::Block;
use crate::wire::Format;
use crate::wire::history::{self, NOTHING_SAID, Turn};
use crate::{Reply, Request, ToolCall, ToolResult, ToolSpec};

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
    for turn in history::turns(request) {
        match turn {
            Turn::User { results, texts } => {
                messages.extend(results.into_iter().map(result));
                // Many chat templates refuse two user messages in a row.
                if !texts.is_empty() {
                    messages.push(json!({"role": "user", "content": texts.join("\n\n")}));
                }
            }
            Turn::Assistant(reply) => messages.push(assistant(reply)),
        }
    }
    body["messages"] = messages.into();
    body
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
