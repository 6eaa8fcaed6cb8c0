//! About how many tokens a request is, to judge by its bytes.

use withy_run::transcript::{Block, ToolResult};
use withy_run::words::BYTES_PER_TOKEN;

use crate::{Message, Request};

/// The ids and field names around a block.
const FRAME_TOKENS: usize = 24;
/// Providers scale a picture down to about this, however many bytes it has.
pub const IMAGE_TOKENS: usize = 1_600;

impl Request {
    pub fn tokens(&self) -> usize {
        let tools = self.tools.iter().map(|it| block(&it.description) + json(&it.schema));
        block(&self.system) + tools.chain(self.messages.iter().map(Message::tokens)).sum::<usize>()
    }
}

impl Message {
    pub fn tokens(&self) -> usize {
        match self {
            Message::User(text) => block(text),
            Message::Assistant(reply) => reply.blocks.iter().map(part_tokens).sum(),
            Message::Results(results) => results.iter().map(result_tokens).sum(),
            Message::Summary(summary) if summary.items.is_empty() => block(&summary.text),
            Message::Summary(summary) => summary.items.iter().map(json).sum(),
        }
    }
}

pub fn result_tokens(result: &ToolResult) -> usize {
    block(&result.output) + result.images.len() * IMAGE_TOKENS
}

fn part_tokens(part: &Block) -> usize {
    match part {
        Block::Text { text, .. } => block(text),
        Block::Call(call) => block(&call.arguments),
        Block::Opaque { item } => item.values().map(json).sum(),
    }
}

/// Estimates a text block's tokens. A line break counts as two bytes.
fn block(text: &str) -> usize {
    FRAME_TOKENS + (text.len() + text.matches('\n').count()) / BYTES_PER_TOKEN
}

fn json(value: &serde_json::Value) -> usize {
    value.to_string().len() / BYTES_PER_TOKEN
}
