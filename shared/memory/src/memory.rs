//! One repository's memory, locked from when it is opened until it is dropped. Nothing is stored before `save`.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use jiff::civil::Date;

use crate::folder::{Changes, Folder, decode};
use crate::layout::{self, INDEX, Layout, TOPICS, WAITING};
use crate::note::gist;
use crate::{Note, Tier, markdown};

const MAX_PINNED_CHARS: usize = 4_000;
/// The most notes that may wait for a person. Further ones are dropped.
const MAX_WAITING: usize = 200;

pub struct Memory {
    pub(crate) folder: Folder,
    pub(crate) today: Date,
    pub(crate) notes: Vec<Note>,
    /// The files of notes, as they were read.
    stored: BTreeMap<String, String>,
    /// Other files that are to be saved with them.
    pub(crate) beside: Changes,
}

/// A note proposed by an agent whose task has landed.
pub struct Offer {
    /// A note, or the id of one that was of use.
    pub text: String,
    pub run: String,
    /// `RUN/TASK@COMMIT`.
    pub source: String,
    pub files: Vec<String>,
    pub topic: String,
    /// Whether the agent had read text from outside the repository.
    pub is_exposed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum MemoryError {
    #[error("could not use the memory in {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("there is no note `{0:.64}`")]
    Unknown(String),
    #[error("a note must have 1 to {MAX_PINNED_CHARS} characters")]
    Length,
    #[error("there is no consolidation to undo")]
    NothingToUndo,
}

impl Memory {
    /// Opens and locks the memory, waiting for any other process that has it open.
    pub fn open(path: &Path, today: Date) -> Result<Self, MemoryError> {
        let read = || {
            let folder = Folder::lock(path)?;
            let mut stored = BTreeMap::new();
            let mut notes = Vec::new();
            for name in [INDEX, WAITING].map(str::to_owned).into_iter().chain(folder.list(TOPICS)?)
            {
                let Some(text) = folder.read(&name)? else { continue };
                let topic = name
                    .strip_prefix(TOPICS)
                    .and_then(|name| name.strip_suffix(".md"))
                    .unwrap_or_default();
                notes.extend(markdown::read(
                    &text,
                    topic,
                    if name == WAITING { Tier::Waiting } else { Tier::Pinned },
                    today,
                ));
                stored.insert(name, text);
            }
            Ok(Self {
                folder,
                today,
                notes: with_unique_ids(notes),
                stored,
                beside: Changes::new(),
            })
        };
        read().map_err(|cause| MemoryError::Io { path: path.to_owned(), cause })
    }

    /// The notes that wait for a person, without reading the rest.
    pub fn waiting(path: &Path, today: Date) -> Vec<Note> {
        let text = std::fs::read(path.join(WAITING)).unwrap_or_default();
        let mut notes = markdown::read(&decode(&text), "", Tier::Waiting, today);
        notes.retain(|note| note.tier == Tier::Waiting);
        notes
    }

    pub fn save(mut self) -> Result<(), MemoryError> {
        let files = self.layout().files();
        let mut changes = std::mem::take(&mut self.beside);
        changes.extend(
            self.stored
                .keys()
                .filter(|name| !files.contains_key(*name))
                .map(|name| (name.clone(), None)),
        );
        changes.extend(
            files
                .into_iter()
                .filter(|(name, text)| self.stored.get(name) != Some(text))
                .map(|(name, text)| (name, Some(text))),
        );
        self.folder.change(&changes).map_err(|cause| self.failed(cause))
    }

    /// The notes sorted by tier, and then by score, highest first.
    pub fn notes(&self) -> Vec<&Note> {
        layout::ranked(&self.notes, self.today)
    }

    /// The notes of the index, and the list of topics that have more.
    pub fn index(&self) -> (Vec<&Note>, String) {
        let layout = self.layout();
        (layout.index.clone(), layout.topic_list())
    }

    /// The share of its limits that the index takes, from 0 to 1.
    pub fn fullness(&self) -> f64 {
        self.layout().fullness
    }

    /// Applies agents' offers. An offer can only add a note or raise one's score.
    pub fn take(&mut self, offers: impl IntoIterator<Item = Offer>) {
        let mut known: BTreeMap<_, _> = self
            .notes
            .iter()
            .enumerate()
            .flat_map(|(place, note)| [(note.id.clone(), place), (gist(&note.text), place)])
            .collect();
        let mut room = MAX_WAITING
            .saturating_sub(self.notes.iter().filter(|note| note.tier == Tier::Waiting).count());
        for Offer { text, run, source, files, topic, is_exposed } in offers {
            let tier = if is_exposed { Tier::Waiting } else { Tier::Note };
            let note = Note { source, files, ..Note::new(&text, tier, self.today) }.about(&topic);
            match known.get(&gist(&note.text)).or(known.get(&note.id)) {
                Some(_) if is_exposed => {}
                Some(&place) => self.notes[place].serve(&run, self.today),
                None if crate::is_id(&text) || is_exposed && room == 0 => {}
                None => {
                    room -= usize::from(is_exposed);
                    known.insert(gist(&note.text), self.notes.len());
                    self.notes.push(note);
                }
            }
        }
    }

    /// Pins the note with this id, or else a new one with this text.
    pub fn pin(&mut self, id_or_text: &str) -> Result<Note, MemoryError> {
        if !(1..=MAX_PINNED_CHARS).contains(&id_or_text.trim().chars().count()) {
            return Err(MemoryError::Length);
        }
        let new = Note::new(id_or_text, Tier::Pinned, self.today);
        let known = match crate::is_id(id_or_text) {
            true => Some(self.place(id_or_text)?),
            false => self.notes.iter().position(|note| gist(&note.text) == gist(&new.text)),
        };
        let note = match known {
            Some(place) => self.notes.remove(place),
            None if self.place(&new.id).is_ok() => new.renamed(),
            None => new,
        };
        // Insert it first, so that the latest pin gets a place even in a full index.
        let id = self.notes.insert_mut(0, Note { is_filed: false, ..note }).id.clone();
        self.move_to(&id, Tier::Pinned)
    }

    /// Turns a waiting note into an ordinary note, or a pinned one into a fact.
    pub fn keep(&mut self, id: &str) -> Result<Note, MemoryError> {
        let tier = match self.notes[self.place(id)?].tier {
            Tier::Pinned | Tier::Fact => Tier::Fact,
            Tier::Note | Tier::Waiting => Tier::Note,
        };
        self.move_to(id, tier)
    }

    pub fn forget(&mut self, id: &str) -> Result<Note, MemoryError> {
        Ok(self.notes.remove(self.place(id)?))
    }

    /// Every file that a note names, plus the words in people's own notes that look like paths.
    pub fn files(&self) -> HashSet<String> {
        let own = self
            .notes
            .iter()
            .filter(|note| note.source.is_empty())
            .flat_map(|note| Note::paths_in(&note.text));
        self.notes
            .iter()
            .flat_map(|note| note.files.iter().cloned())
            .chain(own.map(str::to_owned))
            .collect()
    }

    /// Marks the notes that name a missing file as stale. `present` are those of [`Self::files`] that the repository has.
    pub fn mark_stale(&mut self, present: &HashSet<String>) {
        for note in &mut self.notes {
            note.files.retain(|file| note.text.contains(file));
            if note.source.is_empty() && note.files.is_empty() {
                note.files = Note::paths_in(&note.text)
                    .filter(|path| present.contains(*path))
                    .map(str::to_owned)
                    .collect();
            }
            let is_stale = !note.files.iter().all(|file| present.contains(file));
            if is_stale != note.is_stale {
                // A stale note's score decays at a different rate, so record today's score before the rate changes.
                note.set_score(note.score_on(self.today), self.today);
                note.is_stale = is_stale;
            }
        }
    }

    pub(crate) fn failed(&self, cause: io::Error) -> MemoryError {
        MemoryError::Io { path: self.folder.path.clone(), cause }
    }

    fn move_to(&mut self, id: &str, tier: Tier) -> Result<Note, MemoryError> {
        let place = self.place(id)?;
        let today = self.today;
        let note = &mut self.notes[place];
        note.set_score(note.score_on(today).max(1.0), today);
        note.tier = tier;
        Ok(note.clone())
    }

    fn place(&self, id: &str) -> Result<usize, MemoryError> {
        self.notes
            .iter()
            .position(|note| note.id == id)
            .ok_or_else(|| MemoryError::Unknown(id.to_owned()))
    }

    fn layout(&self) -> Layout<'_> {
        Layout::new(&self.notes, self.today)
    }
}

/// Resolves duplicate ids. A line that was copied and then edited gets a new id, and an exact copy is dropped.
fn with_unique_ids(notes: Vec<Note>) -> Vec<Note> {
    let mut ids = HashSet::new();
    let mut gists = HashSet::new();
    let unique = notes.into_iter().filter_map(|note| {
        let is_new_text = gists.insert(gist(&note.text));
        if ids.insert(note.id.clone()) {
            return Some(note);
        }
        is_new_text.then(|| note.renamed())
    });
    unique.collect()
}
