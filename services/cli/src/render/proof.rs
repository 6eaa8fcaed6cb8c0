//! What a run's tests and its last review show.

use crate::terminal::{Page, Tone};
use crate::view::Run;

/// At most `limit` changed tests are named.
pub fn render(page: &mut Page, run: &Run, limit: usize) {
    let proof = &run.proof;
    if let Some(title) = proof.review.as_ref().and_then(|review| review.title.as_ref()) {
        page.lines(2, Tone::Strong, title);
    }
    run.findings().iter().for_each(|line| page.lines(2, Tone::Plain, line));
    proof.change_lines().take(limit).for_each(|line| page.lines(2, Tone::Warning, &line));
    if let more @ 1.. = proof.changes.len().saturating_sub(limit) {
        page.lines(2, Tone::Warning, &format!("... and {more} more tests were changed or lost"));
    }
}
