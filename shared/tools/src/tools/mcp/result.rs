//! Converts an MCP tool's result into text and images for the model.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{Outcome, content::picture};

const MAX_PICTURES: usize = 4;

/// Converts the result. It blocks, as it scales images.
pub(super) fn outcome(result: &Value) -> Outcome {
    let mut texts = Vec::new();
    let mut pictures = Vec::new();
    for part in result["content"].as_array().into_iter().flatten() {
        let words = [&part["text"], &part["resource"]["text"], &part["uri"]]
            .into_iter()
            .find_map(Value::as_str);
        texts.push(match (words, part["type"].as_str().unwrap_or_default()) {
            (Some(words), _) => words.to_owned(),
            (None, "image") if pictures.len() < MAX_PICTURES => {
                let bytes = BASE64_STANDARD.decode(part["data"].as_str().unwrap_or_default());
                let fitted = picture::fit(&bytes.unwrap_or_default());
                fitted.map_or_else(
                    |why| format!("[Not shown: {why}.]"),
                    |(picture, caption)| {
                        pictures.push(picture);
                        caption
                    },
                )
            }
            (None, kind) => format!("[Not shown: a part of the type `{kind}`.]"),
        });
    }
    if texts.is_empty() {
        texts.extend(result.get("structuredContent").map(Value::to_string));
    }
    let output = texts.join("\n");
    Outcome { output, is_error: result["isError"] == true, pictures, ..Outcome::default() }
}
