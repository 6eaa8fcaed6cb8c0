//! The values of keys, and how they are checked so that an error shows its line.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use withy_run::settings::testing;
use withy_run::{PlanError, Scope, limits};

use crate::file::{Place, Source};

type Checked<T> = Result<T, PlanError>;

/// A value with its place in the file.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct At<T>(Spanned<T>);

/// A struct that must be written as a table. By itself, serde would also fill its fields from a list.
#[derive(Default, JsonSchema)]
#[schemars(transparent)]
pub struct Table<T>(T);

/// A length of time. A bare number is accepted here, so that the error can say that it needs a unit.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Time {
    Text(String),
    Bare(f64),
}

/// `review` is true, false or a model.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum ReviewKey {
    Switch(bool),
    Model(String),
}

/// A count, or a time in milliseconds.
pub trait Number {
    fn number(&self) -> Checked<u64>;
}

impl Number for i128 {
    fn number(&self) -> Checked<u64> {
        // `u64::MAX` is outside every key's range, so the key's own check reports the valid range.
        Ok(u64::try_from(*self).unwrap_or(u64::MAX))
    }
}

impl Number for Time {
    fn number(&self) -> Checked<u64> {
        self.duration().map(limits::milliseconds)
    }
}

impl Time {
    pub fn duration(&self) -> Checked<Duration> {
        match self {
            Self::Text(text) => limits::duration(text),
            Self::Bare(number) => limits::duration(&number.to_string()),
        }
    }
}

impl Source {
    /// Points `error` at `value`.
    pub fn blame<T>(&self, value: &At<T>, error: PlanError) -> PlanError {
        self.blame_span(value.0.span(), error)
    }

    pub fn place<T>(self: &Arc<Self>, value: &At<T>) -> Place {
        Place::File { source: Arc::clone(self), span: value.0.span() }
    }

    /// Runs `check` on `value`, and points any error at the value.
    pub fn at<T, U>(&self, value: &At<T>, check: impl FnOnce(&T) -> Checked<U>) -> Checked<U> {
        check(value).map_err(|error| self.blame(value, error))
    }

    /// As `at`, for a key that may be absent.
    pub fn key<T, U>(
        &self,
        key: &Option<At<T>>,
        check: impl FnOnce(&T) -> Checked<U>,
    ) -> Checked<Option<U>> {
        key.as_ref().map(|value| self.at(value, check)).transpose()
    }

    pub fn text<U>(
        &self,
        key: &Option<At<String>>,
        check: impl FnOnce(&str) -> Checked<U>,
    ) -> Checked<Option<U>> {
        self.key(key, |text| check(text))
    }

    pub fn number<U>(
        &self,
        key: &Option<At<impl Number>>,
        check: impl FnOnce(u64) -> Checked<U>,
    ) -> Checked<Option<U>> {
        self.key(key, |written| check(written.number()?))
    }

    pub fn texts<U>(
        &self,
        items: &[At<String>],
        mut check: impl FnMut(&str) -> Checked<U>,
    ) -> Checked<Vec<U>> {
        items.iter().map(|item| self.at(item, |text| check(text))).collect()
    }

    pub fn must_pass(&self, list: &At<Vec<At<String>>>) -> Checked<Vec<String>> {
        self.at(list, |list| testing::entry_count(list.len()))?;
        self.texts(list, testing::entry)
    }

    /// The patterns of the setting `key`, in gitignore's syntax.
    pub fn scope(&self, key: &str, items: &[At<String>]) -> Checked<Scope> {
        Scope::locating_errors(key, items.iter().map(|item| item.to_string()).collect())
            .map_err(|(position, error)| self.blame(&items[position], error))
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_ref()
    }
}

impl<T: JsonSchema> JsonSchema for At<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        format!("At<{}>", T::schema_id()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

impl<T> Deref for Table<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OnlyTable<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for OnlyTable<T> {
            type Value = T;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a table")
            }

            fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(entries))
            }
        }
        deserializer.deserialize_map(OnlyTable(PhantomData)).map(Self)
    }
}
