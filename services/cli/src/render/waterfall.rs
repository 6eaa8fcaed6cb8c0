//! A trace as a tree of spans, each with a bar that shows when it ran.

use std::collections::HashMap;
use std::time::SystemTime;

use withy_telemetry::{SpanRow, names};

use super::words;
use crate::terminal::{Cell, Column, Page, Table, Tone};

const MAX_INDENTS: usize = 8;

/// `spans` are in the order in which they started.
pub fn render(page: &mut Page, spans: &[SpanRow]) {
    let start = spans.iter().map(|span| span.start).min();
    let Some(range) = start.zip(spans.iter().map(|span| span.end).max()) else { return };
    let tree = in_tree_order(spans);
    let columns = [
        Column::left("SPAN").at_most((page.width() * 2 / 5).max(12)),
        Column::ids("TASK").at_most((page.width() / 6).max(4)),
        Column::right("TIME"),
        Column::left(""),
    ];
    let mut table = Table::new(columns, tree.iter().map(|(depth, span)| row(*depth, span)));
    let room = table.room(page);
    if room > 0 {
        table.fill_last(tree.iter().map(|(_, span)| bar(span, range, room)));
    }
    table.render(page);
}

/// Every span once, with its depth, and children under their parent.
fn in_tree_order(spans: &[SpanRow]) -> Vec<(usize, &SpanRow)> {
    let positions: HashMap<_, _> = spans.iter().map(|span| span.span_id).zip(0..).collect();
    let mut children = vec![Vec::new(); spans.len()];
    let mut roots = Vec::new();
    for (position, span) in spans.iter().enumerate() {
        match span.parent.and_then(|parent| positions.get(&parent).copied()) {
            Some::<usize>(parent) => children[parent].push(position),
            None => roots.push(position),
        }
    }
    let mut is_shown = vec![false; spans.len()];
    let mut order = Vec::with_capacity(spans.len());
    // Spans in a parent cycle are unreachable from any root, so every span is then tried as a root too.
    for root in roots.into_iter().chain(0..spans.len()) {
        let mut stack = vec![(0, root)];
        while let Some((depth, position)) = stack.pop() {
            if !std::mem::replace(&mut is_shown[position], true) {
                order.push((depth, &spans[position]));
                stack.extend(children[position].iter().rev().map(|child| (depth + 1, *child)));
            }
        }
    }
    order
}

fn row(depth: usize, span: &SpanRow) -> [Cell; 4] {
    let indent = "  ".repeat(depth.min(MAX_INDENTS));
    let attribute = |key: &str| span.attributes.get(key).map(String::as_str);
    let name = match (span.failed, attribute(names::ERROR_TYPE)) {
        (false, _) => Cell::plain(format!("{indent}{}", span.name)),
        (true, None) => Cell::new(Tone::Bad, format!("{indent}✗ {}", span.name)),
        (true, Some(kind)) => Cell::new(Tone::Bad, format!("{indent}✗ {} ({kind})", span.name)),
    };
    let task = attribute(names::TASK_ID).or(attribute(names::TASK_IDS)).unwrap_or_default();
    let time = words::fine_duration(span.end.duration_since(span.start).unwrap_or_default());
    [name, Cell::new(Tone::Faint, task), Cell::plain(time), Cell::plain("")]
}

fn bar(span: &SpanRow, (start, end): (SystemTime, SystemTime), width: usize) -> Cell {
    let offset = |time: SystemTime| time.duration_since(start).unwrap_or_default().as_secs_f64();
    let column = |time| offset(time) / offset(end).max(f64::MIN_POSITIVE) * width as f64;
    let first = (column(span.start).round() as usize).min(width - 1);
    // A span shorter than a column gets a thin mark, so that its length is not overstated.
    let bar = match (column(span.end).round() as usize).min(width).saturating_sub(first) {
        length if length > 0 && column(span.end) - column(span.start) >= 0.5 => "█".repeat(length),
        _ => "▏".to_owned(),
    };
    let tone = match span.name.split(' ').next() {
        _ if span.failed => Tone::Bad,
        Some(names::CHAT) => Tone::Accent,
        Some(names::EXECUTE_TOOL | names::COMMAND) => Tone::Good,
        Some(names::CHECK) => Tone::Warning,
        _ => Tone::Faint,
    };
    Cell::new(tone, " ".repeat(first) + &bar)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn span(id: u64, parent: u64, name: &str, task: &str, start: u64, end: u64) -> SpanRow {
        let span_id = |number: u64| format!("{number:016x}").parse().ok();
        SpanRow {
            name: name.into(),
            service: names::WORKER.into(),
            span_id: span_id(id).unwrap(),
            parent: span_id(parent),
            start: UNIX_EPOCH + Duration::from_millis(start),
            end: UNIX_EPOCH + Duration::from_millis(end),
            failed: false,
            attributes: [(names::TASK_ID.to_owned(), task.to_owned())].into(),
        }
    }

    #[test]
    fn spans_hang_under_their_parents_with_bars_to_scale() {
        let mut red = SpanRow { failed: true, ..span(7, 1, "check", "api", 3000, 4000) };
        red.attributes.insert(names::ERROR_TYPE.into(), "red".into());
        let spans = [
            span(1, 99, "invoke_workflow", "", 0, 4000),
            span(2, 1, "invoke_agent api", "api", 0, 3000),
            span(3, 1, "invoke_agent web", "web", 100, 2000),
            span(4, 2, "chat model", "api", 200, 1500),
            span(5, 3, "chat model", "web", 300, 1900),
            span(6, 2, "execute_tool Read", "api", 1500, 1502),
            red,
        ];
        insta::assert_snapshot!(Page::sample(80, |page| render(page, &spans)), @r"
        SPAN                   TASK  TIME
        invoke_workflow              4.0s  █████████████████████████████████████████████
          invoke_agent api     api   3.0s  ██████████████████████████████████
            chat model         api   1.3s    ███████████████
            execute_tool Read  api    2ms                   ▏
          invoke_agent web     web   1.9s   ██████████████████████
            chat model         web   1.6s     ██████████████████
          ✗ check (red)        api   1.0s                                    ███████████
        ");
    }

    #[test]
    fn cycles_orphans_and_instants_are_each_shown_once_at_any_width() {
        let spans = [
            span(1, 2, "hen", "", 5, 5),
            span(2, 1, "egg", "", 5, 5),
            span(3, 3, "own", "", 5, 5),
            span(4, 9, "orphan", "", 5, 5),
        ];
        for width in 0..60 {
            assert_eq!(Page::sample(width, |page| render(page, &spans)).lines().count(), 5);
        }
        insta::assert_snapshot!(Page::sample(40, |page| render(page, &spans)), @r"
        SPAN    TIME
        orphan  <1ms  ▏
        hen     <1ms  ▏
          egg   <1ms  ▏
        own     <1ms  ▏
        ");
    }
}
