//! Which file each note is in. The best are in the index, and the rest under their topics.

use std::collections::BTreeMap;

use jiff::civil::Date;

use crate::markdown::{GENERATED, item};
use crate::{Note, Tier};

pub const INDEX: &str = "MEMORY.md";
pub const WAITING: &str = "waiting.md";
pub const TOPICS: &str = "topics";
pub const INDEX_LINES: usize = 200;
pub const INDEX_BYTES: usize = 25_000;
/// The room reserved in the index for the headings and the list of topics.
const OWN_LINES: usize = 12;
const OWN_BYTES: usize = 2_000;
const MAX_TOPIC_LIST_BYTES: usize = 1_400;

pub struct Layout<'a> {
    pub index: Vec<&'a Note>,
    pub topics: BTreeMap<&'a str, Vec<&'a Note>>,
    waiting: Vec<&'a Note>,
    /// The share of its limits that the index takes, from 0 to 1.
    pub fullness: f64,
}

/// The notes sorted by tier, and then by score, highest first.
pub fn ranked(notes: &[Note], today: Date) -> Vec<&Note> {
    let mut ranked = Vec::from_iter(notes.iter().map(|note| (note, note.score_on(today))));
    ranked.sort_by(|(one, ones), (other, others)| {
        one.tier.cmp(&other.tier).then(others.total_cmp(ones))
    });
    ranked.into_iter().map(|(note, _)| note).collect()
}

impl<'a> Layout<'a> {
    pub fn new(notes: &'a [Note], today: Date) -> Self {
        let mut layout =
            Self { index: Vec::new(), topics: BTreeMap::new(), waiting: Vec::new(), fullness: 0.0 };
        let mut lines = OWN_LINES;
        let mut bytes = OWN_BYTES;
        let mut order = ranked(notes, today);
        let pinned = notes.iter().filter(|note| note.tier == Tier::Pinned).count();
        // Rank unpinned notes by score alone, so that old facts can't keep every new note out of the index.
        order[pinned..]
            .sort_by_cached_key(|note| std::cmp::Reverse((note.score_on(today) * 1000.0) as u64));
        for note in order {
            let fits = || {
                Some(item(note)).filter(|it| {
                    lines + it.lines().count() <= INDEX_LINES && bytes + it.len() <= INDEX_BYTES
                })
            };
            if note.tier == Tier::Waiting {
                layout.waiting.push(note);
            } else if let Some(item) =
                (!note.is_filed && bytes + note.text.len() < INDEX_BYTES).then(fits).flatten()
            {
                lines += item.lines().count();
                bytes += item.len();
                layout.index.push(note);
            } else {
                layout.topics.entry(&note.topic).or_default().push(note);
            }
        }
        layout.index.sort_by_key(|note| note.tier);
        layout.fullness =
            (lines as f64 / INDEX_LINES as f64).max(bytes as f64 / INDEX_BYTES as f64);
        layout
    }

    /// The topics that have notes beyond the index, largest first, as far as they fit on a line.
    pub fn topic_list(&self) -> String {
        let mut topics = Vec::from_iter(&self.topics);
        topics.sort_by_key(|(_, notes)| std::cmp::Reverse(notes.len()));
        let mut room = MAX_TOPIC_LIST_BYTES;
        let named = topics
            .iter()
            .map(|(topic, notes)| format!("{topic} ({})", notes.len()))
            .take_while(|it| {
                room = room.saturating_sub(it.len() + 2);
                room > 0
            });
        Vec::from_iter(named).join(", ")
    }

    /// Every file's text, by its path in the folder.
    pub fn files(&self) -> BTreeMap<String, String> {
        let listed = |title: &str, notes: &[&Note]| {
            format!(
                "{title} {GENERATED}\n{}",
                String::from_iter(notes.iter().map(|note| item(note)))
            )
        };
        let mut index = format!(
            "# Memory {GENERATED}\nChange or delete any note. A line that you add is pinned. {GENERATED}\n"
        );
        for notes in self.index.chunk_by(|one, other| one.tier == other.tier) {
            let title = match notes[0].tier {
                Tier::Pinned => "\n## Pinned",
                Tier::Fact => "\n## Facts",
                Tier::Note | Tier::Waiting => "\n## Notes",
            };
            index += &listed(title, notes);
        }
        if !self.topics.is_empty() {
            index += &format!("\nMore, in {TOPICS}/: {} {GENERATED}\n", self.topic_list());
        }
        let topics = self.topics.iter().map(|(topic, notes)| {
            (format!("{TOPICS}/{topic}.md"), listed(&format!("# {topic}"), notes))
        });
        let waiting = (!self.waiting.is_empty()).then(|| {
            (WAITING.to_owned(), listed("# No agent sees these until you keep them", &self.waiting))
        });
        topics.chain(waiting).chain([(INDEX.to_owned(), index)]).collect()
    }
}
