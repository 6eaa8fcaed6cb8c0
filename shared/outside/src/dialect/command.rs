//! Any other program: it is given the brief, and the end of its output is its answer.

use super::{Dialect, Event, Launch, MAX_ARGUMENT_BYTES, Report, Setup};
use crate::briefing::join;

const PROMPT: &str = "{prompt}";
/// Enough for the longest plan.
const KEPT_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Plain {
    output: String,
    /// The part of it that has not been recorded.
    unrecorded: String,
}

impl Dialect for Plain {
    fn launch(&mut self, setup: &Setup<'_>) -> Result<Launch, String> {
        let words = setup.words()?;
        let brief = join([setup.system, setup.whole].map(str::to_owned));
        let is_argument = words.iter().any(|word| word.contains(PROMPT));
        if is_argument && brief.len() > MAX_ARGUMENT_BYTES {
            return Err(format!(
                "its brief has {} bytes, and an argument can have {MAX_ARGUMENT_BYTES}: leave out `{PROMPT}`, to send it on standard input",
                brief.len()
            ));
        }
        Ok(Launch {
            words: words.iter().map(|word| word.replace(PROMPT, &brief)).collect(),
            input: Some(if is_argument { String::new() } else { brief }),
            ..Launch::default()
        })
    }

    fn read(&mut self, line: &str) -> Vec<Event> {
        for text in [&mut self.output, &mut self.unrecorded] {
            text.extend([line, "\n"]);
            if text.len() > 2 * KEPT_BYTES {
                text.drain(..text.floor_char_boundary(text.len() - KEPT_BYTES));
            }
        }
        Vec::new()
    }

    fn printed(&mut self) -> String {
        std::mem::take(&mut self.unrecorded)
    }

    fn end(&mut self) -> Report {
        Report { text: std::mem::take(&mut self.output), ..Report::default() }
    }
}
