//! The inbox: everything that waits for a person, each with the command that resolves it.

use jiff::Timestamp;

use super::request;
use crate::terminal::{Page, Tone};
use crate::view::entry::Entry;

pub fn render(page: &mut Page, entries: &[Entry], now: Timestamp) {
    let mut last_run = None;
    for entry in entries {
        page.gap();
        let (id, detail, ways) = match entry {
            Entry::Request(open) => {
                if last_run.replace(&open.run) != Some(&open.run) {
                    page.line(Tone::Strong, &format!("Run {}", open.run));
                    page.gap();
                }
                request::render(page, open, now);
                request::how_to_answer(page, open);
                continue;
            }
            Entry::Result(run) if run.conclusion.is_none() => {
                (&run.id, run.reason.as_ref(), &["resume", "dismiss"][..])
            }
            Entry::Result(run) if run.head == run.origin => {
                (&run.id, None, &["report", "dismiss"][..])
            }
            Entry::Result(run) => (&run.id, None, &["apply", "dismiss"][..]),
            Entry::Note(note) => (&note.id, Some(&note.text), &["approve", "deny"][..]),
            Entry::Alert(alert) => (&alert.subject, None, &[][..]),
        };
        page.line(Tone::Strong, &entry.headline());
        detail.inspect(|text| {
            page.put(Tone::Faint, "  | ").line(Tone::Plain, &request::spell_out(text))
        });
        if !ways.is_empty() {
            let ways = Vec::from_iter(ways.iter().map(|way| format!("`withy {way} {id}`")));
            page.line(Tone::Accent, &format!("Continue with {}.", ways.join(" or ")));
        }
    }
}
