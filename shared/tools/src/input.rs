//! Describes a tool's input to the model, and reads what the model sends.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Map, Value};
use withy_run::transcript::ToolSpec;
use withy_run::words::keep_ends;

use crate::error::ToolError;

/// Bounds an error message, which quotes the bad value and so could be of any length.
const PROBLEM_CHARS: usize = 300;

/// Purely descriptive fields that models send out of habit. A tool that lacks them ignores them.
const DESCRIPTIONS: [&str; 3] = ["description", "activeForm", "prompt"];

/// The JSON schema of `T`, made as small as possible because it is sent with every request.
pub(crate) fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.meta_schema, settings.inline_subschemas) = (None, true))
        .with_transform(RecursiveTransform(compact));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("description");
    schema.to_value()
}

pub(crate) fn parse(arguments: &str) -> Result<Value, ToolError> {
    if matches!(arguments.trim(), "" | "null") {
        return Ok(Value::Object(Map::new()));
    }
    serde_json::from_str(arguments)
        .map_err(|error| if error.is_eof() { ToolError::CutOff } else { ToolError::NotJson(error) })
}

/// An error says what is wrong, and with which field.
pub(crate) fn typed<T: DeserializeOwned>(arguments: Value) -> Result<T, String> {
    // Serde would also fill a struct from an array, by position.
    let Value::Object(mut fields) = arguments else { return Err("they are not an object".into()) };
    fields.retain(|_, value| !value.is_null());
    for value in fields.values_mut().filter(|value| value.is_f64()) {
        // To JSON Schema, 5000.0 is an integer.
        if let Some(whole) = value.as_f64().filter(|n| n.fract() == 0.0 && *n >= 0.0) {
            *value = Value::from(whole as u64);
        }
    }
    let mut unknown = Vec::new();
    let mut note = |field: serde_ignored::Path<'_>| unknown.push(field.to_string());
    let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(
        Value::Object(fields),
        &mut note,
    ));
    // Unknown fields that only describe the call, or a list item, don't affect it and are not an error.
    unknown.retain(|field| !DESCRIPTIONS.contains(&field.rsplit('.').next().unwrap_or_default()));
    let tool = read.map_err(|error| {
        let problem = keep_ends(error.inner().to_string(), PROBLEM_CHARS);
        match error.path().iter().next() {
            Some(_) => format!("`{}`: {problem}", error.path()),
            None => problem,
        }
    })?;
    match unknown.is_empty() {
        true => Ok(tool),
        false => Err(format!("it takes no `{}`", keep_ends(unknown.join("`, `"), PROBLEM_CHARS))),
    }
}

/// Accepts a number where text is expected, since models leave the quotes off text that looks like a number.
pub(crate) fn text_or_number<'de, D: Deserializer<'de>, T: From<String>>(
    field: D,
) -> Result<T, D::Error> {
    Ok(match Value::deserialize(field)? {
        Value::String(text) => text,
        other => other.to_string(),
    }
    .into())
}

/// Lists a tool's fields for a model that got them wrong.
pub(crate) fn fields(spec: &ToolSpec) -> String {
    let required = spec.schema["required"].as_array();
    let describe = |(name, field): (&String, &Value)| {
        let needed = required.is_some_and(|names| names.iter().any(|other| other == name));
        let kind = field["type"].as_str().unwrap_or("any");
        format!("{name} ({kind}{})", if needed { "" } else { ", optional" })
    };
    let properties = spec.schema["properties"].as_object().into_iter().flatten();
    let example = required.into_iter().flatten().filter_map(Value::as_str).map(|name| {
        let value = match spec.schema["properties"][name]["type"].as_str() {
            Some("boolean") => "true",
            Some("array") => "[...]",
            Some("integer" | "number") => "1",
            _ => "\"...\"",
        };
        format!("\"{name}\": {value}")
    });
    format!(
        "{}, as in {{{}}}",
        Vec::from_iter(properties.map(describe)).join(", "),
        Vec::from_iter(example).join(", ")
    )
}

fn compact(schema: &mut Schema) {
    for noise in ["title", "format", "minimum", "default"] {
        schema.remove(noise);
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(Value::Array(kinds)) = schema.get("type")
        && let [kind, null] = kinds.as_slice()
        && null == "null"
    {
        let kind = kind.clone();
        schema.insert("type".into(), kind);
    }
}
