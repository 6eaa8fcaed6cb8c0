//! Takes the real key out of a provider's errors, which often quote it.
//!
//! A good reply is left alone: a local server's key may be a word that the model has every right to write.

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
/// No mark is longer.
const OVERLAP: usize = 16;

/// Reads one body, in whatever pieces it comes.
pub(crate) struct Redactor {
    key: Option<Vec<u8>>,
    is_error: bool,
    /// Before an error, the last bytes that were passed on. In one, the bytes held back as a key's possible start.
    tail: Vec<u8>,
}

impl Redactor {
    pub(super) fn new(key: Option<&str>) -> Redactor {
        let key = key.filter(|key| key.len() >= SHORTEST_KEY).map(Into::into);
        Redactor { key, is_error: false, tail: Vec::new() }
    }

    /// For a body that is an error from its first byte.
    pub(super) fn of_error(self) -> Redactor {
        Redactor { is_error: true, ..self }
    }

    pub(super) fn finds_key(&self, bytes: &[u8]) -> bool {
        self.key.as_ref().is_some_and(|key| memmem::find(bytes, key).is_some())
    }

    /// What can be passed on now.
    pub fn pass(&mut self, piece: Bytes) -> Bytes {
        let Some(key) = &self.key else { return piece };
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
        while let Some(start) = memmem::find(rest, key) {
            clean.extend([&rest[..start], b"[key]"].concat());
            rest = &rest[start + key.len()..];
        }
        let held = (1..key.len()).rfind(|length| rest.ends_with(&key[..*length])).unwrap_or(0);
        let (safe, held) = rest.split_at(rest.len() - held);
        clean.extend_from_slice(safe);
        self.tail = held.to_vec();
        clean.into()
    }

    /// What was held back, once the body has ended and shown that it is not the key.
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
        let error = r#"data: {"error": {"message": "ssecretsecret"}} sec"#;
        for (body, expected) in [(good, good.to_owned()), (error, error.replace("secret", "[key]"))]
        {
            for size in 1..=body.len() {
                let mut redactor = Redactor::new(Some("secret"));
                let pieces = body.as_bytes().chunks(size).map(Bytes::copy_from_slice);
                let mut passed: Vec<u8> = pieces.flat_map(|piece| redactor.pass(piece)).collect();
                passed.extend(redactor.finish());
                assert_eq!(String::from_utf8(passed).unwrap(), expected);
            }
        }
    }
}
