//! Explains why serde rejected a file, by finding where the file departs from the schema.
//!
//! serde's own error is worded in Rust's terms, and can suggest neither the nearest key nor where a key belongs.

use std::ops::Range;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use withy_run::PlanError;
use withy_run::error::{nearest, quote};

use super::{FileKeys, schema};
use crate::file::Source;

const PLAN_ONLY: [&str; 2] = ["goal", "task"];
const CONFIG_ONLY: [&str; 5] = ["forges", "loop", "notify", "health_every", "memory_model"];
/// The keys that describe a repository's own work, and so don't belong in a server's config.
const NOT_A_SERVERS: [&str; 15] = [
    "agent",
    "agents",
    "check",
    "check_retries",
    "fallback",
    "fix",
    "merge",
    "models",
    "review",
    "setup",
    "shell",
    "supervisor_model",
    "tools",
    "worker",
    "worktree",
];
/// People paste keys into these tables, so no line of them is shown.
const MAY_HOLD_KEYS: [&str; 3] = ["forges", "providers", "search"];

/// A kind of file.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plan,
    Config,
    /// The config of a team's server.
    Server,
    /// The supervisor's plan.
    Draft,
}

impl Kind {
    /// Where a top-level key must go, if it is for another kind of file.
    pub(super) fn other_file(self, key: &str) -> Option<&'static str> {
        match self {
            Self::Plan if CONFIG_ONLY.contains(&key) => Some("a config file"),
            Self::Config | Self::Server if PLAN_ONLY.contains(&key) => Some("a plan file"),
            Self::Server if NOT_A_SERVERS.contains(&key) => {
                Some("the repository's .withy/config.toml")
            }
            _ => None,
        }
    }

    fn top_level(self) -> &'static str {
        match self {
            Self::Plan => "at the top level of a plan",
            Self::Config => "at the top level of a config file",
            Self::Server => "in a server's config",
            Self::Draft => "at the top level of the supervisor's plan",
        }
    }
}

/// Finds the first key or value of `root` that does not fit `schema`. `refused` is the value that serde stopped at.
pub(super) fn find(
    source: &Source,
    kind: Kind,
    root: &DeTable<'_>,
    schema: &Value,
    refused: Option<Range<usize>>,
) -> Option<PlanError> {
    let search = Search { source, kind, refused, all: schema::of::<FileKeys>() };
    search.table(root, schema, "").err()
}

struct Search<'a> {
    source: &'a Source,
    kind: Kind,
    refused: Option<Range<usize>>,
    /// The full schema of users' files, used to find where a misplaced key belongs.
    all: Value,
}

/// Whether a value is its key's own, an item of a list, or an entry of a map.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Alone,
    InList,
    /// Under a name that the user chose.
    ByName,
}

impl Search<'_> {
    /// Checks a table. `path` is the dotted keys that lead to it, without the names that the user chose.
    fn table(&self, entries: &DeTable<'_>, schema: &Value, path: &str) -> Result<(), PlanError> {
        let mut entries = Vec::from_iter(entries);
        entries.sort_by_key(|(key, _)| key.span().start);
        for (written, value) in entries {
            let key: &str = written.get_ref();
            if schema["additionalProperties"].is_object() {
                self.value(value, &schema["additionalProperties"], path, Held::ByName)?;
            } else if self.keys(schema, path).contains(&key) {
                let path = if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
                self.value(value, &schema["properties"][key], &path, Held::Alone)?;
            } else {
                return Err(self.blame(written.span(), path, self.stray(key, schema, path)));
            }
        }
        Ok(())
    }

    fn value(
        &self,
        value: &Spanned<DeValue<'_>>,
        schema: &Value,
        path: &str,
        held: Held,
    ) -> Result<(), PlanError> {
        let key = last_key(path);
        let takes = |kind: &str| types(schema).any(|it| it == kind);
        let is_refused = self.refused == Some(value.span());
        let error = match value.get_ref() {
            DeValue::Table(entries) if takes("object") => return self.table(entries, schema, path),
            DeValue::Array(items) if takes("array") => {
                let item = |item| self.value(item, &schema["items"], path, Held::InList);
                return items.iter().try_for_each(item);
            }
            DeValue::String(text) if is_refused && schema["enum"].is_array() => {
                let choices = schema["enum"].as_array().into_iter().flatten().map(Value::to_string);
                let remedy = format!("write {}", Vec::from_iter(choices).join(" or "));
                PlanError::new(format!("`{key}` cannot be {}", quote(text)), remedy)
            }
            DeValue::String(_) if takes("string") => return Ok(()),
            DeValue::Boolean(_) if takes("boolean") => return Ok(()),
            number
                if number.is_integer() && takes("integer")
                    || is_number(number) && takes("number") =>
            {
                if !is_refused {
                    return Ok(());
                }
                PlanError::new(format!("`{key}` is out of range"), "give a smaller number")
            }
            found => mistyped(found, schema, path, held),
        };
        Err(self.blame(value.span(), path, error))
    }

    /// The error for a key that this table does not have.
    fn stray(&self, key: &str, schema: &Value, path: &str) -> PlanError {
        let here = match schema["title"].as_str() {
            _ if path.is_empty() => self.kind.top_level().to_owned(),
            Some(title) => format!("in {title}"),
            None => format!("in `{}`", last_key(path)),
        };
        if self.kind == Kind::Draft {
            if self.is_in(&["", "/properties/task/items", "/properties/limits"], key) {
                return PlanError::new(
                    format!("the supervisor's plan can't set `{key}` here"),
                    "leave it out: commands, checks, models, permissions and limits come from the user's own files",
                );
            }
        } else if let Some(remedy) = self.proper_place(key, path) {
            return PlanError::new(format!("`{key}` does not belong {here}"), remedy);
        }
        let known = self.keys(schema, path);
        let remedy = match nearest(key, known.iter().copied()) {
            _ if MAY_HOLD_KEYS.contains(&path)
                && (key.contains("key") || key.contains("token")) =>
            {
                "put the key in an environment variable, and give its name as `key_env`".to_owned()
            }
            Some("task") => "did you mean `[[task]]`?".to_owned(),
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the keys here are `{}`", known.join("`, `")),
        };
        PlanError::new(format!("unknown key {} {here}", quote(key)), remedy)
    }

    fn proper_place(&self, key: &str, path: &str) -> Option<String> {
        let is_tasks = self.is_in(&["/properties/task/items"], key);
        let other_file =
            self.kind.other_file(if is_tasks && !self.is_in(&[""], key) { "task" } else { key });
        Some(match (path, other_file) {
            // A task's `writes` and the sandbox's `write` are easily confused, so treat this as a typo, not a misplaced key.
            ("task" | "sandbox", _) if key.starts_with("write") => return None,
            ("", Some(file)) => format!("move it to {file}"),
            _ if path.starts_with("hooks.") && key == "hooks" => {
                "give `command` right here, with no list around it".to_owned()
            }
            _ if self.is_in(&[""], key) => {
                "it is a top-level key, and TOML gives each key to the header above it: \
                 move it above the first `[[task]]` or other header"
                    .to_owned()
            }
            ("task", _) if self.is_in(&["/properties/task/items/properties/limits"], key) => {
                format!("write `limits = {{ {key} = ... }}` in the task")
            }
            _ if is_tasks => "move it under a `[[task]]` line".to_owned(),
            _ => {
                let mut groups = self.all["properties"].as_object()?.iter();
                let header = groups.find_map(|(name, group)| {
                    let named = &group["additionalProperties"]["properties"];
                    let own = group["properties"].get(key).map(|_| format!("[{name}]"));
                    own.or_else(|| named.get(key).map(|_| named_header(name)))
                })?;
                format!("move it under a `{header}` line")
            }
        })
    }

    /// The keys of the table at `path`.
    fn keys<'s>(&self, schema: &'s Value, path: &str) -> Vec<&'s str> {
        let keys = schema["properties"].as_object().into_iter().flatten().map(|(key, _)| &**key);
        keys.filter(|key| !path.is_empty() || self.kind.other_file(key).is_none()).collect()
    }

    /// Whether one of the tables of users' files at these JSON pointers has `key`.
    fn is_in(&self, tables: &[&str], key: &str) -> bool {
        let mut tables = tables.iter().filter_map(|table| self.all.pointer(table));
        tables.any(|table| table["properties"].get(key).is_some())
    }

    fn blame(&self, span: Range<usize>, path: &str, error: PlanError) -> PlanError {
        let error = self.source.blame_span(span, error);
        match MAY_HOLD_KEYS.iter().any(|table| path.starts_with(table)) {
            true => error.without_text(),
            false => error,
        }
    }
}

fn mistyped(found: &DeValue<'_>, schema: &Value, path: &str, held: Held) -> PlanError {
    let key = last_key(path);
    let by_name = &schema["additionalProperties"];
    let (wanted, remedy) = match types(schema).next().unwrap_or_default() {
        "boolean" => ("true or false", "write the word without quotes".to_owned()),
        "integer" => ("a whole number", "write digits alone, without quotes".to_owned()),
        "number" => ("a decimal number", "write it like 20 or 0.50, without quotes".to_owned()),
        "array" if schema["items"]["type"] == "object" => {
            ("a list of tables", format!("start each one with `[[{path}]]`, in double brackets"))
        }
        "array" => ("a list", format!("write it in brackets: `{key} = [\"...\"]`")),
        "object" if held == Held::ByName || by_name["type"] == "object" => {
            ("a table", format!("write the keys of each one under `{}`", named_header(key)))
        }
        "object" if by_name.is_object() => {
            ("a table", format!("write it in braces: `{key} = {{ \"...\" = \"...\" }}`"))
        }
        "object" if held == Held::InList => {
            ("a table", format!("write its keys under `[[{path}]]`, or in braces"))
        }
        "object" => ("a table", format!("write its keys under `[{path}]`, or in braces")),
        _ if held == Held::ByName && found.is_table() => {
            ("text", "put a key that has a dot in quotes".to_owned())
        }
        _ => match schema["title"].as_str() {
            Some(title) => (title, format!("write it like {}", schema["examples"][0])),
            None => ("text", "write it as text in quotes".to_owned()),
        },
    };
    let found = match found {
        DeValue::String(_) => "text",
        DeValue::Integer(_) => "a number",
        DeValue::Float(_) => "a decimal number",
        DeValue::Boolean(_) => "true or false",
        DeValue::Datetime(_) => "a date or a time of day",
        DeValue::Array(_) => "a list",
        DeValue::Table(_) => "a table",
    };
    let each = if held == Held::Alone { "" } else { "each item of " };
    PlanError::new(format!("{each}`{key}` must be {wanted}, not {found}"), remedy)
}

fn types(schema: &Value) -> impl Iterator<Item = &str> {
    let types = &schema["type"];
    types.as_array().into_iter().flatten().chain([types]).filter_map(Value::as_str)
}

fn is_number(value: &DeValue<'_>) -> bool {
    value.is_integer() || value.is_float()
}

fn last_key(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

fn named_header(key: &str) -> String {
    format!("[{key}.{}]", if key == "prices" { "\"PROVIDER/ID\"" } else { "NAME" })
}
