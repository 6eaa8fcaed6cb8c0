//! Drops faded and duplicate notes, promotes those that have proved useful, and can undo all of that.

use std::collections::{HashMap, HashSet};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::note::gist;
use crate::{MAX_NOTE_CHARS, Memory, MemoryError, Note, Tier};

const HISTORY: &str = ".undo.json";
const MAX_UNDOS: usize = 10;
const LEAST_SCORE: f64 = 0.1;
/// The score at which a note becomes a fact: one use within a week, or more uses later.
const FACT_SCORE: f64 = 1.5;

/// A model's shorter text for one or more notes.
#[derive(Debug, Deserialize)]
pub struct Merge {
    pub ids: Vec<String>,
    pub text: String,
}

/// How many notes a consolidation dropped, promoted or merged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    pub duplicates: u32,
    pub faded: u32,
    pub promoted: u32,
    pub merged: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct History {
    /// When a model last consolidated the notes.
    dreamt: Option<Date>,
    /// Oldest first.
    undos: Vec<Undo>,
}

#[derive(Serialize, Deserialize)]
struct Undo {
    removed: Vec<Note>,
    /// The notes that were changed, each before and after.
    changed: Vec<(Note, Note)>,
}

impl Memory {
    /// Consolidates the notes. `merges` is `None` if no model was asked. Pinned and waiting notes are never touched.
    pub fn consolidate(&mut self, merges: Option<Vec<Merge>>) -> Result<Outcome, MemoryError> {
        let before = self.notes.clone();
        let mut history = self.history()?;
        let today = self.today;
        let mut outcome = Outcome::default();
        if let Some(merges) = merges {
            history.dreamt = Some(today);
            outcome.merged = merges.into_iter().map(|merge| self.merge(merge)).sum();
        }
        let mut seen = HashSet::new();
        self.notes = self.notes().into_iter().cloned().collect();
        self.notes.retain_mut(|note| {
            let is_first = seen.insert(gist(&note.text));
            let score = note.score_on(today);
            match note.tier {
                Tier::Pinned | Tier::Waiting => return true,
                _ if !is_first => outcome.duplicates += 1,
                _ if score < LEAST_SCORE => outcome.faded += 1,
                Tier::Note if score >= FACT_SCORE => {
                    note.set_score(score, today);
                    note.tier = Tier::Fact;
                    outcome.promoted += 1;
                    return true;
                }
                Tier::Note | Tier::Fact => return true,
            }
            false
        });
        let now: HashMap<_, _> = self.notes.iter().map(|note| (&note.id, note)).collect();
        let mut changed = Vec::new();
        let mut removed = Vec::new();
        for note in before {
            match now.get(&note.id) {
                Some(&after) if *after != note => changed.push((note, after.clone())),
                Some(_) => {}
                None => removed.push(note),
            }
        }
        if outcome != Outcome::default() {
            history.undos.push(Undo { removed, changed });
            history.undos.drain(..history.undos.len().saturating_sub(MAX_UNDOS));
        }
        if outcome != Outcome::default() || history.dreamt == Some(today) {
            self.store(&history);
        }
        Ok(outcome)
    }

    /// Undoes the last consolidation that changed anything, but keeps later changes. Returns how many notes were restored.
    pub fn undo(&mut self) -> Result<usize, MemoryError> {
        let mut history = self.history()?;
        let today = self.today;
        let Undo { mut removed, changed } =
            history.undos.pop().ok_or(MemoryError::NothingToUndo)?;
        let mut changed: HashMap<_, _> =
            changed.into_iter().map(|pair| (pair.0.id.clone(), pair)).collect();
        let ids: HashSet<_> = self.notes.iter().map(|note| note.id.clone()).collect();
        removed.retain(|note| !ids.contains(&note.id));
        // Reset a faded note's score, or the next consolidation would drop it again.
        removed
            .iter_mut()
            .filter(|note| note.score_on(today) < LEAST_SCORE)
            .for_each(|note| note.set_score(1.0, today));
        let mut count = removed.len();
        for note in &mut self.notes {
            match changed.remove(&note.id) {
                Some((earlier, after)) if *note == after => *note = earlier,
                // The note has been edited, pinned or used since. Keep that, and restore the old text as a separate note.
                Some((earlier, after)) if earlier.text != after.text => {
                    removed.push(earlier.renamed())
                }
                _ => continue,
            }
            count += 1;
        }
        self.notes.extend(removed);
        self.store(&history);
        Ok(count)
    }

    /// When a model last consolidated it.
    pub fn dreamt(&self) -> Result<Option<Date>, MemoryError> {
        Ok(self.history()?.dreamt)
    }

    /// Gives the text to the best of the notes, and removes the others. Returns how many there were, or 0 if the merge is
    /// refused.
    fn merge(&mut self, Merge { ids, text }: Merge) -> u32 {
        let parts =
            Vec::from_iter(self.notes().into_iter().filter(|note| ids.contains(&note.id)).cloned());
        let length = text.trim().chars().count();
        let room = parts.iter().map(|note| note.text.chars().count()).sum::<usize>();
        let is_free = |note: &Note| matches!(note.tier, Tier::Fact | Tier::Note);
        if parts.len() != ids.len()
            || !parts.iter().all(is_free)
            || !(1..room.min(MAX_NOTE_CHARS + 1)).contains(&length)
        {
            return 0;
        }
        let text = Note::new(&text, Tier::Note, self.today).text;
        let files: HashSet<_> = parts
            .iter()
            .flat_map(|note| &note.files)
            .filter(|file| text.contains(*file))
            .cloned()
            .collect();
        self.notes.retain(|note| !ids.contains(&note.id));
        self.notes.push(Note { text, files: files.into_iter().collect(), ..parts[0].clone() });
        parts.len() as u32
    }

    /// The undo history. A damaged one counts as empty, so that it can't stop a run from being remembered.
    fn history(&self) -> Result<History, MemoryError> {
        let text = self.folder.read(HISTORY).map_err(|cause| self.failed(cause))?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    fn store(&mut self, history: &History) {
        self.beside.insert(HISTORY.to_owned(), serde_json::to_string(history).ok());
    }
}
