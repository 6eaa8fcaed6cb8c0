//! Takes credentials out of settings.

use toml::{Table, Value};

const SECRET_WORDS: &[&str] = &[
    "apikey",
    "auth",
    "credentials",
    "key",
    "pass",
    "passwd",
    "password",
    "secret",
    "ticket",
    "token",
];

pub(super) fn is_secret_name(name: &str) -> bool {
    let is_secret = |word: &str| SECRET_WORDS.iter().any(|it| word.eq_ignore_ascii_case(it));
    name.split(['_', '-']).any(is_secret)
}

/// Removes the user, the password and the query from every address in `text`.
pub(super) fn without_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part.split(['/', ' ', '\t', '\n']).next().unwrap_or_default();
        let rest = match authority.rsplit_once('@') {
            // Every SSH address of a git host has this user.
            None | Some(("git", _)) => part,
            Some((user, _)) => part.get(user.len() + 1..).unwrap_or_default(),
        };
        clean.push_str("://");
        match rest.split_once('?') {
            Some((address, query)) => {
                clean.push_str(address);
                clean.push_str(query.trim_start_matches(|it| !" \t\n,|".contains(it)));
            }
            None => clean.push_str(rest),
        }
    }
    clean
}

/// Removes every value with a secret's name, and the credentials of every address.
pub(super) fn scrub(table: &mut Table) {
    table.retain(|key, value| {
        // A table with a secret-like name is a registry or a crate, so it stays, unless it is a variable's `{ value = .. }`.
        !is_secret_name(key) || value.as_table().is_some_and(|it| !it.contains_key("value"))
    });
    table.iter_mut().for_each(|(_, value)| scrub_value(value));
}

fn scrub_value(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_credentials(text),
        Value::Array(values) => values.iter_mut().for_each(scrub_value),
        Value::Table(table) => scrub(table),
        _ => {}
    }
}
