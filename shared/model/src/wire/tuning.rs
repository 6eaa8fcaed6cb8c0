//! Adds to a request what depends on its model and its provider.

use serde_json::{Value, json};
use withy_run::Effort;

use super::{Format, responses};
use crate::Request;
use crate::family::Family;

/// A small model may never stop, so its reply is capped at this many tokens, or a quarter of its window if that is more.
const LOCAL_REPLY_TOKENS: usize = 8192;

pub(crate) struct Tuning {
    pub family: Family,
    pub effort: Option<Effort>,
    pub is_openrouter: bool,
    /// The context window that the server has reported, used to cap the reply.
    pub window: Option<usize>,
    /// Whether its calls have been further apart than the usual cache lasts.
    pub is_slow: bool,
}

impl Tuning {
    pub fn apply(&self, format: Format, request: &Request, body: &mut Value) {
        let effort = self.effort.map(Effort::as_str);
        let room = |most: usize| request.reply_room.unwrap_or(most).min(most);
        match (format, effort) {
            (Format::Anthropic, Some(effort)) => body["output_config"] = json!({"effort": effort}),
            (Format::Chat, Some(effort)) if !self.is_openrouter => {
                // OpenAI's models reject `reasoning_effort` together with tools on this API.
                if !matches!(self.family, Family::Gpt(_)) {
                    body["reasoning_effort"] = effort.into();
                }
            }
            (_, Some(effort)) => body["reasoning"] = json!({"effort": effort}),
            (_, None) => {}
        }
        let most = self.window.map(|window| room(LOCAL_REPLY_TOKENS.max(window / 4)));
        match (format, self.family) {
            (Format::Anthropic, Family::Claude(version)) if self.family.takes_effort() => {
                body["thinking"] = json!({"type": "adaptive"});
                // Thinking counts towards `max_tokens`.
                body["max_tokens"] = room(if version < (5, 0) { 64_000 } else { 128_000 }).into();
            }
            (Format::Responses, family) if family.has_patch_tool() => {
                responses::offer_patch_tool(body)
            }
            (Format::Chat, _) if self.is_openrouter => mark_for_openrouter(body),
            (Format::Anthropic | Format::Chat, _) if most.is_some() => {
                body["max_tokens"] = most.into()
            }
            (Format::Responses, _) if most.is_some() => body["max_output_tokens"] = most.into(),
            _ => {}
        }
        if self.is_slow && matches!(self.family, Family::Claude(_)) {
            lengthen_cache(body);
        }
    }
}

/// Adds cache marks. On OpenRouter, Anthropic's and Alibaba's models cache only up to a mark.
fn mark_for_openrouter(body: &mut Value) {
    if !body["model"]
        .as_str()
        .is_some_and(|id| id.starts_with("anthropic/") || id.starts_with("qwen/"))
    {
        return;
    }
    let Some(messages) = body["messages"].as_array_mut() else { return };
    let last = messages.len().saturating_sub(1);
    for (position, message) in messages.iter_mut().enumerate() {
        if (position == last || message["role"] == "system") && message["content"].is_string() {
            message["content"] = json!([{"type": "text", "text": message["content"], "cache_control": {"type": "ephemeral"}}]);
        }
    }
}

fn lengthen_cache(body: &mut Value) {
    let lengthen = |blocks: Option<&mut Value>| {
        let blocks = blocks.and_then(Value::as_array_mut).into_iter().flatten();
        blocks
            .filter_map(|block| block.get_mut("cache_control"))
            .for_each(|mark| mark["ttl"] = "1h".into());
    };
    lengthen(body.get_mut("system"));
    for message in body["messages"].as_array_mut().into_iter().flatten() {
        lengthen(message.get_mut("content"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Message;

    #[test]
    fn an_agent_whose_cache_has_lapsed_asks_for_the_long_one_at_every_mark() {
        let request = Request {
            system: "Work.".into(),
            messages: vec![Message::User("Go.".into())],
            ..Request::default()
        };
        let tuning = Tuning {
            family: Family::Claude((5, 6)),
            effort: None,
            is_openrouter: false,
            window: None,
            is_slow: true,
        };
        let mut body = crate::wire::encode(Format::Anthropic, "claude-sonnet-5-6", &request);
        tuning.apply(Format::Anthropic, &request, &mut body);
        assert_eq!(
            ["cache_control", "\"ttl\":\"1h\""].map(|it| body.to_string().matches(it).count()),
            [2, 2]
        );
    }
}
