//! The output of `withy gc`.

use serde_json::{Value, json};
use withy_checkout::gc::{Action, Item};

use crate::terminal::{Cell, Column, Page, Table, Tone};
use crate::view::json::SCHEMA_VERSION;

pub fn json(items: &[Item], is_dry_run: bool) -> Value {
    let (freed, kept) = totals(items);
    json!({
        "schema_version": SCHEMA_VERSION,
        "dry_run": is_dry_run,
        "freed_bytes": freed,
        "kept_bytes": kept,
        "items": items,
    })
}

pub fn render(page: &mut Page, items: &[Item], is_dry_run: bool) {
    if items.is_empty() {
        return page.line(Tone::Plain, "There are no worktrees and no old runs.");
    }
    let columns = [
        Column::left("KIND"),
        Column::left("NAME"),
        Column::right("SIZE"),
        Column::left("STATE"),
        Column::left("ACTION"),
    ];
    let rows = items.iter().map(|item| {
        [
            Cell::plain(item.kind),
            Cell::new(Tone::Strong, &item.name),
            Cell::plain(size(item.bytes)),
            Cell::plain(item.state),
            match item.action {
                Action::Keep => Cell::plain("kept"),
                Action::Free => {
                    Cell::new(Tone::Good, if is_dry_run { "would free" } else { "freed" })
                }
                Action::Failed => Cell::new(Tone::Bad, "failed"),
            },
        ]
    });
    Table::new(columns, rows).render(page);
    page.gap();
    for Item { name, reason, .. } in items {
        if let Some(reason) = reason {
            page.line(Tone::Plain, &format!("{name}: {reason}"));
        }
    }
    let (freed, kept) = totals(items);
    let verb = if is_dry_run { "Would free" } else { "Freed" };
    page.line(Tone::Strong, &format!("{verb} {}, leaving {}.", size(freed), size(kept)));
}

/// The bytes that are freed, and the bytes that are kept.
fn totals(items: &[Item]) -> (u64, u64) {
    let sum = |is_freed| {
        let chosen = items.iter().filter(|item| (item.action == Action::Free) == is_freed);
        chosen.map(|item| item.bytes).fold(0, u64::saturating_add)
    };
    (sum(true), sum(false))
}

fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}
