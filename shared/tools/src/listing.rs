//! Collects whole lines for as long as they fit in one result.

pub(crate) struct Listing {
    text: String,
    lines: u64,
    max_lines: u64,
    max_bytes: usize,
    cut: bool,
}

impl Listing {
    pub(crate) fn new(max_lines: u64, max_bytes: usize) -> Listing {
        Listing { text: String::new(), lines: 0, max_lines, max_bytes, cut: false }
    }

    /// Says whether the line was taken. After one is refused, so are all the rest.
    pub(crate) fn push(&mut self, line: &str) -> bool {
        let is_over = self.lines > 0 && self.text.len() + line.len() >= self.max_bytes;
        self.cut |= self.lines == self.max_lines || is_over;
        if !self.cut {
            self.text.extend([line, "\n"]);
            self.lines += 1;
        }
        !self.cut
    }

    pub(crate) fn limit(&mut self, max_lines: u64) {
        self.max_lines = self.max_lines.min(max_lines);
    }

    pub(crate) fn lines(&self) -> u64 {
        self.lines
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.cut
    }

    /// The lines, and then each remark in brackets on a line of its own.
    pub(crate) fn finish(mut self, remarks: impl IntoIterator<Item = String>) -> String {
        self.text.extend(remarks.into_iter().map(|remark| format!("[{remark}]\n")));
        self.text.pop();
        self.text
    }
}
