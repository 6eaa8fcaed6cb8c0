//! A patch in colour, for a terminal.

use crate::terminal::{Page, Tone};

/// A longer line is shown in parts, so that a file without line ends cannot use unbounded memory.
const MAX_LINE_BYTES: usize = 1 << 20;

/// Colours a patch that arrives in pieces, which can end anywhere.
#[derive(Default)]
pub struct Painter {
    unfinished: Vec<u8>,
    is_in_hunk: bool,
}

impl Painter {
    pub fn render(&mut self, page: &mut Page, piece: &[u8]) {
        for part in piece.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend(part);
            if part.ends_with(b"\n") || self.unfinished.len() > MAX_LINE_BYTES {
                self.finish_line(page);
            }
        }
    }

    pub fn finish_line(&mut self, page: &mut Page) {
        // In a hunk, `--- a` is a removed line and not a file header.
        let tone = match (self.unfinished.first(), self.is_in_hunk) {
            (None, _) => return,
            (Some(b'@'), _) => Tone::Accent,
            (Some(b'd'), _) | (_, false) => Tone::Strong,
            (Some(b'+'), true) => Tone::Good,
            (Some(b'-'), true) => Tone::Bad,
            (_, true) => Tone::Plain,
        };
        self.is_in_hunk = tone != Tone::Strong;
        page.line(tone, String::from_utf8_lossy(&self.unfinished).trim_end_matches('\n'));
        self.unfinished.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_reads_the_same_wherever_it_is_split() {
        let patch = "diff --git a/é b/é\n@@ -1 +1 @@\n-old\r\n+\x1b[2Jnew 日本".as_bytes();
        for size in 1..patch.len() {
            let text = Page::sample(80, |page| {
                let mut painter = Painter::default();
                patch.chunks(size).for_each(|piece| painter.render(page, piece));
                painter.finish_line(page);
            });
            assert_eq!(text, "diff --git a/é b/é\n@@ -1 +1 @@\n-old\n+new 日本\n");
        }
    }
}
