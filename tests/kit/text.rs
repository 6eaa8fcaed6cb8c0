use std::fmt::Display;

use serde_json::Value;

#[track_caller]
pub fn assert_contains(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is missing from:\n{text:.6000}");
}

#[track_caller]
pub fn assert_lacks(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(!text.contains(part), "`{part}` should not be in:\n{text:.6000}");
}

/// Makes `text` one word of a shell command.
pub fn quoted(text: impl Display) -> String {
    format!("'{}'", text.to_string().replace('\'', r"'\''"))
}

/// A JSON string without its quotes, nothing for null, and any other value as JSON.
pub fn string(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The items of a JSON array, and none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
