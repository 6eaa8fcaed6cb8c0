//! Arranges a history so that every provider accepts it.

use serde_json::{Map, Value};
use withy_run::transcript::{Block, Reply, ToolCall, ToolResult};

use super::Format;
use crate::{Message, Request};

/// Stands in for a turn in which nothing was said. Providers refuse an empty one, and some refuse a gap.
pub(super) const NOTHING_SAID: &str = "(no text)";
const NO_OUTPUT: &str = "(no output)";

/// The two sides of a history, which take turns.
pub(super) enum Turn<'a> {
    /// The results must be sent ahead of the texts. At least one of the two is there.
    User {
        results: Vec<&'a ToolResult>,
        texts: Vec<&'a str>,
        /// For Responses, the items that stand for earlier turns.
        compacted: Vec<&'a Value>,
    },
    Assistant(&'a Reply),
}

pub(super) fn turns(format: Format, request: &Request) -> Vec<Turn<'_>> {
    let is_user = |message: &Message| !matches!(message, Message::Assistant(_));
    request
        .messages
        .chunk_by(|a, b| is_user(a) && is_user(b))
        .map(|side| turn(format, side))
        .collect()
}

fn turn(format: Format, messages: &[Message]) -> Turn<'_> {
    let mut results = Vec::new();
    let mut texts = Vec::new();
    let mut compacted = Vec::new();
    for message in messages {
        match message {
            Message::Assistant(reply) => return Turn::Assistant(reply),
            Message::Results(more) => results.extend(more),
            Message::User(text) if text.trim().is_empty() => {}
            Message::User(text) => texts.push(text.as_str()),
            Message::Summary(summary)
                if format == Format::Responses && !summary.items.is_empty() =>
            {
                compacted.extend(&summary.items)
            }
            Message::Summary(summary) => texts.push(summary.text.as_str()),
        }
    }
    if results.is_empty() && texts.is_empty() {
        texts.push(NOTHING_SAID);
    }
    Turn::User { results, texts, compacted }
}

/// The blocks of a reply that may go to `format`: another API's thinking and fields would be refused.
pub(super) fn blocks_for(format: Format, reply: &Reply) -> Vec<Block> {
    if reply.format == Some(format) {
        return reply.blocks.clone();
    }
    let portable = reply.blocks.iter().filter_map(|block| match block {
        Block::Text { text, .. } => Some(Block::text(text)),
        Block::Call(call) => Some(Block::Call(ToolCall { extra: Map::new(), ..call.clone() })),
        Block::Opaque { .. } => None,
    });
    portable.collect()
}

pub(super) fn is_silent(blocks: &[Block]) -> bool {
    blocks.iter().all(|block| matches!(block, Block::Opaque { .. }))
}

pub(super) fn output(result: &ToolResult) -> &str {
    if result.output.trim().is_empty() { NO_OUTPUT } else { &result.output }
}

/// A call's arguments, if they are a whole JSON object. Anything else would spoil every later request.
pub(super) fn input(call: &ToolCall) -> Option<Map<String, Value>> {
    serde_json::from_str(&call.arguments).ok()
}

pub(super) fn arguments(call: &ToolCall) -> &str {
    if input(call).is_some() { &call.arguments } else { "{}" }
}

/// A call's name as providers allow it. A model can make up one that its own API would not take back.
pub(super) fn name(call: &ToolCall) -> String {
    if call.name.is_empty() {
        "unnamed".to_owned()
    } else {
        identifier(&call.name).take(64).collect()
    }
}

pub(super) fn identifier(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
}
