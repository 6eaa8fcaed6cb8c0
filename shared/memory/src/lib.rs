//! What runs have learned about one repository, as Markdown that a person can read and edit.
//!
//! It knows nothing of runs, rules or models, and reads no clock. A note is text and a score: nothing in one can do
//! anything (`a_planted_instruction_in_a_note_changes_no_permission`).

mod archive;
mod consolidate;
mod folder;
#[cfg(fuzzing)]
pub mod fuzz;
mod layout;
mod markdown;
mod memory;
mod note;
mod search;
#[cfg(test)]
mod tests;

pub use consolidate::{Merge, Outcome};
pub use layout::{INDEX_BYTES, INDEX_LINES};
pub use memory::{Memory, MemoryError, Offer};
pub use note::{MAX_NOTE_CHARS, Note, Tier, is_id};
