//! Entry points for the targets in `fuzz/`, which have text and no files.

use jiff::civil::{Date, date};

use crate::layout::Layout;
use crate::{Note, Tier, markdown};

const TODAY: Date = date(2026, 1, 1);

/// The notes of an index, in which whatever withy did not write is pinned.
pub fn read(text: &str) -> Vec<Note> {
    markdown::read(text, "", Tier::Pinned, TODAY)
}

/// The text of each file that these notes are saved in.
pub fn write(notes: &[Note]) -> Vec<String> {
    Layout::new(notes, TODAY).files().into_values().collect()
}

pub fn note(text: &str, tier: Tier) -> Note {
    Note::new(text, tier, TODAY)
}
