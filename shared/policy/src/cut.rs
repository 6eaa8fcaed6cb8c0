//! Limits the length of text from outside. It lives in this crate because hooks need it and the other crates depend on this one.

/// Cuts the middle out of a text that is longer than `limit` characters, since findings are as often at its end.
pub fn cut(text: &str, limit: usize, mark: &str) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let kept = limit.saturating_sub(mark.chars().count());
    let start = text.chars().take(kept.div_ceil(2));
    start.chain(mark.chars()).chain(text.chars().skip(length - kept / 2)).take(limit).collect()
}
