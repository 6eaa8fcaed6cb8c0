//! Works out which program a word with variables in it names, as far as the text itself tells.

use std::collections::HashMap;

use super::word::Word;

const MAX_VALUE_BYTES: usize = 256;

pub(super) struct Variables {
    /// How often each name appears other than in an expansion. Any such appearance may set the variable.
    mentions: HashMap<String, usize>,
    /// The latest literal value, and whether it is the only one that the variable can have.
    values: HashMap<String, (String, bool)>,
}

impl Variables {
    pub(super) fn of(text: &str) -> Variables {
        let mut mentions = HashMap::new();
        let text = text.replace("${", "$").replace('$', " $");
        for name in text.split(|c| !is_in_name(c) && c != '$') {
            *mentions.entry(name.to_owned()).or_default() += 1;
        }
        Variables { mentions, values: HashMap::new() }
    }

    pub(super) fn assign(&mut self, word: &Word, always_runs: bool) {
        let (Some(name), Some((left, value))) = (word.variable(), word.text.split_once('=')) else {
            return;
        };
        if word.is_computed || left != name || value.len() > MAX_VALUE_BYTES {
            self.values.remove(name);
        } else {
            let is_certain = always_runs
                && self.mentions.get(name) == Some(&1)
                && !self.mentions.contains_key("IFS");
            self.values.insert(name.to_owned(), (value.to_owned(), is_certain));
        }
    }

    /// The words that the shell puts in its place, and whether that is certain.
    pub(super) fn expand(&self, word: &Word) -> Option<(Vec<Word>, bool)> {
        if !word.is_computed || word.source.contains(['\'', '\\']) {
            return None;
        }
        let mut text = String::new();
        let mut rest = word.text.as_str();
        let mut is_certain = true;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, after) = split_name(after)?;
            let (value, is_only) = self.values.get(name)?;
            text.extend([before, value]);
            rest = after;
            is_certain = is_certain && *is_only;
        }
        text.push_str(rest);
        let is_quoted = word.source.contains('"');
        let is_plain = text.chars().all(|c| is_in_path(c) || (c == ' ' && !is_quoted));
        is_plain.then(|| (text.split_whitespace().map(Word::new).collect(), is_certain))
    }

    /// Whether only its folder is computed, as in `$HOME/bin/x`.
    pub(super) fn leaves_base_name(&self, word: &Word) -> bool {
        let Some((name, rest)) = word.text.strip_prefix('$').and_then(split_name) else {
            return false;
        };
        // Outside quotes, a value with a space in it would put another program first.
        let is_one_word = word.source.starts_with("\"$") || !self.mentions.contains_key(name);
        is_one_word && rest.starts_with('/') && rest.chars().all(is_in_path)
    }
}

/// Takes `NAME` or `{NAME}` off the text that follows a `$`.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len())),
    };
    let starts_well = name.starts_with(|c: char| !c.is_ascii_digit());
    (starts_well && name.chars().all(is_in_name)).then_some((name, rest))
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_in_path(c: char) -> bool {
    c.is_alphanumeric() || "/._-+@".contains(c)
}
