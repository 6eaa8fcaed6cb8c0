//! Makes the replacement, on bytes, whatever line endings either side has.

use std::time::{Duration, Instant};

use memchr::memmem;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::{EditError, FILE_BYTES, nearest, source::Source};

/// The diff's time limit. Past it the diff is less exact, which matters only in files with mixed line endings.
const DIFF_TIME: Duration = Duration::from_secs(1);
const PLACES_NAMED: usize = 10;

/// Both texts have LF for every ending.
pub(super) struct Replacement {
    old: String,
    new: String,
}

pub(super) struct Edited {
    pub(super) content: Vec<u8>,
    pub(super) places: String,
}

impl Replacement {
    pub(super) fn new(old: &str, new: &str) -> Result<Replacement, EditError> {
        let old = old.replace("\r\n", "\n");
        let new = new.replace("\r\n", "\n");
        if old.is_empty() {
            return Err(EditError::Empty);
        }
        if old == new {
            return Err(EditError::Identical);
        }
        Ok(Replacement { old, new })
    }

    pub(super) fn once(&self, content: &[u8]) -> Result<Edited, EditError> {
        let source = Source::new(content);
        let mut matches = self.matches(&source)?;
        // Overlapping matches are ambiguous too, and `find_iter` skips them.
        if let [only] = matches[..] {
            let next = memmem::find(&source.plain[only + 1..], self.old.as_bytes());
            matches.extend(next.map(|at| only + 1 + at));
        }
        if matches.len() > 1 {
            return Err(EditError::NotUnique(places(&source, &matches)));
        }
        self.splice(&source, &matches)
    }

    pub(super) fn everywhere(&self, content: &[u8]) -> Result<Edited, EditError> {
        let source = Source::new(content);
        self.splice(&source, &self.matches(&source)?)
    }

    fn matches(&self, source: &Source) -> Result<Vec<usize>, EditError> {
        let matches: Vec<_> = memmem::find_iter(&source.plain, &self.old).collect();
        if matches.is_empty() {
            return Err(EditError::NotFound(nearest::find(source, &self.old)));
        }
        Ok(matches)
    }

    fn splice(&self, source: &Source, matches: &[usize]) -> Result<Edited, EditError> {
        let new_lines: Vec<_> = self.new.split('\n').collect();
        let origins = origins(&self.old.split('\n').collect::<Vec<_>>(), &new_lines);
        let mut content = Vec::new();
        let mut done = 0;
        for &at in matches {
            content.extend(source.original(done, at));
            let first_line = source.line_at(at);
            for (index, (line, origin)) in new_lines.iter().zip(&origins).enumerate() {
                content.extend(line.as_bytes());
                if index + 1 < new_lines.len() {
                    content.extend(source.ending(first_line + origin));
                }
            }
            done = at + self.old.len();
            if content.len() + (source.plain.len() - done) > FILE_BYTES {
                return Err(EditError::TooLarge);
            }
        }
        content.extend(source.original(done, source.plain.len()));
        Ok(Edited { content, places: places(source, matches) })
    }
}

/// For each new line, the old line whose ending it takes: itself if it was only quoted for context,
/// the line that it replaces, or else the line before it.
fn origins(old: &[&str], new: &[&str]) -> Vec<usize> {
    let deadline = Some(Instant::now() + DIFF_TIME);
    let mut origins = Vec::with_capacity(new.len());
    let mut start = 0_usize;
    for step in capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline) {
        let (tag, old_lines, new_lines) = step.as_tag_tuple();
        origins.extend((0..new_lines.len()).map(|index| match tag {
            DiffTag::Insert => start.saturating_sub(1),
            _ => start + index.min(old_lines.len().saturating_sub(1)),
        }));
        start += old_lines.len();
    }
    origins
}

fn places(source: &Source, matches: &[usize]) -> String {
    let number = |&at: &usize| (source.line_at(at) + 1).to_string();
    let lines = matches.iter().take(PLACES_NAMED).map(number).collect::<Vec<_>>().join(", ");
    match matches.len() {
        1 => format!("line {lines}"),
        count @ ..=PLACES_NAMED => format!("{count} places (lines {lines})"),
        count => format!("{count} places (lines {lines} and more)"),
    }
}
