//! What `withy gc` says of each thing that it found.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use crate::terminal::{Cell, Column, Page, Table, Tone};

const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Serialize)]
pub struct Item {
    /// `worktree`, `run`, `demo`, `store` or `damaged`.
    pub kind: &'static str,
    pub name: String,
    pub path: String,
    pub bytes: u64,
    pub state: &'static str,
    /// The run that it belongs to.
    pub run: Option<String>,
    pub action: Action,
    /// Why it is still there.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Keep,
    Free,
    Failed,
}

impl Item {
    /// Measures the folder at `path`, and names it by its path from `top`.
    pub async fn measure(kind: &'static str, top: &Path, path: &Path, state: &'static str) -> Self {
        Self {
            kind,
            name: path.strip_prefix(top).unwrap_or(path).to_string_lossy().into_owned(),
            path: path.to_string_lossy().into_owned(),
            bytes: withy_git::disk_usage(path).await,
            state,
            run: None,
            action: Action::Keep,
            reason: None,
        }
    }
}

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

/// The bytes that go, and those that stay.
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
