//! Bounds text that came from an agent, a command or a repository, and puts figures in words.

use std::fmt;
use std::path::Path;

pub use withy_policy::cut;

/// Room for the mark of a cut, whatever number it holds.
const MARK_CHARS: usize = 48;

use serde::{Deserialize, Serialize};

/// How many names a list gives before it says "and N more".
const LISTED: usize = 10;

const MAX_NAME_CHARS: usize = 200;

/// Drops the sequences and characters that could steer a terminal or reorder a line, and keeps line breaks and tabs.
pub fn plain(text: &str) -> String {
    let is_steering =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    console::strip_ansi_codes(text)
        .chars()
        .filter(|c| matches!(c, '\n' | '\t') || !is_steering(*c))
        .collect()
}

/// As [`cut`], with a mark that says how much has gone.
pub fn keep_ends(text: String, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text;
    }
    let kept = limit.saturating_sub(MARK_CHARS) / 2 * 2;
    let mark = format!("\n[{} characters left out]\n", length - kept);
    cut(&text, kept + mark.len(), &mark)
}

/// As [`keep_ends`], with a limit of about `limit` bytes, which predict a model's tokens better than characters do.
pub fn keep_ends_in_bytes(text: String, limit: usize) -> String {
    let chars = limit.saturating_mul(text.chars().count()) / text.len().max(1);
    keep_ends(text, chars)
}

/// The last `limit` characters of a command's output.
pub fn end_of(output: &str, limit: usize) -> String {
    let output = plain(output);
    let output = output.trim();
    match output.chars().count().checked_sub(limit) {
        Some(extra @ 1..) => "…".chars().chain(output.chars().skip(extra + 1)).collect(),
        _ => output.to_owned(),
    }
}

/// A text on one line of at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let line = plain(text).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= limit {
        line
    } else {
        line.chars().take(limit - 1).chain(['…']).collect()
    }
}

/// A text's first line that has words, without the marks of a Markdown heading.
pub fn headline(text: &str, limit: usize) -> String {
    let mut lines = text.lines().map(|line| line.trim_start_matches(['#', ' ']));
    one_line(lines.find(|line| !line.trim().is_empty()).unwrap_or_default(), limit)
}

/// Marks every line as a quotation, so that nothing in it can pass for the text around it.
pub fn quote(text: &str) -> String {
    let lines = text
        .split(['\n', '\u{2028}', '\u{2029}'])
        .map(|line| format!("> {line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

/// A quotation of at most `limit` characters, its marks included.
pub fn quote_within(text: &str, limit: usize) -> String {
    cut(&quote(text), limit, "\n> [… cut …]\n> ")
}

/// The first few of some names, and how many more there are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Names {
    first: Vec<String>,
    more: usize,
}

impl Names {
    pub fn of(items: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut items = items.into_iter();
        let first = items.by_ref().take(LISTED);
        let first = first.map(|item| one_line(&item.as_ref().to_string_lossy(), MAX_NAME_CHARS));
        Self { first: first.collect(), more: items.count() }
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }
}

impl fmt::Display for Names {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.first.join(", "))?;
        if self.more > 0 { write!(formatter, " and {} more", self.more) } else { Ok(()) }
    }
}

/// Names the first few items and counts the rest.
pub fn list(items: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    Names::of(items).to_string()
}

/// Small sums get more digits, so that a cost above zero never shows as zero.
pub fn dollars(usd: f64) -> String {
    match usd {
        0.1.. | 0.0 => format!("${usd:.2}"),
        0.0001.. => format!("${usd:.4}"),
        _ => "<$0.0001".to_owned(),
    }
}

pub const BYTES_PER_TOKEN: usize = 4;

/// About how many tokens a text is.
pub fn tokens(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

/// The text as one word of a shell command, always in quotes.
pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// "1 task", "2 tasks".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_falls_between_characters_and_counts_them() {
        let text = "aé語🌿\0".repeat(30);
        for limit in 0..150 {
            let kept = keep_ends(text.clone(), limit);
            let (head, rest) = kept.split_once("\n[").unwrap();
            let (count, tail) = rest.split_once(" characters left out]\n").unwrap();
            assert!(text.starts_with(head) && text.ends_with(tail));
            assert_eq!(2 * head.chars().count() + count.parse::<usize>().unwrap(), 150);
            assert!(kept.chars().count() <= limit.max(MARK_CHARS));
        }
        assert_eq!(keep_ends(text.clone(), 150), text);
    }

    #[test]
    fn a_cut_keeps_both_ends_within_any_limit() {
        let text = format!("start {} end", "é漢🙂".repeat(100));
        for limit in 0..text.chars().count() {
            assert_eq!(cut(&text, limit, "[cut]").chars().count(), limit);
        }
        assert_eq!(cut(&text, 15, "[cut]"), "start[cut]🙂 end");
    }

    #[test]
    fn a_list_is_bounded_and_stays_on_one_line() {
        assert_eq!(list(["a\nb", "\u{1b}[2Jc"]), "a b, c");
        assert_eq!(list((0..12).map(|n| n.to_string())), "0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 2 more");
    }
}
