//! Keeps the start and the end of a stream in bounded memory.

use std::collections::VecDeque;

/// Room for the `[N bytes left out]` marker, whatever N is.
const MARK_BYTES: usize = 48;

pub(crate) struct Capture {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Capture {
    pub(crate) fn new(limit: usize) -> Capture {
        Capture { limit, head: Vec::new(), tail: VecDeque::new(), total: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(self.limit / 2 - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(self.limit.div_ceil(2)));
    }

    pub(crate) fn into_text(mut self) -> String {
        let tail = self.tail.make_contiguous();
        if self.total <= self.limit as u64 {
            return String::from_utf8_lossy(&[&self.head, &*tail].concat()).into_owned();
        }
        let side = self.limit.saturating_sub(MARK_BYTES) / 2;
        // A UTF-8 character has at most three continuation bytes, so the search for a boundary stops there, even in invalid text.
        let head_end = (side.saturating_sub(3)..=side)
            .rfind(|&at| starts_character(&self.head, at))
            .unwrap_or(side);
        let from = tail.len() - side;
        let tail_start = (from..=from + 3).find(|&at| starts_character(tail, at)).unwrap_or(from);
        let head = &self.head[..head_end];
        let tail = &tail[tail_start..];
        format!(
            "{}\n[{} bytes left out]\n{}",
            String::from_utf8_lossy(head),
            self.total - (head.len() + tail.len()) as u64,
            String::from_utf8_lossy(tail)
        )
    }
}

fn starts_character(bytes: &[u8], at: usize) -> bool {
    bytes.get(at).is_none_or(|byte| byte & 0xC0 != 0x80)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(bytes: &[u8], limit: usize, chunk: usize) -> String {
        let mut capture = Capture::new(limit);
        for part in bytes.chunks(chunk) {
            capture.push(part);
            assert!(capture.head.len() + capture.tail.len() <= limit);
        }
        capture.into_text()
    }

    #[test]
    fn no_cut_splits_a_character_or_miscounts() {
        let text = "aé語🌿".repeat(20);
        for limit in 0..text.len() {
            for chunk in [1, 7, 1000] {
                let kept = captured(text.as_bytes(), limit, chunk);
                let (head, rest) = kept.split_once("\n[").unwrap();
                let (count, tail) = rest.split_once(" bytes left out]\n").unwrap();
                assert!(text.starts_with(head) && text.ends_with(tail), "{kept}");
                assert_eq!(head.len() + count.parse::<usize>().unwrap() + tail.len(), text.len());
                assert!(kept.len() <= limit.max(MARK_BYTES));
            }
        }
    }

    #[test]
    fn output_that_fits_is_whole() {
        assert_eq!(captured("🌿🌿🌿".as_bytes(), 12, 1), "🌿🌿🌿");
        assert_eq!(captured(b"all", usize::MAX, 2), "all");
    }

    #[test]
    fn invalid_text_is_bounded_too() {
        for limit in 0..100 {
            assert!(captured(&[0x80; 200], limit, 9).chars().count() <= limit.max(MARK_BYTES));
        }
    }
}
