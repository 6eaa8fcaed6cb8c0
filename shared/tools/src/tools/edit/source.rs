//! A file as the model sees it, with LF for every ending, and the way back to its real bytes.

use memchr::memchr_iter;

pub(super) struct Source<'a> {
    original: &'a [u8],
    /// The bytes, less the CR of each CRLF.
    pub(super) plain: Vec<u8>,
    /// Where each LF is in `plain`.
    newlines: Vec<usize>,
    /// Those of `newlines` that stand for a CRLF.
    crlfs: Vec<usize>,
}

impl<'a> Source<'a> {
    pub(super) fn new(original: &'a [u8]) -> Source<'a> {
        let mut plain = Vec::with_capacity(original.len());
        let mut crlfs = Vec::new();
        for line in original.split_inclusive(|&byte| byte == b'\n') {
            if let Some(text) = line.strip_suffix(b"\r\n") {
                plain.extend(text);
                crlfs.push(plain.len());
                plain.push(b'\n');
            } else {
                plain.extend(line);
            }
        }
        Source { original, newlines: memchr_iter(b'\n', &plain).collect(), plain, crlfs }
    }

    /// The real bytes between two positions of `plain`. A CRLF is never parted.
    pub(super) fn original(&self, start: usize, end: usize) -> &'a [u8] {
        let real = |at| at + self.crlfs.partition_point(|&crlf| crlf < at);
        &self.original[real(start)..real(end)]
    }

    /// The index of the line that holds a position of `plain`.
    pub(super) fn line_at(&self, at: usize) -> usize {
        self.newlines.partition_point(|&newline| newline < at)
    }

    /// The ending of a line. A last line that has none answers with that of the line before.
    pub(super) fn ending(&self, line: usize) -> &'static [u8] {
        let newline = self.newlines.get(line).or(self.newlines.last());
        if newline.is_some_and(|at| self.crlfs.binary_search(at).is_ok()) { b"\r\n" } else { b"\n" }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.plain.split_inclusive(|&byte| byte == b'\n')
    }
}
