//! A buffer that cleans, colours and wraps text for a person to read.

use console::{Style, measure_text_width};

use super::clean::clean;
use crate::error::Error;

/// The layout width when the output is a pipe.
const PIPE_WIDTH: usize = 160;
/// The extra indent of a wrapped line's continuation.
const HANGING: usize = 2;

/// The style of a piece of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Accent,
    Good,
    Warning,
    Bad,
}

/// Collects output. It cleans all that is put on it, so the only escape sequences in it are its own colours.
pub struct Page {
    text: String,
    width: Option<usize>,
    has_colour: bool,
    /// How many columns of the current line are used.
    column: usize,
    /// The current line's indent, which is kept when it wraps.
    indent: usize,
}

impl Page {
    pub(super) fn new(width: Option<usize>, has_colour: bool) -> Self {
        Self { text: String::new(), width, has_colour, column: 0, indent: 0 }
    }

    /// How many columns a table may take.
    pub fn width(&self) -> usize {
        self.width.unwrap_or(PIPE_WIDTH)
    }

    /// Adds to the current line. A line break in `text` becomes a space.
    pub fn put(&mut self, tone: Tone, text: &str) -> &mut Self {
        self.paint(tone, &clean(text).replace('\n', " "));
        self
    }

    /// Like `line`, but never wraps: for text in which a line break would change the meaning.
    pub fn unbroken_line(&mut self, tone: Tone, text: &str) {
        let width = self.width.take();
        self.line(tone, text);
        self.width = width;
    }

    /// Adds to the current line, and ends it.
    pub fn line(&mut self, tone: Tone, text: &str) {
        self.put(tone, text).end();
    }

    /// Adds every line of `text`, each indented.
    pub fn lines(&mut self, indent: usize, tone: Tone, text: &str) {
        for line in clean(text).trim_end().split('\n') {
            if !line.is_empty() {
                self.text += &" ".repeat(indent);
                (self.column, self.indent) = (self.column + indent, indent);
            }
            self.paint(tone, line);
            self.end();
        }
    }

    pub fn error(&mut self, error: &Error) {
        self.put(Tone::Bad, "error: ").lines(0, Tone::Plain, error.cause());
        if let Some(hint) = error.remedy() {
            self.put(Tone::Accent, "hint: ").lines(0, Tone::Plain, hint);
        }
    }

    pub fn end(&mut self) {
        self.text.push('\n');
        (self.column, self.indent) = (0, 0);
    }

    /// Leaves one empty line between what is on the page and what comes next.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.end();
        }
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }

    /// Wraps at spaces, since a terminal would break inside a word. A word longer than a line, such as a link, is left whole.
    fn paint(&mut self, tone: Tone, text: &str) {
        let Some(width) = self.width else { return self.colour(tone, text) };
        let mut line = String::new();
        for word in text.split_inclusive(' ') {
            let indent = self.indent + HANGING;
            if self.column > indent && self.column + measure_text_width(word.trim_end()) > width {
                self.colour(tone, std::mem::take(&mut line).trim_end());
                self.text += &format!("\n{:indent$}", "");
                self.column = indent;
            }
            line += word;
            self.column += measure_text_width(word);
        }
        self.colour(tone, &line);
    }

    fn colour(&mut self, tone: Tone, text: &str) {
        let style = Style::new().force_styling(self.has_colour && !text.is_empty());
        let style = match tone {
            Tone::Plain => style,
            Tone::Strong => style.bold(),
            Tone::Faint => style.dim(),
            Tone::Accent => style.cyan(),
            Tone::Good => style.green(),
            Tone::Warning => style.yellow(),
            Tone::Bad => style.red(),
        };
        self.text += &style.apply_to(text).to_string();
    }

    /// What `render` gives in a window of this width, without colour.
    #[cfg(test)]
    pub fn sample(width: usize, render: impl FnOnce(&mut Page)) -> String {
        let mut page = Page::new(Some(width), false);
        render(&mut page);
        page.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_plan_reads_as_cause_line_and_hint() {
        let error = withy_config::parse_plan("[[task]]\nid = 'a'\nrun = 'true'\nafer = []\n");
        let text = Page::sample(80, |page| page.error(&error.unwrap_err().into()));
        let lines: Vec<_> = text.lines().collect();
        assert!(lines[0].starts_with("error: ") && text.contains("4 | afer = []"), "{text}");
        assert!(lines[lines.len() - 1].starts_with("hint: "), "{text}");
    }

    #[test]
    fn a_long_line_breaks_between_words_and_loses_none() {
        let text = Page::sample(20, |page| {
            page.put(Tone::Warning, "warning: ")
                .line(Tone::Plain, "the check changes tracked files")
        });
        assert_eq!(text, "warning: the check\n  changes tracked\n  files\n");
    }

    #[test]
    fn a_page_obeys_no_text() {
        let mut page = Page::new(None, true);
        page.line(Tone::Good, "one\x1b[2J\nline");
        page.lines(2, Tone::Plain, "two\x1b]0;title\x07\n\nlines\n");
        assert_eq!(page.into_text(), "\x1b[32mone line\x1b[0m\n  two\n\n  lines\n");
    }
}
