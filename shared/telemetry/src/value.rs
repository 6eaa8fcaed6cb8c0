//! Attribute values, and the lists of attributes that OTLP keeps them in.

use opentelemetry_proto::tonic::common::v1::any_value::Value as Kind;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue};

/// The value of an attribute: text, a number or a list of texts.
#[derive(Clone, Debug, PartialEq)]
pub struct Value(AnyValue);

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value(AnyValue { value: Some(Kind::StringValue(text)) })
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        text.to_owned().into()
    }
}

impl From<u64> for Value {
    fn from(count: u64) -> Value {
        Value(AnyValue { value: Some(Kind::IntValue(signed(count))) })
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Value {
        Value(AnyValue { value: Some(Kind::DoubleValue(number)) })
    }
}

impl From<Vec<String>> for Value {
    fn from(texts: Vec<String>) -> Value {
        let values = texts.into_iter().map(|text| Value::from(text).0).collect();
        Value(AnyValue { value: Some(Kind::ArrayValue(ArrayValue { values })) })
    }
}

/// A count as one of OTLP's integers, which are signed.
pub(crate) fn signed(count: u64) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

/// Adds an attribute or replaces it, since OTLP forbids a key to repeat.
pub(crate) fn set(attributes: &mut Vec<KeyValue>, key: &str, value: impl Into<Value>) {
    let value = Some(value.into().0);
    insert(attributes, KeyValue { key: key.to_owned(), value, ..KeyValue::default() });
}

pub(crate) fn insert(attributes: &mut Vec<KeyValue>, attribute: KeyValue) {
    attributes.retain(|old| old.key != attribute.key);
    attributes.push(attribute);
}

/// An attribute's value as a person would read it.
pub(crate) fn display(attribute: &KeyValue) -> String {
    attribute.value.as_ref().map(display_value).unwrap_or_default()
}

fn display_value(value: &AnyValue) -> String {
    match &value.value {
        Some(Kind::StringValue(text)) => text.clone(),
        Some(Kind::IntValue(number)) => number.to_string(),
        Some(Kind::DoubleValue(number)) => number.to_string(),
        Some(Kind::BoolValue(flag)) => flag.to_string(),
        Some(Kind::ArrayValue(array)) => {
            array.values.iter().map(display_value).collect::<Vec<_>>().join(", ")
        }
        _ => String::new(),
    }
}
