//! What passes between an agent and its model. Transcripts store it, so its serialised form must stay readable.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use withy_policy::ToolName;

use crate::Usage;

/// One turn of a model, with all that its provider wants to be sent back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub stop: Stop,
    pub usage: Usage,
    /// The provider's id for this reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The model that answered, as the provider names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The API that made the reply, and so the only one that is sent its opaque parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// The provider that made the reply. A provider refuses another's opaque parts, even if their API is the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// Why it was refused, if the provider has said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// A digest of the request that its thinking is bound to, if it is bound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<u64>,
    pub blocks: Vec<Block>,
}

/// A part of a reply. Their order matters: providers sign thinking together with its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
        /// The provider's own item for this text, where it holds more than the words.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        item: Option<Map<String, Value>>,
    },
    Call(ToolCall),
    /// Thinking, reasoning, or a kind of block that is not known yet.
    Opaque {
        item: Map<String, Value>,
    },
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique in its history.
    pub id: String,
    pub name: String,
    /// JSON text as the model wrote it, which may be broken or cut short.
    pub arguments: String,
    /// The provider's other fields, such as a signature.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

/// Why a model stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[default]
    Done,
    ToolUse,
    /// The reply was cut short, and its last call may be too.
    MaxTokens,
    Refusal,
    /// Any other reason, in the provider's word.
    Other(String),
}

/// One of the providers' three wire formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Anthropic,
    Responses,
    Chat,
}

impl Format {
    /// The format's URL path, relative to an API's `/v1`.
    pub fn route(self) -> &'static str {
        match self {
            Format::Anthropic => "messages",
            Format::Responses => "responses",
            Format::Chat => "chat/completions",
        }
    }
}

/// A tool that the model may call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
}

/// The answer to one tool call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub output: String,
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

/// A summary that replaces turns which were removed from the history.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct Summary {
    pub text: String,
    /// The turns as `/responses/compact` compacted them. That API is sent these items, and any other is sent `text`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Value>,
    /// The provider that made `items`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
}

impl Image {
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

impl Reply {
    /// What the model said, without its thinking.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            Block::Call(_) | Block::Opaque { .. } => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            Block::Text { .. } | Block::Opaque { .. } => None,
        })
    }
}

impl ToolCall {
    /// The call itself, or the inner call if this is `UseTool`. Rules, hooks and the audit see only the resolved call.
    pub fn resolved(&self) -> ToolCall {
        #[derive(Deserialize)]
        struct Carried {
            name: String,
            #[serde(default)]
            input: Value,
        }
        let mut call = self.clone();
        if call.name == ToolName::UseTool.as_str()
            && let Ok(Carried { name, input }) = serde_json::from_str(&call.arguments)
        {
            call.name = name;
            // Some models send a nested object as a JSON string.
            call.arguments = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
        }
        call
    }
}

impl Block {
    pub fn text(text: impl Into<String>) -> Block {
        Block::Text { text: text.into(), item: None }
    }
}

impl Stop {
    pub fn as_str(&self) -> &str {
        match self {
            Stop::Done => "done",
            Stop::ToolUse => "tool_use",
            Stop::MaxTokens => "max_tokens",
            Stop::Refusal => "refusal",
            Stop::Other(reason) => reason,
        }
    }
}
