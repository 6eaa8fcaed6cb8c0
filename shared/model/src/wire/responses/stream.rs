//! Assembles a reply from Responses events. Deltas are skipped, since each item comes again whole.

use std::collections::HashMap;

use serde_json::Value;
use withy_run::Usage;
use withy_run::transcript::{Block, Reply, Stop, ToolCall};

use crate::wire::reader::Assembler;
use crate::wire::{Fault, arguments_of, count_of, items_of, string_of, text_of};

#[derive(Default)]
pub(in crate::wire) struct Stream {
    /// The finished items, each with its place in the output.
    items: Vec<(Option<u64>, Value)>,
    begun: usize,
    /// The response as the last event gave it, and why it stopped.
    end: Option<(Value, Stop)>,
}

impl Assembler for Stream {
    fn event(&mut self, event: &Value) -> Result<(), Fault> {
        match event["type"]
            .as_str()
            .and_then(|name| name.strip_prefix("response."))
            .unwrap_or_default()
        {
            "output_item.added" => self.begun += 1,
            "output_item.done" => {
                self.items.push((event["output_index"].as_u64(), event["item"].clone()))
            }
            status @ ("completed" | "incomplete" | "failed") => {
                self.end(status, &event["response"])?
            }
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &Value) -> Result<bool, Fault> {
        if body["output"].is_array() {
            self.end(text_of(&body["status"]).unwrap_or("completed"), body)?;
        }
        Ok(self.is_done())
    }

    fn is_done(&self) -> bool {
        self.end.is_some()
    }

    fn finish(mut self: Box<Self>) -> Result<Reply, Fault> {
        let (response, stop) = self.end.take().ok_or_else(Fault::ended_early)?;
        self.items.sort_by_key(|(index, _)| *index);
        let mut items: Vec<&Value> = self.items.iter().map(|(_, item)| item).collect();
        // The last event lists the output too. It fills in for items that were never reported as done.
        let listed = items_of(&response["output"]);
        if listed.len() > items.len() {
            let done: HashMap<_, _> =
                items.iter().filter_map(|item| Some((text_of(&item["id"])?, *item))).collect();
            items = listed
                .iter()
                .map(|item| *text_of(&item["id"]).and_then(|id| done.get(id)).unwrap_or(&item))
                .collect();
        }
        // Azure may send the encrypted reasoning only in the last event.
        for item in items
            .iter_mut()
            .filter(|it| it["type"] == "reasoning" && text_of(&it["encrypted_content"]).is_none())
        {
            *item = listed
                .iter()
                .find(|whole| {
                    whole["id"] == item["id"] && text_of(&whole["encrypted_content"]).is_some()
                })
                .unwrap_or(item);
        }
        if stop == Stop::Done && items.len() < self.begun {
            return Err(Fault::ended_early());
        }
        let refused = items
            .iter()
            .flat_map(|item| items_of(&item["content"]))
            .any(|part| part["type"] == "refusal");
        Ok(Reply {
            stop: if refused { Stop::Refusal } else { stop },
            usage: usage(&response["usage"]),
            id: text_of(&response["id"]).map(str::to_owned),
            model: text_of(&response["model"]).map(str::to_owned),
            format: None,
            prefix: None,
            provider: None,
            refusal: None,
            blocks: items.into_iter().filter_map(block).collect(),
        })
    }
}

impl Stream {
    fn end(&mut self, status: &str, response: &Value) -> Result<(), Fault> {
        let stop = match (status, text_of(&response["incomplete_details"]["reason"])) {
            ("completed" | "incomplete", Some("max_output_tokens")) => Stop::MaxTokens,
            ("completed" | "incomplete", Some("content_filter")) => Stop::Refusal,
            ("completed", _) => Stop::Done,
            ("incomplete", reason) => Stop::Other(reason.unwrap_or(status).to_owned()),
            _ if response["error"].is_null() => {
                return Err(Fault::passing(format!("the reply's status is {status}")));
            }
            _ => return Err(Fault::in_reply(response)),
        };
        self.end = Some((response.clone(), stop));
        Ok(())
    }
}

fn block(item: &Value) -> Option<Block> {
    let mut fields = item.as_object()?.clone();
    Some(match item["type"].as_str() {
        Some("message") => {
            let parts = items_of(&item["content"]).iter();
            let texts = parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
            Block::Text {
                text: texts.chain(item["content"].as_str()).collect(),
                item: Some(fields),
            }
        }
        Some("function_call") => {
            fields.retain(|key, _| {
                !matches!(key.as_str(), "type" | "call_id" | "name" | "arguments")
            });
            Block::Call(ToolCall {
                id: string_of(&item["call_id"]),
                name: string_of(&item["name"]),
                arguments: arguments_of(&item["arguments"]),
                extra: fields,
            })
        }
        Some(super::patch::CALL) => Block::Call(super::patch::read(fields)),
        _ => Block::Opaque { item: fields },
    })
}

pub(in crate::wire) fn usage(usage: &Value) -> Usage {
    Usage {
        input_tokens: count_of(&usage["input_tokens"]),
        cached_tokens: count_of(&usage["input_tokens_details"]["cached_tokens"]),
        cache_write_tokens: count_of(&usage["input_tokens_details"]["cache_write_tokens"]),
        output_tokens: count_of(&usage["output_tokens"]),
        reasoning_tokens: count_of(&usage["output_tokens_details"]["reasoning_tokens"]),
        ..Usage::default()
    }
}
