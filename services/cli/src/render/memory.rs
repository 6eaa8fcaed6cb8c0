//! Memory notes, and changes to them.

use super::request::spell_out;
use super::words;
use crate::terminal::{Cell, Column, Page, Table, Tone, first_line};
use crate::view::background::{Changed, Listing, Note};

const ROWS: usize = 200;

pub fn list(page: &mut Page, Listing { notes, folder, .. }: &Listing) {
    if notes.is_empty() {
        return page.line(
            Tone::Plain,
            "Nothing is remembered yet. An agent's note is kept when its task lands.",
        );
    }
    table(page, notes);
    page.gap();
    let indexed = notes.iter().filter(|note| note.is_in_index).count();
    page.line(
        Tone::Faint,
        &format!(
            "{}, {indexed} shown to every agent. The files are in {folder}",
            words::count(notes.len(), "note")
        ),
    );
}

pub fn found(page: &mut Page, Listing { notes, reports, .. }: &Listing) {
    match (notes.is_empty(), reports.is_empty()) {
        (true, true) => page.line(Tone::Plain, "Nothing was found."),
        (true, false) => {}
        (false, _) => table(page, notes),
    }
    for report in reports {
        page.gap();
        page.line(Tone::Strong, &format!("From the report {}", report.name));
        page.lines(2, Tone::Plain, &report.text);
    }
}

pub fn note(page: &mut Page, note: &Note) {
    let place = if note.is_in_index { "shown to every agent" } else { "found only by search" };
    page.put(Tone::Strong, &note.id).line(
        Tone::Plain,
        &format!(": {}, score {:.2}, about {}, {place}", tier(note), note.score, note.topic),
    );
    note.text
        .lines()
        .for_each(|line| page.put(Tone::Faint, "  | ").line(Tone::Plain, &spell_out(line)));
    page.line(Tone::Faint, &format!("From {}", note.source.as_deref().unwrap_or("a person")));
}

pub fn export(page: &mut Page, notes: &[Note]) {
    for of_tier in notes.chunk_by(|one, other| one.tier == other.tier) {
        page.gap();
        let title = match of_tier[0].tier.as_str() {
            "pinned" => "Pinned",
            "fact" => "Facts",
            _ => "Notes",
        };
        page.line(Tone::Strong, &format!("## {title}"));
        page.end();
        for note in of_tier {
            let stale = if note.is_stale { " (stale)" } else { "" };
            page.lines(0, Tone::Plain, &format!("- {}{stale}", note.text.replace('\n', "\n  ")));
        }
    }
}

pub fn changed(page: &mut Page, verb: &str, Changed { note, counts }: &Changed) {
    let counts =
        Vec::from_iter(counts.iter().map(|(what, count)| format!("{count} {what}"))).join(", ");
    match note {
        Some(note) => {
            page.line(Tone::Plain, &format!("{verb} {}: {}", note.id, first_line(&note.text)))
        }
        None => page.line(Tone::Plain, &format!("{verb}: {counts}.")),
    }
}

fn table(page: &mut Page, notes: &[Note]) {
    let columns = [
        Column::left("ID"),
        Column::left("TIER"),
        Column::right("SCORE"),
        Column::left("TOPIC"),
        Column::left("NOTE"),
    ];
    let row = |note: &Note| {
        let score = if note.is_pinned() { String::new() } else { format!("{:.1}", note.score) };
        [note.id.clone(), tier(note), score, note.topic.clone(), first_line(&note.text)]
            .map(Cell::plain)
    };
    Table::new(columns, notes.iter().take(ROWS).map(row)).render(page);
    if notes.len() > ROWS {
        page.line(
            Tone::Faint,
            &format!("... and {} more: `withy memory export` prints all", notes.len() - ROWS),
        );
    }
}

fn tier(note: &Note) -> String {
    format!("{}{}", note.tier, if note.is_stale { ", stale" } else { "" })
}
