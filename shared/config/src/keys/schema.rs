//! The JSON Schema of the keys.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;
use withy_run::limits::{Limit, Quantity};

use super::{FileKeys, ReviewKey, Time};

pub(super) const MODEL: &str = "^[A-Za-z0-9_-]+/.+$";
pub(super) const ID: &str = "^[A-Za-z0-9_-]{1,64}$";

/// The JSON Schema of plan and config files.
pub fn schema() -> String {
    format!("{:#}\n", of::<FileKeys>())
}

pub(super) fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(for_toml)).into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

/// Drops what applies only to the Rust types. TOML has no null, and an absent list or switch inherits rather than defaults.
fn for_toml(schema: &mut Schema) {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|keyword, _| keyword != "format" && keyword != "default");
    }
    for key in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    if let Some([only]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        schema.insert("type".to_owned(), only.clone());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

pub(super) fn range(range: RangeInclusive<u64>) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("minimum".to_owned(), (*range.start()).into());
        schema.insert("maximum".to_owned(), (*range.end()).into());
    }
}

/// Adds the default and the range that `limit` declares.
pub(super) fn limit<T: Quantity>(limit: Limit<T>) -> impl FnMut(&mut Schema) {
    move |schema| {
        if !T::IS_TIME {
            range(limit.range.clone())(schema);
        }
        if let Some(default) = limit.default.number()
            && let Some(Value::String(description)) = schema.get_mut("description")
        {
            *description += &format!(" The default is {}.", Limit::<T>::show(default));
        }
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "title": "a duration", "examples": ["30m"] })
    }
}

impl JsonSchema for ReviewKey {
    fn schema_name() -> Cow<'static, str> {
        "Review".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["boolean", "string"], "pattern": MODEL })
    }
}
