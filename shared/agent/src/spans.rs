//! What the agent puts on its spans. Content takes the shape of the GenAI conventions.

use serde_json::{Value, json};
use withy_model::Message;
use withy_run::transcript::{Reply, Stop, Summary, ToolCall, ToolResult};
use withy_telemetry::{ReplyFacts, Span, names};

/// A span's content is bounded, so it gets only the new messages. Earlier spans have the rest.
pub(crate) fn record_request(span: &Span, news: &[Message]) {
    span.record_content(names::INPUT_MESSAGES, || {
        news.iter().map(message_json).collect::<Value>().to_string()
    });
}

pub(crate) fn record_reply(span: &Span, reply: &Reply) {
    span.record_reply(&ReplyFacts {
        id: reply.id.clone(),
        model: reply.model.clone(),
        finish_reason: reply.stop.as_str().to_owned(),
        input_tokens: reply.usage.input_tokens,
        cached_tokens: reply.usage.cached_tokens,
        cache_write_tokens: reply.usage.cache_write_tokens,
        output_tokens: reply.usage.output_tokens,
        reasoning_tokens: reply.usage.reasoning_tokens,
    });
    span.record_content(names::OUTPUT_MESSAGES, || json!([reply_json(reply)]).to_string());
    if matches!(reply.stop, Stop::Refusal) {
        span.fail("refusal");
    }
}

pub(crate) fn record_call(span: &Span, call: &ToolCall, output: &str) {
    span.record_content(names::TOOL_ARGUMENTS, || call.arguments.clone());
    span.record_content(names::TOOL_RESULT, || output.to_owned());
}

fn message_json(message: &Message) -> Value {
    match message {
        Message::User(text) | Message::Summary(Summary { text, .. }) => {
            json!({ "role": "user", "parts": [text_part(text)] })
        }
        Message::Assistant(reply) => reply_json(reply),
        Message::Results(results) => {
            json!({ "role": "tool", "parts": results.iter().map(result_part).collect::<Value>() })
        }
    }
}

fn reply_json(reply: &Reply) -> Value {
    let text = reply.text();
    let said = (!text.is_empty()).then(|| text_part(&text));
    let parts: Value = said.into_iter().chain(reply.calls().map(call_part)).collect();
    json!({ "role": "assistant", "parts": parts, "finish_reason": reply.stop.as_str() })
}

fn text_part(text: &str) -> Value {
    json!({ "type": "text", "content": text })
}

fn call_part(call: &ToolCall) -> Value {
    let arguments = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!(call.arguments));
    json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments })
}

fn result_part(result: &ToolResult) -> Value {
    json!({ "type": "tool_call_response", "id": result.call_id, "response": result.output })
}
