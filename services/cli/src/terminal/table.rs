//! Columns that line up and never wrap.

use console::measure_text_width;

use super::clean::clean;
use super::{Page, Tone};

const GUTTER: usize = 2;

/// Rows of `N` cells. A column with nothing in it is left out, and a row is cut at the edge of the page.
pub struct Table<const N: usize> {
    columns: [Column; N],
    rows: Vec<[Cell; N]>,
}

pub struct Column {
    title: &'static str,
    is_right_aligned: bool,
    max_width: usize,
    /// How many characters at the end of a cell survive a cut.
    kept_end: usize,
}

pub struct Cell {
    tone: Tone,
    text: String,
}

impl Column {
    pub fn left(title: &'static str) -> Self {
        Self { title, is_right_aligned: false, max_width: usize::from(u16::MAX), kept_end: 0 }
    }

    pub fn right(title: &'static str) -> Self {
        Self { is_right_aligned: true, ..Self::left(title) }
    }

    /// Ids often differ only at their end, so they are cut in the middle.
    pub fn ids(title: &'static str) -> Self {
        Self { kept_end: 5, ..Self::left(title) }
    }

    pub fn at_most(self, max_width: usize) -> Self {
        Self { max_width, ..self }
    }
}

impl Cell {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self { tone, text: clean(text.as_ref()).replace(['\n', '\t'], " ") }
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(Tone::Plain, text)
    }
}

impl<const N: usize> Table<N> {
    pub fn new(columns: [Column; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        Self { columns, rows: rows.into_iter().collect() }
    }

    /// The titles come first, unless no column has one.
    pub fn render(&self, page: &mut Page) {
        let widths = self.widths();
        if self.columns.iter().any(|column| !column.title.is_empty()) {
            let titles = self.columns.each_ref().map(|column| Cell::new(Tone::Faint, column.title));
            self.render_row(page, &widths, &titles);
        }
        for row in &self.rows {
            self.render_row(page, &widths, row);
        }
    }

    /// How much of a page's width is left for a further column.
    pub fn room(&self, page: &Page) -> usize {
        let taken =
            self.widths().into_iter().filter(|width| *width > 0).map(|width| width + GUTTER);
        page.width().saturating_sub(taken.sum())
    }

    /// Fills the last column, whose cells may depend on the room that the others have left.
    pub fn fill_last(&mut self, cells: impl IntoIterator<Item = Cell>) {
        for (row, cell) in self.rows.iter_mut().zip(cells) {
            row[N - 1] = cell;
        }
    }

    fn widths(&self) -> [usize; N] {
        std::array::from_fn(|index| {
            let column = &self.columns[index];
            let cells = self.rows.iter().map(|row| measure_text_width(&row[index].text));
            match cells.max().unwrap_or(0) {
                0 => 0,
                widest => widest.max(column.title.len()).min(column.max_width),
            }
        })
    }

    fn render_row(&self, page: &mut Page, widths: &[usize; N], cells: &[Cell; N]) {
        // Spaces are written only before text, so no line ends in one.
        let mut start = 0;
        let mut written = 0;
        for ((column, cell), &full) in self.columns.iter().zip(cells).zip(widths) {
            let width = full.min(page.width().saturating_sub(start));
            // A number that does not fit is left out, since part of one would mislead.
            if width == 0 || (column.is_right_aligned && width < full) {
                start += if full > 0 { full + GUTTER } else { 0 };
                continue;
            }
            let text = clip(&cell.text, width, column.kept_end);
            let used = measure_text_width(&text);
            if used > 0 {
                let at = if column.is_right_aligned { start + width - used } else { start };
                page.put(Tone::Plain, &" ".repeat(at - written)).put(cell.tone, &text);
                written = at + used;
            }
            start += width + GUTTER;
        }
        page.end();
    }
}

/// Cuts text to `width` columns, which must be one or more, and marks the cut.
fn clip(text: &str, width: usize, kept_end: usize) -> String {
    if measure_text_width(text) <= width {
        return text.to_owned();
    }
    // A character takes two columns at most, which leaves room for the mark.
    let kept_end = kept_end.min((width - 1) / 2);
    let end: String = text.chars().skip(text.chars().count().saturating_sub(kept_end)).collect();
    let width = width.saturating_sub(measure_text_width(&end));
    let mut kept = String::new();
    // Combining marks have no width, so the number of characters needs its own bound.
    for character in text.chars().take(4 * width) {
        kept.push(character);
        if measure_text_width(&kept) >= width {
            kept.pop();
            break;
        }
    }
    kept + "…" + &end
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Table<4> {
        Table::new(
            [Column::ids("ID"), Column::left("UNUSED"), Column::right("N"), Column::left("NOTE")],
            [["日本語", "", "7", "wide\tand\nlong enough to cut"], ["b", "", "1000", ""]]
                .map(|row| row.map(Cell::plain)),
        )
    }

    #[test]
    fn columns_line_up_and_empty_ones_go() {
        insta::assert_snapshot!(Page::sample(30, |page| table().render(page)), @r"
        ID         N  NOTE
        日本語     7  wide and long e…
        b       1000
        ");
    }

    #[test]
    fn no_row_is_wider_than_any_page() {
        for width in 0..50 {
            let text = Page::sample(width, |page| table().render(page));
            assert!(text.lines().all(|line| measure_text_width(line) <= width), "{text}");
        }
    }
}
