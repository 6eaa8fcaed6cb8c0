//! Encodes a Responses request.

use serde_json::{Value, json};
use withy_run::transcript::{Block, Image, Reply, ToolResult, ToolSpec};

use super::patch;
use crate::Request;
use crate::wire::Format;
use crate::wire::history::{self, NOTHING_SAID, Turn};

pub(in crate::wire) fn encode(model: &str, request: &Request) -> Value {
    let mut body = encode_history(model, request);
    body["stream"] = true.into();
    body["store"] = false.into();
    // OpenAI includes this by default, but Azure does not.
    body["include"] = json!(["reasoning.encrypted_content"]);
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    body
}

/// Encodes the model, instructions and history, which is all that `/responses/compact` accepts.
pub(crate) fn encode_history(model: &str, request: &Request) -> Value {
    let mut body = json!({"model": model});
    if !request.system.trim().is_empty() {
        body["instructions"] = request.system.as_str().into();
    }
    let mut input = Vec::new();
    let replies = request.replies().filter(|reply| reply.format == Some(Format::Responses));
    let patches: std::collections::HashSet<_> = replies
        .flat_map(Reply::calls)
        .filter(|call| patch::is_patch(call))
        .map(|call| &call.id)
        .collect();
    for turn in history::turns(Format::Responses, request) {
        match turn {
            Turn::User { results, texts, compacted } => {
                input.extend(results.into_iter().map(|it| {
                    if patches.contains(&it.call_id) { patch_result(it) } else { result(it) }
                }));
                if !texts.is_empty() {
                    input.push(message("user", &texts.join("\n\n")));
                }
                input.extend(compacted.into_iter().cloned());
            }
            Turn::Assistant(reply) => input.extend(assistant(reply)),
        }
    }
    body["input"] = input.into();
    body
}

/// Sets `strict` to false explicitly: it may default to true, which makes every optional parameter required.
fn tool(ToolSpec { name, description, schema }: &ToolSpec) -> Value {
    json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
}

fn assistant(reply: &Reply) -> impl Iterator<Item = Value> {
    let mut blocks = history::blocks_for(Format::Responses, reply);
    // The API refuses reasoning without the item that it led to, which a reply that was cut short lacks.
    while matches!(blocks.last(), Some(Block::Opaque { item }) if item.get("type").is_some_and(|t| t == "reasoning"))
    {
        blocks.pop();
    }
    if history::is_silent(&blocks) {
        blocks.push(Block::text(NOTHING_SAID));
    }
    blocks.into_iter().map(item)
}

/// The items of a `/responses/compact` reply, which together replace the history. They may include messages and calls.
pub fn compaction(reply: Reply) -> Vec<Value> {
    let items = Vec::from_iter(reply.blocks.into_iter().map(item));
    if items.iter().any(|item| item["type"] == "compaction") { items } else { Vec::new() }
}

fn item(block: Block) -> Value {
    match block {
        Block::Text { item: Some(item), .. } | Block::Opaque { item } => Value::Object(item),
        Block::Text { text, item: None } => message("assistant", &text),
        Block::Call(call) => {
            let mut item = Value::Object(call.extra.clone());
            item["call_id"] = call.id.as_str().into();
            if !patch::is_patch(&call) {
                item["type"] = "function_call".into();
                item["name"] = history::name(&call).into();
                item["arguments"] = history::arguments(&call).into();
            }
            item
        }
    }
}

fn patch_result(result: &ToolResult) -> Value {
    let status = if result.is_error { "failed" } else { "completed" };
    json!({"type": "apply_patch_call_output", "call_id": result.call_id, "status": status, "output": history::output(result)})
}

fn result(result: &ToolResult) -> Value {
    let output: Value = match result.images.as_slice() {
        [] => history::output(result).into(),
        images => {
            let text = json!({"type": "input_text", "text": history::output(result)});
            let image = |image: &Image| json!({"type": "input_image", "image_url": image.url()});
            [text].into_iter().chain(images.iter().map(image)).collect()
        }
    };
    json!({"type": "function_call_output", "call_id": result.call_id, "output": output})
}

fn message(role: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": text})
}
