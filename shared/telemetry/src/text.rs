//! Bounds on the text that goes into a span.

const NAME_CHARS: usize = 128;
const CONTENT_BYTES: usize = 16 * 1024;
const CUT_MARK: &str = " [cut]";

/// A name or an id that a model or its provider chose, made short and safe to print.
pub(crate) fn name(text: &str) -> String {
    if text.is_empty() {
        return "unknown".to_owned();
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:/@+".contains(c);
    text.chars().take(NAME_CHARS).map(|c| if is_plain(c) { c } else { '_' }).collect()
}

/// The start of some content, with a mark if there was more.
pub(crate) fn content(mut text: String) -> String {
    if text.len() > CONTENT_BYTES {
        text.truncate(text.floor_char_boundary(CONTENT_BYTES - CUT_MARK.len()));
        text.push_str(CUT_MARK);
        text.shrink_to_fit();
    }
    text
}
