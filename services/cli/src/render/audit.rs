//! A run's tool calls, one to a line.

use std::time::Duration;

use withy_policy::ToolName;

use withy_run::audit::Entry;

use super::request::spell_out;
use super::words;
use crate::terminal::{Cell, Column, Page, Table, Tone};
use crate::view::audit::Anomaly;

/// Shown in the TASK column for a job that has no task.
const CHECK: &str = "(check)";
/// Shown in the TASK column for a person's order to the whole run.
const RUN: &str = "(run)";

pub fn render(page: &mut Page, entries: &[Entry], anomalies: &[Anomaly]) {
    let columns = [
        Column::left("UTC"),
        Column::ids("TASK").at_most(24),
        Column::left("TOOL").at_most(24),
        Column::left("DECISION").at_most(30),
        Column::right("TOOK"),
        Column::right("TOKENS"),
        Column::left("INPUT").at_most(50),
        Column::left("RULE"),
    ];
    if entries.is_empty() {
        page.line(Tone::Plain, "No tool calls.");
    } else {
        Table::new(columns, entries.iter().map(row)).render(page);
    }
    if !anomalies.is_empty() {
        page.gap();
        page.line(Tone::Strong, "Anomalies:");
    }
    for Anomaly { task, detail, .. } in anomalies {
        page.line(Tone::Warning, &format!("  {}: {detail}", task.as_deref().unwrap_or(CHECK)));
    }
}

fn row(entry: &Entry) -> [Cell; 8] {
    let subject = ToolName::subject(&entry.tool, &entry.input).or(entry.input["target"].as_str());
    let by = entry.answered_by.as_ref().map(|name| format!(" by {name}")).unwrap_or_default();
    let is_order = entry.answered_by.is_some();
    let clock = entry.time.split(['T', '.']).nth(1).unwrap_or(&entry.time);
    [
        Cell::new(Tone::Faint, clock),
        Cell::plain(entry.task.as_deref().unwrap_or(if is_order { RUN } else { CHECK })),
        Cell::plain(&entry.tool),
        Cell::new(
            if entry.was_refused() { Tone::Bad } else { Tone::Plain },
            format!("{}{by}", entry.decision),
        ),
        Cell::plain(words::fine_duration(Duration::from_millis(entry.duration_ms))),
        Cell::plain(words::tokens(entry.tokens)),
        Cell::plain(subject.map_or_else(|| spell_out(&entry.input.to_string()), spell_out)),
        Cell::new(Tone::Faint, &entry.rule),
    ]
}
