//! Finds secrets in text.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use memchr::memmem;
use regex::bytes::Regex;

const MARK: &str = "[redacted]";
/// A shorter key is a placeholder, and would match ordinary words.
pub const MIN_KEY_BYTES: usize = 12;
/// Job tokens are not redacted, since they are useless outside their run.
const JOB_TOKEN_PREFIX: &[u8] = b"withy-";
/// The longest gap between a private key's lines: room for its headers, indentation, line numbers or a file's name.
const MAX_GAP_BYTES: usize = 160;
const MIN_FULL_LINE_BYTES: usize = 60;

/// Known token formats. The capture group is the secret, and never includes a quote or a backslash, so JSON stays valid.
const SHAPES: [&str; 8] = [
    // In JSON and in coloured output, the end of an escape comes right before a word.
    r"(?:^|[^\w-]|\\[nrt]|\[[0-9;]*m)(sk-[\w-]{20,})",
    r"(gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|npm_[A-Za-z0-9]{36}|[sr]k_live_\w{16,})",
    r"((?:AKIA|ASIA)[A-Z0-9]{16})\b",
    r"(xox[a-z]-[A-Za-z0-9-]{10,})",
    r"(AIza[\w-]{30,})",
    r"(eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*)",
    r"(?i:authorization\W{1,6}(?:bearer|basic) +([\w.~+/=-]{8,})|bearer +([\w.~+/=-]{20,}))",
    r#"://[^\s:/@"\\]*:([^\s/"\\$<{][^\s/?"\\]*)@"#,
];

const SECRET_WORDS: [&str; 8] =
    ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PGPASSWORD", "PASSPHRASE"];

/// A name that ends in one of these holds a secret's location or id, not the secret itself.
const POINTER_WORDS: [&str; 9] =
    ["FILE", "PATH", "DIR", "URL", "ENDPOINT", "ID", "NAME", "COMMAND", "CMD"];

pub(crate) static TOKENS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| SHAPES.into_iter().map(regex).collect());
static KEY_HEADER: LazyLock<Regex> =
    LazyLock::new(|| regex("-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"));
static KEY_FOOTER: LazyLock<Regex> =
    LazyLock::new(|| regex("-----END [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"));
static KEY_LINE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\\u[0-9a-fA-F]{4}|\\.|([A-Za-z0-9+/]{16,}=*)"));

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}"))
        .expect("the patterns are fixed, and the tests compile each")
}

/// Replaces secrets with `[redacted]`. Text that was valid JSON stays so.
#[derive(Clone, Default)]
pub struct Redactor {
    known_keys: Arc<[String]>,
}

impl Redactor {
    pub fn new(mut known_keys: Vec<String>) -> Redactor {
        known_keys = known_keys.iter().map(|key| key.trim().to_owned()).collect();
        known_keys.retain(|key| key.len() >= MIN_KEY_BYTES);
        let in_json: Vec<_> =
            known_keys.iter().map(|key| key.replace('\\', "\\\\").replace('"', "\\\"")).collect();
        known_keys.extend(in_json);
        known_keys.sort();
        known_keys.dedup();
        Redactor { known_keys: known_keys.into() }
    }

    /// Takes out known keys, private keys and whatever has the shape of a token.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let bytes = text.as_bytes();
        let private_keys = private_keys(bytes).into_iter().flatten();
        replace(text, self.known(bytes).chain(private_keys).chain(tokens(bytes)).collect())
    }

    /// Takes out known keys alone, for text in which something that only looks like a token must survive.
    pub fn redact_known<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace(text, self.known(text.as_bytes()).collect())
    }

    /// The lines of the known keys and private keys in `content`. Token patterns are ignored, since tests are full of fake
    /// tokens.
    pub fn secrets(&self, content: &[u8]) -> BTreeSet<Vec<u8>> {
        let known = self.known(content).flat_map(|key| content[key].split(|byte| *byte == b'\n'));
        let blocks = private_keys(content).into_iter().flatten();
        let private = blocks.flat_map(|block| {
            KEY_LINE.captures_iter(&content[block]).filter_map(|it| Some(it.get(1)?.as_bytes()))
        });
        known.chain(private).filter(|line| !line.is_empty()).map(<[u8]>::to_vec).collect()
    }

    fn known(&self, bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        self.known_keys
            .iter()
            .flat_map(move |key| memmem::find_iter(bytes, key).map(|at| at..at + key.len()))
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

/// Whether a variable's name says that it holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<_> = name.split('_').collect();
    words.iter().any(|word| SECRET_WORDS.contains(word))
        && !words.last().is_some_and(|word| POINTER_WORDS.contains(word))
        && !words.contains(&"PUBLIC")
        && !name.starts_with("GIT_CONFIG_KEY_")
}

pub(crate) fn tokens(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let found = TOKENS.iter().flat_map(move |shape| shape.captures_iter(bytes));
    let secrets = found.filter_map(|groups| groups.iter().skip(1).flatten().next());
    secrets
        .filter(|secret| !secret.as_bytes().starts_with(JOB_TOKEN_PREFIX))
        .map(|secret| secret.range())
}

/// The ranges to redact for each private key. A header with no key after it, as in code that parses keys, is ignored.
fn private_keys(bytes: &[u8]) -> Vec<Vec<Range<usize>>> {
    let headers: Vec<_> = KEY_HEADER.find_iter(bytes).map(|header| header.range()).collect();
    let limits = headers.iter().skip(1).map(|next| next.start).chain([bytes.len()]);
    headers
        .iter()
        .zip(limits)
        .filter_map(|(header, limit)| private_key(&bytes[..limit], header))
        .collect()
}

fn private_key(bytes: &[u8], header: &Range<usize>) -> Option<Vec<Range<usize>>> {
    let footer = KEY_FOOTER.find_at(bytes, header.end);
    let body = &bytes[header.end..footer.map_or(bytes.len(), |footer| footer.start())];
    let mut lines = Vec::new();
    let mut end = header.end;
    for line in KEY_LINE.captures_iter(body).filter_map(|groups| groups.get(1)) {
        if header.end + line.start() - end > MAX_GAP_BYTES {
            break;
        }
        end = header.end + line.end();
        lines.push(header.end + line.start()..end);
    }
    let footer = footer.filter(|footer| footer.start() - end <= MAX_GAP_BYTES);
    let block = header.start..footer.map_or(end, |footer| footer.end());
    let has_quote = bytes[block.clone()].contains(&b'"');
    let is_full = |line: &Range<usize>| line.len() >= MIN_FULL_LINE_BYTES;
    let is_key = lines.iter().any(is_full) || (!lines.is_empty() && footer.is_some() && !has_quote);
    // A quote may be the end of a JSON string, so it has to stay.
    is_key.then(|| if has_quote { lines } else { vec![block] })
}

fn replace(text: &str, mut secrets: Vec<Range<usize>>) -> Cow<'_, str> {
    if secrets.is_empty() {
        return Cow::Borrowed(text);
    }
    secrets.sort_by_key(|secret| secret.start);
    let mut redacted = String::new();
    let mut done = 0;
    for secret in secrets {
        if secret.start >= done {
            redacted.push_str(text.get(done..secret.start).unwrap_or_default());
            redacted.push_str(MARK);
        }
        done = done.max(secret.end);
    }
    redacted.push_str(text.get(done..).unwrap_or_default());
    Cow::Owned(redacted)
}
