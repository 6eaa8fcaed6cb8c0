//! The live view: the lines at the bottom of a terminal that are redrawn in place.

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use jiff::Timestamp;

use crate::render::board;
use crate::terminal;
use crate::view::Run;

const MAX_LINES: usize = 20;
const MAX_DRAWS_PER_SECOND: u8 = 30;

/// One bar whose message is the whole board, so a frame costs the same for any number of tasks. Dropping it clears
/// its lines.
pub struct Live {
    bar: ProgressBar,
    frame: usize,
}

impl Live {
    /// Returns `None` unless standard error is a terminal that can move its cursor.
    pub fn start() -> Option<Self> {
        let target = ProgressDrawTarget::stderr_with_hz(MAX_DRAWS_PER_SECOND);
        let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
        let bar = ProgressBar::with_draw_target(None, target)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        (!bar.is_hidden()).then_some(Self { bar, frame: 0 })
    }

    pub fn draw(&mut self, run: &Run) {
        let term = Term::stderr();
        // Lines that have scrolled off the top could not be drawn over.
        let height = usize::from(term.size().0).saturating_sub(1).min(MAX_LINES);
        let text = terminal::rendered(&term, |page| {
            board::render(page, run, height, self.frame, Timestamp::now());
        });
        self.bar.set_message(text.trim_end().to_owned());
        self.frame = self.frame.wrapping_add(1);
    }

    /// Lets `print` write lines that stay, above the live ones.
    pub fn above(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    /// Leaves the last frame on the screen, with the cursor on a new line.
    pub fn abandon(self) {
        // Finishing would draw once more.
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
        terminal::note(terminal::Page::end);
    }
}
