//! Finds what the model probably meant when its text is not in the file.

use std::{cmp::Reverse, fmt};

use memchr::memmem;

use super::source::Source;
use crate::text;

const SHOWN_LINES: usize = 40;
const SHOWN_CHARS: usize = 500;
/// These bound the search for similar text, which is slow.
const COMPARED_LINES: usize = 20_000;
const COMPARED_CHARS: usize = 120;
const ANCHORS: usize = 3;
/// Text that is less alike than this would only mislead.
const LIKENESS: f64 = 0.4;

/// The text in each case is numbered lines, as Read shows them.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Nearest {
    SameButForWhitespace(String),
    Similar(String),
    Nothing,
}

impl fmt::Display for Nearest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = match self {
            Nearest::Nothing => {
                return f.write_str("Nothing in the file is like it: Read it again.");
            }
            Nearest::Similar(lines) => lines,
            Nearest::SameButForWhitespace(lines) => {
                f.write_str("Only whitespace differs: copy the tabs and spaces exactly. ")?;
                lines
            }
        };
        if lines.contains(char::REPLACEMENT_CHARACTER) {
            f.write_str("Bytes that are not UTF-8 show as \u{FFFD}: match the text beside them. ")?;
        }
        write!(f, "The nearest text, after each line's number and one tab:\n{lines}")
    }
}

pub(super) fn find(source: &Source, wanted: &str) -> Nearest {
    if let Some((first, last)) = ignoring_whitespace(source, wanted) {
        return Nearest::SameButForWhitespace(show(source, first, last - first + 1));
    }
    let wanted: Vec<_> = wanted.lines().collect();
    most_similar(source, &wanted)
        .map_or(Nearest::Nothing, |first| Nearest::Similar(show(source, first, wanted.len())))
}

/// The first and last line of a match.
fn ignoring_whitespace(source: &Source, wanted: &str) -> Option<(usize, usize)> {
    let solid = |bytes: &[u8]| -> Vec<u8> {
        bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
    };
    let wanted = solid(wanted.as_bytes());
    let start = memmem::find(&solid(&source.plain), &wanted)?;
    let line_of = |nth| {
        let mut positions =
            (0..source.plain.len()).filter(|&at| !source.plain[at].is_ascii_whitespace());
        positions.nth(nth).map(|at| source.line_at(at))
    };
    Some((line_of(start)?, line_of(start + wanted.len().checked_sub(1)?)?))
}

/// The line from which the file looks most like `wanted`, judged by the longest wanted lines.
fn most_similar(source: &Source, wanted: &[&str]) -> Option<usize> {
    let short = |line: &[u8]| text::line(line.trim_ascii(), COMPARED_CHARS);
    let mut anchors: Vec<_> =
        wanted.iter().map(|line| short(line.as_bytes())).enumerate().collect();
    anchors.retain(|(_, anchor)| !anchor.is_empty());
    anchors.sort_by_key(|(_, anchor)| Reverse(anchor.len()));
    anchors.truncate(ANCHORS);
    let lines: Vec<_> = source.lines().take(COMPARED_LINES).map(short).collect();
    let likeness = |first: usize| {
        let pairs =
            anchors.iter().filter_map(|(index, anchor)| Some((anchor, lines.get(first + index)?)));
        pairs.map(|(anchor, line)| strsim::sorensen_dice(anchor, line)).sum::<f64>()
            / anchors.len() as f64
    };
    let scores = (0..lines.len()).map(|first| (first, likeness(first)));
    let best = scores.filter(|&(_, score)| score >= LIKENESS).min_by(|a, b| b.1.total_cmp(&a.1));
    best.map(|(first, _)| first)
}

fn show(source: &Source, first: usize, count: usize) -> String {
    let lines = source.lines().enumerate().skip(first).take(count.min(SHOWN_LINES));
    let numbered = |(index, line)| format!("{}\t{}", index + 1, text::line(line, SHOWN_CHARS));
    lines.map(numbered).collect::<Vec<_>>().join("\n")
}
