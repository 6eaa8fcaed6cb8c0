//! Removes the real key, and the values of the user's headers, from a provider's errors, which often quote them.
//!
//! A successful reply is left alone: a local server's key may be an ordinary word that the model could write.

use bytes::Bytes;
use memchr::memmem;

/// Anything shorter is a placeholder, and removing it would garble the text.
const SHORTEST_KEY: usize = 4;
/// How an error begins inside a successful response. In a model's text the quotes would be escaped.
const ERROR_MARKS: &[&str] = &[
    "event: error",
    "event:error",
    r#""error":{"#,
    r#""error": {"#,
    r#""error":""#,
    r#""error": ""#,
    r#"":"error""#,
    r#"": "error""#,
];
/// How many bytes are kept to find a mark that spans two pieces. No mark is longer.
const OVERLAP: usize = 16;

/// Redacts one body, however it is split into pieces.
pub(crate) struct Redactor {
    /// Longest first.
    keys: Vec<Vec<u8>>,
    is_error: bool,
    /// Before an error, the last bytes that were passed on. Inside one, the bytes held back because they may start a key.
    tail: Vec<u8>,
}

impl Redactor {
    pub(super) fn new<'a>(keys: impl IntoIterator<Item = &'a str>) -> Redactor {
        // A value such as `Bearer KEY` may be quoted without its first word.
        let keys = keys.into_iter().flat_map(|key| [key, key.rsplit(' ').next().unwrap_or(key)]);
        let mut keys = Vec::from_iter(keys.filter(|key| key.len() >= SHORTEST_KEY).map(Vec::from));
        keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        Redactor { keys, is_error: false, tail: Vec::new() }
    }

    /// For a body that is an error from its first byte.
    pub(super) fn of_error(self) -> Redactor {
        Redactor { is_error: true, ..self }
    }

    pub(super) fn finds_key(&self, bytes: &[u8]) -> bool {
        self.keys.iter().any(|key| memmem::find(bytes, key).is_some())
    }

    /// Takes the next piece, and returns the bytes that are safe to pass on now.
    pub fn pass(&mut self, piece: Bytes) -> Bytes {
        if self.keys.is_empty() {
            return piece;
        }
        self.tail.extend_from_slice(&piece);
        if !self.is_error {
            self.is_error =
                ERROR_MARKS.iter().any(|mark| memmem::find(&self.tail, mark.as_bytes()).is_some());
            let kept = if self.is_error { piece.len() } else { OVERLAP };
            self.tail.drain(..self.tail.len().saturating_sub(kept));
            if !self.is_error {
                return piece;
            }
        }
        let text = std::mem::take(&mut self.tail);
        let mut clean = Vec::new();
        let mut rest = text.as_slice();
        let first = |text: &[u8]| {
            let found = self.keys.iter().filter_map(|key| Some((memmem::find(text, key)?, key)));
            found.min_by_key(|(start, _)| *start)
        };
        while let Some((start, key)) = first(rest) {
            clean.extend([&rest[..start], b"[key]"].concat());
            rest = &rest[start + key.len()..];
        }
        let begun = |key: &Vec<u8>| (1..key.len()).rfind(|length| rest.ends_with(&key[..*length]));
        let held = self.keys.iter().filter_map(begun).max().unwrap_or(0);
        let (safe, held) = rest.split_at(rest.len() - held);
        clean.extend_from_slice(safe);
        self.tail = held.to_vec();
        clean.into()
    }

    /// Returns the held-back bytes once the body has ended, since they can no longer be the start of a key.
    pub fn finish(&mut self) -> Bytes {
        if self.is_error { std::mem::take(&mut self.tail).into() } else { Bytes::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_leaves_an_error_wherever_it_is_split_and_a_good_reply_is_untouched() {
        let good = r#"data: {"error":null,"text":"a secret, \"error\": \"secret\""}"#;
        let error = r#"data: {"error": {"message": "ssecretsecret hidden"}} sec"#;
        let clean = error.replace("secret", "[key]").replace("hidden", "[key]");
        for (body, expected) in [(good, good.to_owned()), (error, clean)] {
            for size in 1..=body.len() {
                let mut redactor = Redactor::new(["secret", "Bearer hidden"]);
                let pieces = body.as_bytes().chunks(size).map(Bytes::copy_from_slice);
                let mut passed: Vec<u8> = pieces.flat_map(|piece| redactor.pass(piece)).collect();
                passed.extend(redactor.finish());
                assert_eq!(String::from_utf8(passed).unwrap(), expected);
            }
        }
    }
}
