//! Finds texts by their words.

use crate::note::slug;
use crate::{Memory, Note};

const MAX_WORDS: usize = 20;

impl Memory {
    /// The note with that id, or those with the words, best first. Those of a topic with that name follow.
    pub fn search(&self, query: &str) -> Vec<&Note> {
        let notes = self.notes();
        let topic = slug(query);
        if let Some(note) = notes.iter().find(|note| note.id == query.trim()) {
            return vec![note];
        }
        let mut found = best(query, notes.iter().copied(), |note| &note.text, usize::MAX);
        let ids: std::collections::HashSet<_> = found.iter().map(|note| &note.id).collect();
        found.extend(notes.iter().filter(|note| note.topic == topic && !ids.contains(&note.id)));
        found
    }
}

/// The items that have at least half of the query's words, most matches first. Ties keep their order.
pub fn best<T>(
    query: &str,
    items: impl IntoIterator<Item = T>,
    text: impl Fn(&T) -> &str,
    limit: usize,
) -> Vec<T> {
    let query = query.to_lowercase();
    let words = Vec::from_iter(query.split_whitespace().take(MAX_WORDS));
    let scored = items.into_iter().map(|item| {
        let text = text(&item).to_lowercase();
        (words.iter().filter(|word| text.contains(*word)).count(), item)
    });
    let mut found =
        Vec::from_iter(scored.filter(|(hits, _)| *hits >= words.len().div_ceil(2).max(1)));
    found.sort_by_key(|(hits, _)| std::cmp::Reverse(*hits));
    found.into_iter().take(limit).map(|(_, item)| item).collect()
}
