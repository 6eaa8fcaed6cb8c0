//! Detects a text file's encoding, and converts between its bytes and its text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

/// As for git, a file is binary if there is a NUL this near its start.
const SNIFF_BYTES: usize = 8_000;
/// How many bytes of non-ASCII lines are sampled to guess the encoding.
const SAMPLE_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Encoding {
    kind: &'static encoding_rs::Encoding,
    has_mark: bool,
}

impl Encoding {
    /// `None` if the bytes are not text.
    pub(crate) fn of(bytes: &[u8]) -> Option<Encoding> {
        let start = &bytes[..bytes.len().min(SNIFF_BYTES)];
        // A byte order mark overrides UTF-8 here, so the NULs of UTF-16 do not count.
        if UTF_8.decode(start).0.contains('\0') {
            return None;
        }
        let marked = encoding_rs::Encoding::for_bom(bytes).map(|(kind, _)| kind);
        Some(Encoding { kind: marked.unwrap_or_else(|| guess(bytes)), has_mark: marked.is_some() })
    }

    pub(crate) fn is_utf8(self) -> bool {
        self.kind == UTF_8
    }

    pub(crate) fn name(self) -> &'static str {
        self.kind.name()
    }

    pub(crate) fn decode(self, bytes: &[u8]) -> String {
        self.kind.decode_with_bom_removal(bytes).0.into_owned()
    }

    /// Fails with the first character that the encoding can't represent.
    pub(crate) fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        let mark = if self.has_mark && !text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
        let text = [mark, text].concat();
        if self.kind == UTF_16LE || self.kind == UTF_16BE {
            let order = if self.kind == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(text.encode_utf16().flat_map(order).collect());
        }
        match self.kind.encode(&text) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => {
                let is_lacking = |c: &char| self.kind.encode(c.encode_utf8(&mut [0; 4])).2;
                Err(text.chars().find(is_lacking).unwrap_or(char::REPLACEMENT_CHARACTER))
            }
        }
    }
}

fn guess(bytes: &[u8]) -> &'static encoding_rs::Encoding {
    if str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii());
    let sample: Vec<u8> = lines.flatten().copied().take(SAMPLE_BYTES).collect();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, sample.len() < SAMPLE_BYTES);
    detector.guess(None, Utf8Detection::Deny)
}
