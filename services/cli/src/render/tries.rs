//! The tries at one goal, side by side.

use withy_proto::v1::Try;

use super::{spend, words};
use crate::terminal::{Cell, Column, Page, Table, Tone};
use crate::view::Run;

pub fn render(page: &mut Page, run: &Run) {
    if run.tries.is_empty() {
        return;
    }
    let columns = [
        Column::left("TRY"),
        Column::left("AGENT"),
        Column::left("STATUS"),
        Column::right("LINES"),
        Column::left("OTHERS' TESTS"),
        Column::left("OLD TESTS"),
        Column::right("COST"),
    ];
    let row = |it: &Try| {
        let cells = [
            it.run.clone(),
            it.agent.clone(),
            words::try_status(it).to_owned(),
            it.lines.to_string(),
            words::others_tests(it).unwrap_or_default(),
            if it.changes_tests { "changed" } else { "" }.to_owned(),
            spend::cost(it.usage.unwrap_or_default().into()),
        ];
        cells.map(|text| Cell::new(if it.is_chosen { Tone::Strong } else { Tone::Plain }, text))
    };
    Table::new(columns, run.tries.iter().map(row)).render(page);
    if let Some(conclusion) = &run.conclusion {
        page.lines(0, Tone::Plain, conclusion);
        if run.tries.iter().any(|it| it.files > 0 && !it.is_chosen) {
            page.line(
                Tone::Faint,
                "`withy diff TRY` shows another try, and `withy apply TRY` applies it.",
            );
        }
    }
    page.gap();
}
