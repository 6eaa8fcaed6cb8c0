//! Cuts long text to size, between characters.

/// Enough for the mark of a cut, whatever number it holds.
const MARK_CHARS: usize = 48;

/// Cuts the middle out of text longer than `limit` characters, and says how much has gone.
pub fn keep_ends(text: String, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text;
    }
    let side = limit.saturating_sub(MARK_CHARS) / 2;
    let head: String = text.chars().take(side).collect();
    let tail: String = text.chars().skip(length - side).collect();
    format!("{head}\n[{} characters left out]\n{tail}", length - 2 * side)
}

/// The same for about `limit` bytes, which say more than characters do about a model's tokens.
pub fn keep_ends_in_bytes(text: String, limit: usize) -> String {
    let chars = limit.saturating_mul(text.chars().count()) / text.len().max(1);
    keep_ends(text, chars)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_falls_between_characters_and_counts_them() {
        let text = "aé語🌿\0".repeat(30);
        for limit in 0..150 {
            let kept = keep_ends(text.clone(), limit);
            let (head, rest) = kept.split_once("\n[").unwrap();
            let (count, tail) = rest.split_once(" characters left out]\n").unwrap();
            assert!(text.starts_with(head) && text.ends_with(tail));
            assert_eq!(2 * head.chars().count() + count.parse::<usize>().unwrap(), 150);
            assert!(kept.chars().count() <= limit.max(MARK_CHARS));
        }
        assert_eq!(keep_ends(text.clone(), 150), text);
    }
}
