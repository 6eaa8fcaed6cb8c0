//! Typed reading of TOML tables. Every error shows the line that it is about.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::Section;
use super::source::{Place, Source};
use crate::{PlanError, Scope, limits};

/// A table that has no unknown key.
pub(super) struct Table<'a> {
    source: &'a Arc<Source>,
    entries: &'a DeTable<'a>,
    header: Range<usize>,
}

/// The value of a key, or one item of its list.
pub(super) struct Value<'a> {
    source: &'a Arc<Source>,
    key: &'static str,
    is_item: bool,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Table<'a> {
    pub fn open(
        source: &'a Arc<Source>,
        entries: &'a DeTable<'a>,
        header: Range<usize>,
        section: Section,
    ) -> Result<Self, PlanError> {
        match entries
            .keys()
            .filter(|key| !section.has(key.get_ref()))
            .min_by_key(|key| key.span().start)
        {
            Some(key) => Err(source.blame(key.span(), section.refuse(key.get_ref()))),
            None => Ok(Self { source, entries, header }),
        }
    }

    pub fn get(&self, key: &'static str) -> Option<Value<'a>> {
        self.entries.get(key).map(|value| Value { source: self.source, key, is_item: false, value })
    }

    /// Overwrites `setting` if the table has `key`.
    pub fn set<T>(
        &self,
        key: &'static str,
        setting: &mut T,
        read: impl FnOnce(&Value<'a>) -> Result<T, PlanError>,
    ) -> Result<(), PlanError> {
        if let Some(value) = self.get(key) {
            *setting = read(&value)?;
        }
        Ok(())
    }

    /// The table `key`, if there is one.
    pub fn group(&self, key: &'static str, section: Section) -> Result<Option<Self>, PlanError> {
        self.get(key).map(|value| value.table(section)).transpose()
    }

    /// Its keys, each with its value as that is written.
    pub fn lines(&self) -> String {
        let line = |(key, value): (&Spanned<_>, &Spanned<_>)| {
            format!(
                "{} = {}",
                key.get_ref(),
                self.source.text.get(value.span()).unwrap_or_default()
            )
        };
        Vec::from_iter(self.entries.iter().map(line)).join("\n")
    }

    pub fn file(&self) -> &Path {
        &self.source.path
    }

    /// Makes `error` show the table's header.
    pub fn blame(&self, error: PlanError) -> PlanError {
        self.source.blame(self.header.clone(), error)
    }
}

impl<'a> Value<'a> {
    pub fn text<T>(
        &self,
        check: impl FnOnce(&str) -> Result<T, PlanError>,
    ) -> Result<T, PlanError> {
        let text = self
            .value
            .get_ref()
            .as_str()
            .ok_or_else(|| self.mistyped("text", "write it as text in quotes"))?;
        check(text).map_err(|error| self.blame(error))
    }

    pub fn integer<T>(
        &self,
        check: impl FnOnce(i64) -> Result<T, PlanError>,
    ) -> Result<T, PlanError> {
        let integer = self.value.get_ref().as_integer();
        let integer = integer
            .ok_or_else(|| self.mistyped("a whole number", "write digits alone, without quotes"))?;
        // A number too long for 64 bits is outside every key's range, and `check` says what the range is.
        let number = i64::from_str_radix(integer.as_str(), integer.radix()).unwrap_or(i64::MAX);
        check(number).map_err(|error| self.blame(error))
    }

    pub fn boolean(&self) -> Result<bool, PlanError> {
        let boolean = self.value.get_ref().as_bool();
        boolean.ok_or_else(|| self.mistyped("true or false", "write the word without quotes"))
    }

    pub fn is_text(&self) -> bool {
        self.value.get_ref().is_str()
    }

    /// A whole or a decimal number.
    pub fn number<T>(
        &self,
        check: impl FnOnce(f64) -> Result<T, PlanError>,
    ) -> Result<T, PlanError> {
        let number = match self.value.get_ref() {
            DeValue::Integer(number) if number.radix() == 10 => number.as_str().parse(),
            DeValue::Float(number) => number.as_str().parse(),
            _ => {
                return Err(
                    self.mistyped("a decimal number", "write it like 20 or 0.50, without quotes")
                );
            }
        };
        // Not a number is outside every key's range, and `check` says what the range is.
        check(number.unwrap_or(f64::NAN)).map_err(|error| self.blame(error))
    }

    pub fn duration<T>(
        &self,
        check: impl FnOnce(Duration) -> Result<T, PlanError>,
    ) -> Result<T, PlanError> {
        let text = match self.value.get_ref() {
            DeValue::String(text) => text,
            DeValue::Integer(number) => number.as_str(),
            DeValue::Float(number) => number.as_str(),
            _ => return Err(self.mistyped("a duration", "write it like \"30m\"")),
        };
        limits::duration(text).and_then(check).map_err(|error| self.blame(error))
    }

    pub fn items(&self) -> Result<Vec<Self>, PlanError> {
        let Some(items) = self.value.get_ref().as_array() else {
            return Err(self
                .mistyped("a list", &format!("write it in brackets: `{} = [\"...\"]`", self.key)));
        };
        Ok(items.iter().map(|value| Self { is_item: true, value, ..*self }).collect())
    }

    /// A list of patterns in gitignore's syntax.
    pub fn scope(&self) -> Result<Scope, PlanError> {
        let items = self.items()?;
        let patterns = items.iter().map(|item| item.text(|text| Ok(text.to_owned())));
        Scope::locating_errors(self.key, patterns.collect::<Result<_, _>>()?)
            .map_err(|(position, error)| items[position].blame(error))
    }

    /// The entries of a table whose keys are the user's to choose.
    pub fn entries(&self) -> Result<Vec<(&'a str, Self)>, PlanError> {
        let Some(entries) = self.value.get_ref().as_table() else {
            let remedy = format!("write it in braces: `{} = {{ \"...\" = \"...\" }}`", self.key);
            return Err(self.mistyped("a table", &remedy));
        };
        let mut found = Vec::new();
        for (name, value) in entries {
            let item = Self { is_item: true, value, ..*self };
            if value.get_ref().is_table() {
                return Err(item.mistyped("text", "put a key that has a dot in quotes"));
            }
            found.push((name.get_ref().as_ref(), item));
        }
        Ok(found)
    }

    /// The tables under headers such as `header`, by the names that the user chose.
    pub fn named_tables(&self, header: &str) -> Result<Vec<(&'a str, Self)>, PlanError> {
        let remedy = format!("write the keys of each one under `{header}`");
        let entries = self.value.get_ref().as_table();
        let mut found = Vec::new();
        for (name, value) in entries.ok_or_else(|| self.mistyped("a table", &remedy))? {
            let item = Self { is_item: true, value, ..*self };
            if !value.get_ref().is_table() {
                return Err(item.mistyped("a table", &remedy));
            }
            found.push((name.get_ref().as_ref(), item));
        }
        Ok(found)
    }

    pub fn table(&self, section: Section) -> Result<Table<'a>, PlanError> {
        let Some(entries) = self.value.get_ref().as_table() else {
            let header =
                if self.is_item { format!("[[{}]]", self.key) } else { format!("[{}]", self.key) };
            return Err(
                self.mistyped("a table", &format!("write its keys under `{header}`, or in braces"))
            );
        };
        Table::open(self.source, entries, self.value.span(), section)
    }

    /// The items of `[[key]]`, each still to be opened with [`Value::table`].
    pub fn tables(&self) -> Result<Vec<Self>, PlanError> {
        self.tables_under(self.key)
    }

    /// As `tables`, where their header is `[[header]]`.
    pub fn tables_under(&self, header: &str) -> Result<Vec<Self>, PlanError> {
        if !self.value.get_ref().is_array() {
            let remedy = format!("start each one with `[[{header}]]`, in double brackets");
            return Err(self.mistyped("a list of tables", &remedy));
        }
        self.items()
    }

    pub fn place(&self) -> Place {
        Place::File { source: Arc::clone(self.source), span: self.value.span() }
    }

    /// Makes `error` show this value.
    pub fn blame(&self, error: PlanError) -> PlanError {
        self.source.blame(self.value.span(), error)
    }

    fn mistyped(&self, wanted: &str, remedy: &str) -> PlanError {
        let found = match self.value.get_ref() {
            DeValue::String(_) => "text",
            DeValue::Integer(_) => "a number",
            DeValue::Float(_) => "a decimal number",
            DeValue::Boolean(_) => "true or false",
            DeValue::Datetime(_) => "a date or a time of day",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        let each = if self.is_item { "each item of " } else { "" };
        self.blame(PlanError::new(
            format!("{each}`{}` must be {wanted}, not {found}", self.key),
            remedy,
        ))
    }
}
